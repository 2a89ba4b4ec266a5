#include "trainer/export/tarball.h"

#include <string.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "common/storage/file.h"
#include "trainer/export/archive_writer.h"

enum {
    PIECE_BYTES = 1 << 20
};

static enum status check_names(const char *const *files, size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++)
        for (size_t earlier = 0; earlier < i; earlier++)
            if (strcmp(basename(files[earlier]), basename(files[i])) == 0)
                return error_set(err, STATUS_INVALID, "%s and %s have the same name",
                                 files[earlier], files[i]);
    return STATUS_OK;
}

static enum status add_file(struct archive_writer *writer, const char *path, struct error *err)
{
    struct file *file;
    enum status st = file_open(path, NULL, &file, err);
    if (st != STATUS_OK)
        return st;
    uint64_t size = file_info(file).size;
    archive_writer_begin(writer, basename(path), size);
    uint8_t *piece = alloc_bytes(PIECE_BYTES);
    for (uint64_t at = 0; at < size && st == STATUS_OK; at += PIECE_BYTES) {
        size_t wanted = min_u64(size - at, PIECE_BYTES), got;
        st = file_read_at(file, at, piece, wanted, &got, err);
        if (st == STATUS_OK && got < wanted)
            st = error_set(err, STATUS_CHANGED, "%s shrank while it was read", path);
        if (st == STATUS_OK)
            archive_writer_write(writer, piece, got);
    }
    free(piece);
    file_close(file);
    return st;
}

static enum status add_files(struct archive_writer *writer, const char *const *files, size_t count,
                             struct error *err)
{
    enum status st = check_names(files, count, err);
    for (size_t i = 0; i < count && st == STATUS_OK; i++)
        st = add_file(writer, files[i], err);
    return st;
}

enum status tarball_write(const char *path, const char *const *files, size_t count,
                          struct error *err)
{
    struct output_file *file;
    enum status st = output_file_create(path, &file, err);
    if (st != STATUS_OK)
        return st;
    struct archive_writer *writer = archive_writer_start(ARCHIVE_WRITER_TAR_GZ, file);
    if (add_files(writer, files, count, err) != STATUS_OK)
        st = error_wrap(err, "pack %s", path);
    if (archive_writer_finish(writer, err) != STATUS_OK)
        st = error_status(err);
    if (st == STATUS_OK)
        st = output_file_commit(file, err);
    output_file_destroy(file);
    return st;
}
