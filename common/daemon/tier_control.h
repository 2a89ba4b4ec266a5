/* tier_control.h: orders to a running tier. Calls block. */
#pragma once

#include <stdint.h>

#include "common/base/error.h"
#include "common/net/credentials.h"

/* Has the dispatcher at HOST:PORT tell every worker and reader `reason`, and exit. */
MUST_USE enum status tier_control_shutdown(const struct credentials *credentials,
                                           const char *dispatcher, const char *reason,
                                           int64_t timeout_ms, struct error *err);
