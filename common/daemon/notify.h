/* notify.h: tells systemd how a service is doing, through $NOTIFY_SOCKET. Without that variable,
 * or before notify_init, every call does nothing. */
#pragma once

#include <stdint.h>

#include "common/base/error.h"

/* Call before starting threads. */
void notify_init(void);

/* Any thread may call these. The text is what `systemctl status` shows. */
void notify_ready(const char *format, ...) PRINTF_LIKE(1, 2);
/* From here on, a request to start the service waits for this process to go, and is not lost. */
void notify_stopping(const char *format, ...) PRINTF_LIKE(1, 2);
/* Or else a long linger would count as a hang, and earn a restart. */
void notify_lingering(int64_t linger_ms);

/* Call a few times a second from the loop whose health it vouches for. */
void notify_alive(void);
