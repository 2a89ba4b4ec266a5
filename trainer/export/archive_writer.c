#include "trainer/export/archive_writer.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdbool.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"

enum {
    TAR_TIME = 946684800, /* the year 2000, as tar warns of a time of 0 */
    BLOCK_BYTES = 1 << 20,
};

struct archive_writer {
    enum archive_writer_format format;
    struct archive *archive;
    struct output_file *file;
    struct error failure; /* the first */
};

static bool is_sound(const struct archive_writer *writer)
{
    return writer->failure.status == STATUS_OK;
}

static void check(struct archive_writer *writer, bool succeeded)
{
    if (succeeded || !is_sound(writer))
        return;
    const char *cause = archive_error_string(writer->archive);
    error_format(&writer->failure, STATUS_IO, "write %s: %s", output_file_path(writer->file),
                 cause ? cause : "libarchive failed");
}

/* Never tells libarchive of a failure, which it would put in vaguer words. */
static la_ssize_t on_block(struct archive *archive, void *context, const void *data, size_t size)
{
    (void)archive;
    struct archive_writer *writer = context;
    if (is_sound(writer))
        writer->failure.status = output_file_write(writer->file, data, size, &writer->failure);
    return (la_ssize_t)size;
}

static bool choose_format(struct archive *archive, enum archive_writer_format format)
{
    if (format == ARCHIVE_WRITER_ZIP)
        return archive_write_set_format_zip(archive) == ARCHIVE_OK &&
               archive_write_zip_set_compression_store(archive) == ARCHIVE_OK;
    /* GNU's format takes a name as bytes, of any length and in any locale. */
    return archive_write_set_format_gnutar(archive) == ARCHIVE_OK &&
           archive_write_add_filter_gzip(archive) == ARCHIVE_OK &&
           archive_write_set_filter_option(archive, "gzip", "timestamp", NULL) == ARCHIVE_OK;
}

struct archive_writer *archive_writer_start(enum archive_writer_format format,
                                            struct output_file *file)
{
    struct archive_writer *writer = ALLOC(struct archive_writer);
    struct archive *archive = archive_write_new();
    ASSERT(archive);
    *writer = (struct archive_writer){.format = format, .archive = archive, .file = file};
    check(writer, choose_format(archive, format) &&
                      archive_write_set_bytes_per_block(archive, BLOCK_BYTES) == ARCHIVE_OK &&
                      archive_write_set_bytes_in_last_block(archive, 1) == ARCHIVE_OK &&
                      archive_write_open(archive, writer, NULL, on_block, NULL) == ARCHIVE_OK);
    return writer;
}

void archive_writer_begin(struct archive_writer *writer, const char *name, uint64_t size)
{
    if (!is_sound(writer))
        return;
    struct archive_entry *entry = archive_entry_new();
    ASSERT(entry);
    archive_entry_set_pathname(entry, name);
    archive_entry_set_mode(entry, AE_IFREG | 0644);
    archive_entry_set_size(entry, (la_int64_t)size);
    /* A zip holds local times, so any time but none would vary with the time zone. */
    if (writer->format == ARCHIVE_WRITER_TAR_GZ)
        archive_entry_set_mtime(entry, TAR_TIME, 0);
    check(writer, archive_write_header(writer->archive, entry) == ARCHIVE_OK);
    archive_entry_free(entry);
}

void archive_writer_write(struct archive_writer *writer, const void *data, size_t size)
{
    for (size_t at = 0; at < size && is_sound(writer); at += BLOCK_BYTES) {
        size_t piece = min_u64(size - at, BLOCK_BYTES);
        la_ssize_t taken = archive_write_data(writer->archive, (const char *)data + at, piece);
        check(writer, taken == (la_ssize_t)piece);
    }
}

enum status archive_writer_finish(struct archive_writer *writer, struct error *err)
{
    check(writer, archive_write_close(writer->archive) == ARCHIVE_OK);
    archive_write_free(writer->archive);
    enum status st = writer->failure.status;
    if (st != STATUS_OK)
        *err = writer->failure;
    free(writer);
    return st;
}
