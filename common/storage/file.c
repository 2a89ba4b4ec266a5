#include "common/storage/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "common/storage/ahead/known_objects.h"
#include "common/storage/ahead/read_ahead.h"
#include "common/storage/remote/remote.h"

enum {
    SAMPLE_BYTES = 4096,
    /* Without O_NONBLOCK, opening a FIFO waits for a writer. Regular files ignore it. */
    READ_FLAGS = O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK,
};

struct file {
    int fd;
    struct remote_file remote; /* in place of `fd`, if it has a URL */
    char *path;
    struct file_info info;
    const struct data_roots *roots;
};

/* Follows no symlink, so one swapped in since the path was judged cannot lead out of the roots.
 * Cuts `resolved` into its names. Returns a descriptor, or minus errno. */
static int open_resolved(char *resolved)
{
    int fd = open("/", O_PATH | O_CLOEXEC);
    int failure = errno;
    for (char *rest = resolved + 1; fd >= 0 && rest && *rest;) {
        const char *name = strsep(&rest, "/");
        int folder = fd;
        fd = openat(folder, name,
                    O_NOFOLLOW | (rest ? O_PATH | O_DIRECTORY | O_CLOEXEC : READ_FLAGS));
        failure = errno;
        close(folder);
    }
    return fd >= 0 ? fd : -failure;
}

static enum status open_under(const char *path, const struct data_roots *roots, int *fd,
                              struct error *err)
{
    if (!roots) {
        *fd = open(path, READ_FLAGS);
        return *fd >= 0 ? STATUS_OK : error_from_errno(err, errno, "open %s", path);
    }
    char *resolved;
    enum status st = data_roots_resolve(roots, path, &resolved, err);
    if (st != STATUS_OK)
        return st;
    *fd = open_resolved(resolved);
    free(resolved);
    return *fd >= 0 ? STATUS_OK : error_from_errno(err, -*fd, "open %s", path);
}

