#include "common/storage/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/descriptors.h"
#include "common/storage/path.h"

struct output_file {
    int fd; /* -1 once finished */
    char *path, *folder;
    char *hidden_path; /* NULL once committed */
};

/* A file that was private stays so when it is replaced. */
static mode_t mode_for(const char *path)
{
    struct stat old;
    return stat(path, &old) == 0 && S_ISREG(old.st_mode) ? (old.st_mode & 0666) | 0600 : 0666;
}

enum status output_file_create(const char *path, struct output_file **out, struct error *err)
{
    struct output_file *file = ALLOC(struct output_file);
    file->path = alloc_string(path);
    file->folder = path_parent(path);
    file->hidden_path = alloc_format("%s/.%.200s.%d-%" PRIx64 ".tmp", file->folder, basename(path),
                                     getpid(), (uint64_t)clock_now_ns());
    file->fd = open(file->hidden_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode_for(path));
    if (file->fd < 0) {
        int failure = errno;
        output_file_destroy(file);
        return error_from_errno(err, failure, "create %s", path);
    }
    *out = file;
    return STATUS_OK;
}

void output_file_destroy(struct output_file *file)
{
    if (!file)
        return;
    if (file->fd >= 0)
        close(file->fd);
    if (file->hidden_path)
        unlink(file->hidden_path);
    free(file->hidden_path);
    free(file->folder);
    free(file->path);
    free(file);
}

const char *output_file_path(const struct output_file *file)
{
    return file->path;
}

enum status output_file_write(struct output_file *file, const void *data, size_t size,
                              struct error *err)
{
    int failure = descriptor_write(file->fd, data, size, &size);
    return failure ? error_from_errno(err, failure, "write %s", file->path) : STATUS_OK;
}

/* Returns 0 or an errno. Some file systems cannot sync, and say so with EINVAL. */
static int sync_and_close(int fd)
{
    int failure = fsync(fd) == 0 || errno == EINVAL ? 0 : errno;
    return close(fd) == 0 || failure ? failure : errno;
}

enum status output_file_finish(struct output_file *file, struct error *err)
{
    int failure = file->fd >= 0 ? sync_and_close(file->fd) : 0;
    file->fd = -1;
    return failure ? error_from_errno(err, failure, "write %s", file->path) : STATUS_OK;
}

enum status output_file_commit(struct output_file *file, struct error *err)
{
    enum status st = output_file_finish(file, err);
    if (st != STATUS_OK)
        return st;
    if (rename(file->hidden_path, file->path) != 0)
        return error_from_errno(err, errno, "replace %s", file->path);
    free(file->hidden_path);
    file->hidden_path = NULL;
    int folder = open(file->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int failure = folder >= 0 ? sync_and_close(folder) : 0;
    return failure ? error_from_errno(err, failure, "write %s", file->folder) : STATUS_OK;
}

enum status output_file_make_folders(const char *path, struct error *err)
{
    char *prefix = alloc_string(path);
    enum status st = STATUS_OK;
    for (size_t end = 0; path[end] && st == STATUS_OK;) {
        end += strspn(path + end, "/");
        end += strcspn(path + end, "/");
        prefix[end] = '\0';
        struct stat found;
        int failure = mkdir(prefix, 0777) == 0 ? 0 : errno;
        if (failure && (stat(prefix, &found) != 0 || !S_ISDIR(found.st_mode)))
            st = error_from_errno(err, failure, "create the folder %s", prefix);
        prefix[end] = path[end];
    }
    free(prefix);
    return st;
}
