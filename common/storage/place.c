#include "common/storage/place.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/alloc.h"
#include "common/storage/output_file.h"
#include "common/storage/path.h"
#include "common/storage/remote/remote.h"

#define FILE_SCHEME "file://"

enum status place_parse(const char **place, struct error *err)
{
    if (!*place)
        return STATUS_OK;
    if (strncmp(*place, FILE_SCHEME, strlen(FILE_SCHEME)) != 0)
        return place_is_remote(*place) ? remote_check(*place, NULL, err) : STATUS_OK;
    const char *path = *place + strlen(FILE_SCHEME);
    if (!*path || place_is_remote(path))
        return error_set(err, STATUS_INVALID, FILE_SCHEME " must be followed by a path");
    *place = path;
    return STATUS_OK;
}

bool place_is_remote(const char *place)
{
    return url_has_scheme(place);
}

bool place_exists(const char *place)
{
    struct store_object object;
    struct error unused;
    return place_is_remote(place) ? remote_examine(place, &object, &unused) == STATUS_OK
                                  : path_exists(place);
}

bool place_is_folder(const char *place)
{
    struct store_object object;
    struct error unused;
    if (place_is_remote(place))
        return remote_examine(place, &object, &unused) == STATUS_OK && object.is_folder;
    struct stat found;
    return stat(place, &found) == 0 && S_ISDIR(found.st_mode);
}

static enum status list_local(const char *folder, const char *pattern, struct string_list *names,
                              struct error *err)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return error_from_errno(err, errno, "list %s", folder);
    const struct dirent *entry;
    while (errno = 0, (entry = readdir(listing)))
        if (fnmatch(pattern, entry->d_name, FNM_EXTMATCH) == 0)
            string_list_add(names, entry->d_name);
    int failure = errno;
    closedir(listing);
    return failure ? error_from_errno(err, failure, "list %s", folder) : STATUS_OK;
}

struct search {
    const char *pattern;
    struct string_list *names;
};

static enum status note_match(void *context, const char *name, const struct store_object *object,
                              struct error *err)
{
    (void)object;
    (void)err;
    const struct search *search = context;
    if (fnmatch(search->pattern, name, FNM_EXTMATCH) == 0)
        string_list_add(search->names, name);
    return STATUS_OK;
}

enum status place_list(const char *folder, const char *pattern, struct string_list *names,
                       struct error *err)
{
    if (!place_is_remote(folder))
        return list_local(folder, pattern, names, err);
    char *start = alloc_format("%.*s", (int)strcspn(pattern, "*?[@+!\\"), pattern);
    enum status st = remote_list(folder, start, note_match, &(struct search){pattern, names}, err);
    free(start);
    return st == STATUS_NOT_FOUND ? STATUS_OK : st;
}

static enum status read_open_file(int fd, const char *path, struct bytes *out, struct error *err)
{
    struct stat found;
    if (fstat(fd, &found) != 0)
        return error_from_errno(err, errno, "read %s", path);
    size_t size = (size_t)found.st_size;
    uint8_t *data = bytes_extend(out, size + 1);
    for (out->size = 0; out->size < size;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, data + out->size, size - out->size));
        if (got < 0)
            return error_from_errno(err, errno, "read %s", path);
        if (got == 0)
            break;
        out->size += (size_t)got;
    }
    return STATUS_OK;
}

static enum status read_remote(const char *url, struct bytes *out, struct error *err)
{
    struct store_object object;
    if (remote_examine(url, &object, err) != STATUS_OK)
        return error_status(err);
    if (object.is_folder)
        return error_from_errno(err, EISDIR, "read %s", url);
    uint8_t *data = bytes_extend(out, object.size + 1);
    out->size = object.size;
    return object.size ? remote_read(url, &object, 0, data, object.size, err) : STATUS_OK;
}

enum status place_read(const char *place, struct bytes *out, struct error *err)
{
    if (place_is_remote(place))
        return read_remote(place, out, err);
    int fd = open(place, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return error_from_errno(err, errno, "open %s", place);
    enum status st = read_open_file(fd, place, out, err);
    close(fd);
    return st;
}

static enum status write_local(const char *path, struct span content, struct error *err)
{
    struct output_file *file = NULL;
    enum status st = output_file_create(path, &file, err);
    if (st == STATUS_OK)
        st = output_file_write(file, content.data, content.size, err);
    if (st == STATUS_OK)
        st = output_file_commit(file, err);
    output_file_destroy(file);
    return st;
}

enum status place_upload(int fd, const char *url, struct error *err)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return remote_upload(path, url, err);
}

enum status place_write(const char *place, struct span content, struct error *err)
{
    if (!place_is_remote(place))
        return write_local(place, content, err);
    int fd = memfd_create("upload", MFD_CLOEXEC);
    ssize_t count = fd;
    for (size_t done = 0; count >= 0 && done < content.size; done += (size_t)count)
        count = write(fd, content.data + done, content.size - done);
    enum status st =
        count >= 0 ? place_upload(fd, place, err) : error_from_errno(err, errno, "write %s", place);
    if (fd >= 0)
        close(fd);
    return st;
}

enum status place_copy(const char *from, const char *to, struct error *err)
{
    struct bytes content = {0};
    enum status st = place_read(from, &content, err);
    if (st == STATUS_OK)
        st = place_write(to, bytes_span(&content), err);
    bytes_free(&content);
    return st;
}

enum status place_rename(const char *from, const char *to, struct error *err)
{
    if (!place_is_remote(from))
        return rename(from, to) == 0 || errno == ENOENT
                   ? STATUS_OK
                   : error_from_errno(err, errno, "rename %s", from);
    enum status st = place_copy(from, to, err);
    if (st == STATUS_OK)
        return remote_remove(from, err);
    return st == STATUS_NOT_FOUND ? STATUS_OK : st;
}

enum status place_remove(const char *place, struct error *err)
{
    if (place_is_remote(place))
        return remote_remove(place, err);
    if (unlink(place) != 0 && errno != ENOENT)
        return error_from_errno(err, errno, "remove %s", place);
    return STATUS_OK;
}

enum status place_remove_matching(const char *folder, const char *pattern, struct error *err)
{
    struct string_list names = {0};
    enum status st = place_list(folder, pattern, &names, err);
    for (size_t i = 0; i < names.count && st == STATUS_OK; i++) {
        char *place = path_join(folder, names.items[i], strlen(names.items[i]));
        st = place_remove(place, err);
        free(place);
    }
    string_list_free(&names);
    return st;
}
