/* report.h: our errors, as millrace.h gives them to its callers. */
#pragma once

#include "client/millrace.h"
#include "common/base/error.h"

/* `error` may be NULL. */
enum millrace_status report(const struct error *err, struct millrace_error *error);
