/* stop_request.h: SIGTERM, SIGINT and SIGHUP, taken when we choose. As a container's first process
 * we would otherwise never hear them. */
#pragma once

#include "common/base/error.h"

/* Call first. */
void stop_request_hold(void);
/* Waits that long, unless a request comes or has come, which gives STATUS_STOPPED. */
MUST_USE enum status stop_request_wait(int wait_ms, struct error *err);
