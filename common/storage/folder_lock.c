#include "common/storage/folder_lock.h"

#include <errno.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/base/clock.h"

enum {
    /* The ranks of a launcher that was killed take a second or two to notice. */
    LOCK_PATIENCE_MS = 5000,
    LOCK_RETRY_US = 20000,
};

bool folder_lock(int fd)
{
    int64_t until_ms = clock_now_ms() + LOCK_PATIENCE_MS;
    while (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        if (clock_now_ms() > until_ms)
            return false;
        usleep(LOCK_RETRY_US);
    }
    return true;
}
