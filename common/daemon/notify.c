#include "common/daemon/notify.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/base/clock.h"

enum {
    BEATS_PER_WATCHDOG = 4,
    EXIT_ALLOWANCE_MS = 10000,
    STATUS_BYTES = 1024
};

static struct sockaddr_un manager = {.sun_family = AF_UNIX};
static socklen_t manager_size;
static int64_t beat_interval_us, next_beat_ms;

void notify_init(void)
{
    const char *path = getenv("NOTIFY_SOCKET");
    if (!path || (path[0] != '/' && path[0] != '@') || strlen(path) >= sizeof manager.sun_path)
        return;
    snprintf(manager.sun_path, sizeof manager.sun_path, "%s", path);
    if (path[0] == '@') /* the abstract namespace */
        manager.sun_path[0] = '\0';
    manager_size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));

    const char *watchdog_us = getenv("WATCHDOG_USEC"), *watched = getenv("WATCHDOG_PID");
    if (watchdog_us && (!watched || strtol(watched, NULL, 10) == getpid()))
        beat_interval_us = strtoll(watchdog_us, NULL, 10) / BEATS_PER_WATCHDOG;
}

/* A message that is lost shows as a timeout on systemd's side. */
static void send_text(const char *text)
{
    int fd = manager_size ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;
    if (fd < 0)
        return;
    sendto(fd, text, strlen(text), MSG_NOSIGNAL, (const struct sockaddr *)&manager, manager_size);
    close(fd);
}

PRINTF_LIKE(2, 0) static void send_state(const char *state, const char *format, va_list args)
{
    char text[STATUS_BYTES];
    int start = snprintf(text, sizeof text, "%sSTATUS=", state);
    vsnprintf(text + start, sizeof text - (size_t)start, format, args);
    /* A newline in a path or in a peer's words would begin an order of its own. */
    for (char *c = text + start; *c; c++)
        if ((unsigned char)*c < ' ')
            *c = ' ';
    send_text(text);
}

void notify_ready(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    send_state("READY=1\n", format, args);
    va_end(args);
}

void notify_stopping(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    send_state("STOPPING=1\n", format, args);
    va_end(args);
}

void notify_lingering(int64_t linger_ms)
{
    char text[64];
    snprintf(text, sizeof text, "EXTEND_TIMEOUT_USEC=%" PRId64,
             (linger_ms + EXIT_ALLOWANCE_MS) * 1000);
    send_text(text);
}

void notify_alive(void)
{
    if (beat_interval_us <= 0 || clock_now_ms() < next_beat_ms)
        return;
    next_beat_ms = clock_now_ms() + beat_interval_us / 1000;
    send_text("WATCHDOG=1");
}