/* Unsigned, so that a time beyond the year 2262 wraps instead of overflowing. */
static int64_t nanoseconds(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

enum status file_info_from_stat(const char *path, const struct stat *found, struct file_info *info,
                                struct error *err)
{
    if (!S_ISREG(found->st_mode))
        return error_set(err, STATUS_INVALID, "%s: is %s, not a regular file", path,
                         S_ISDIR(found->st_mode)    ? "a folder"
                         : S_ISFIFO(found->st_mode) ? "a pipe"
                                                    : "a device or a socket");
    info->size = (uint64_t)found->st_size;
    info->mtime_ns = nanoseconds(found->st_mtim);
    info->ctime_ns = nanoseconds(found->st_ctim);
    return STATUS_OK;
}

/* A store's times may be whole seconds, so the version stands in for the fraction: a file that is
 * replaced within a second still gets another time. */
struct file_info file_info_from_object(const struct store_object *object)
{
    size_t length = strlen(object->version);
    uint64_t fraction_ns = length ? XXH64(object->version, length, 0) % 1000000000 : 0;
    int64_t time_ns = (int64_t)((uint64_t)object->mtime_ns + fraction_ns);
    return (struct file_info){.size = object->size, .mtime_ns = time_ns, .ctime_ns = time_ns};
}

static bool is_as_listed(const struct store_object *object, struct file_info listed)
{
    struct file_info found = file_info_from_object(object);
    return found.size == listed.size && found.mtime_ns == listed.mtime_ns;
}

/* The retries are used up by now. Left as it is, the status would have callers begin them anew. */
static enum status as_final(enum status st, struct error *err)
{
    return st == STATUS_UNAVAILABLE || st == STATUS_TIMEOUT ? (err->status = STATUS_IO) : st;
}

static enum status open_remote(const char *path, const struct data_roots *roots,
                               const struct file_info *listed, int64_t deadline_ms,
                               struct file **out, struct error *err)
{
    char *url = NULL;
    struct store_object object;
    bool known = true;
    enum status st = data_roots_resolve(roots, path, &url, err);
    if (st == STATUS_OK && listed)
        st = known_objects_recall(url, deadline_ms, &object, &known, err);
    if (st == STATUS_OK && known && !(listed && is_as_listed(&object, *listed)))
        st = known_objects_examine(url, &object, err);
    if (st == STATUS_OK && known && object.is_folder)
        st = error_set(err, STATUS_INVALID, "%s: is a folder, not a regular file", url);
    if (st != STATUS_OK || !known) {
        free(url);
        return as_final(st, err);
    }
    struct file *file = *out = ALLOC(struct file);
    *file = (struct file){
        .fd = -1, .path = url, .roots = roots, .info = file_info_from_object(&object)};
    file->remote = (struct remote_file){url, object, XXH64(&file->info, sizeof file->info, 0)};
    return STATUS_OK;
}

static enum status open_local(const char *path, const struct data_roots *roots, struct file **out,
                              struct error *err)
{
    int fd;
    enum status st = open_under(path, roots, &fd, err);
    if (st != STATUS_OK)
        return st;
    struct file *file = ALLOC(struct file);
    file->fd = fd;
    file->roots = roots;
    file->path = alloc_string(path);
    struct stat found;
    st = fstat(fd, &found) == 0 ? file_info_from_stat(path, &found, &file->info, err)
                                : error_from_errno(err, errno, "examine %s", path);
    if (st == STATUS_OK)
        *out = file;
    else
        file_close(file);
    return st;
}

enum status file_open(const char *path, const struct data_roots *roots, struct file **out,
                      struct error *err)
{
    const char *local = remote_local_path(path);
    return local ? open_local(local, roots, out, err) : open_remote(path, roots, NULL, 0, out, err);
}

enum status file_reopen(const char *path, const struct data_roots *roots, struct file_info listed,
                        int64_t deadline_ms, struct file **out, struct error *err)
{
    *out = NULL;
    return remote_is_url(path) ? open_remote(path, roots, &listed, deadline_ms, out, err)
                               : file_open(path, roots, out, err);
}

void file_close(struct file *file)
{
    if (!file)
        return;
    if (!file->remote.url)
        close(file->fd);
    free(file->path);
    free(file);
}

const char *file_path(const struct file *file)
{
    return file->path;
}

struct file_info file_info(const struct file *file)
{
    return file->info;
}

const struct data_roots *file_roots(const struct file *file)
{
    return file->roots;
}

static size_t size_within(const struct file *file, uint64_t offset, size_t size)
{
    return offset < file->info.size ? min_u64(size, file->info.size - offset) : 0;
}

enum status file_read_at(struct file *file, uint64_t offset, void *buffer, size_t size, size_t *got,
                         struct error *err)
{
    if (file->remote.url) {
        size = size_within(file, offset, size);
        enum status st = read_ahead_read(&file->remote, offset, buffer, size, err);
        *got = st == STATUS_OK ? size : 0;
        return as_final(st, err);
    }
    for (*got = 0; *got < size;) {
        ssize_t count = pread(file->fd, (char *)buffer + *got, size - *got, (off_t)(offset + *got));
        if (count == 0)
            break;
        if (count > 0)
            *got += (size_t)count;
        else if (errno != EINTR)
            return error_from_errno(err, errno, "read %s", file->path);
    }
    return STATUS_OK;
}

bool file_await(struct file *file, uint64_t offset, uint64_t size, int64_t deadline_ms)
{
    return !file->remote.url || read_ahead_await(&file->remote, offset, size, deadline_ms);
}

/* Without reading ahead, which would fetch megabytes for nothing. */
static enum status read_sample(struct file *file, uint64_t offset, void *sample, size_t *got,
                               struct error *err)
{
    if (!file->remote.url)
        return file_read_at(file, offset, sample, SAMPLE_BYTES, got, err);
    *got = size_within(file, offset, SAMPLE_BYTES);
    return as_final(remote_read(file->path, &file->remote.object, offset, sample, *got, err), err);
}

enum status file_sample(struct file *file, uint64_t *hash, struct error *err)
{
    uint64_t last = file->info.size > SAMPLE_BYTES ? file->info.size - SAMPLE_BYTES : 0;
    const uint64_t offsets[] = {0, last / 2, last};
    *hash = file->info.size;
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        uint8_t sample[SAMPLE_BYTES];
        size_t got;
        enum status st = read_sample(file, offsets[i], sample, &got, err);
        if (st != STATUS_OK)
            return st;
        *hash = XXH64(sample, got, *hash);
    }
    return STATUS_OK;
}
