#include "tools/sagemaker/scratch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#include "common/base/alloc.h"

enum status scratch_folder_make(struct scratch_folder *folder, struct error *err)
{
    struct scratch_folder made = {"/tmp/millrace-XXXXXX"};
    if (!mkdtemp(made.path))
        return error_from_errno(err, errno, "make a folder in /tmp");
    *folder = made;
    return STATUS_OK;
}

enum status scratch_folder_write(const struct scratch_folder *folder, const char *name,
                                 struct error *err, const char *format, ...)
{
    char *path = alloc_format("%s/%s", folder->path, name);
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    va_list args;
    va_start(args, format);
    bool written = fd >= 0 && vdprintf(fd, format, args) >= 0;
    va_end(args);
    enum status st = written ? STATUS_OK : error_from_errno(err, errno, "write %s", path);
    if (fd >= 0)
        close(fd);
    free(path);
    return st;
}

void scratch_folder_remove(const struct scratch_folder *folder)
{
    DIR *listing = opendir(folder->path);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        unlinkat(dirfd(listing), entry->d_name, 0);
    closedir(listing);
    rmdir(folder->path);
}
