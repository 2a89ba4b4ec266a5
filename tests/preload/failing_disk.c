/* For LD_PRELOAD: makes calls on paths that hold "/data" fail, while the symlink that $FAILING_DISK
 * names exists. Its target is "CALL ERRNO", and with " once" after that a failure removes it. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORTED_AS(name) __asm__(name) __attribute__((visibility("default")))

const char *sanitizer_options(void) EXPORTED_AS("__asan_default_options");
ssize_t failing_pread(int fd, void *buffer, size_t size, off_t offset) EXPORTED_AS("pread");
struct dirent *failing_readdir(DIR *folder) EXPORTED_AS("readdir");
int failing_openat(int folder, const char *name, int flags, mode_t mode) EXPORTED_AS("openat");

const char *sanitizer_options(void)
{
    return "verify_asan_link_order=0";
}

static bool is_data(int fd)
{
    char link[64], path[PATH_MAX] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/data");
}

static bool fails(const char *call, int fd)
{
    const char *control = getenv("FAILING_DISK");
    char order[64] = {0};
    int before = errno;
    bool is_due = control && readlink(control, order, sizeof order - 1) > 0 &&
                  strncmp(order, call, strlen(call)) == 0 && is_data(fd) &&
                  (!strstr(order, "once") || unlink(control) == 0);
    errno = is_due ? (int)strtol(order + strlen(call), NULL, 10) : before;
    return is_due;
}

ssize_t failing_pread(int fd, void *buffer, size_t size, off_t offset)
{
    return fails("read", fd) ? -1 : syscall(SYS_pread64, fd, buffer, size, offset);
}

struct dirent *failing_readdir(DIR *folder)
{
    struct dirent *(*real)(DIR *);
    *(void **)&real = dlsym(RTLD_NEXT, "readdir");
    return fails("list", dirfd(folder)) ? NULL : real(folder);
}

int failing_openat(int folder, const char *name, int flags, mode_t mode)
{
    return fails("open", folder) ? -1 : (int)syscall(SYS_openat, folder, name, flags, mode);
}
