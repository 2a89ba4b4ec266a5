/* metrics.h: a status in Prometheus's text format. No series stands for one rank, one file or
 * another worker, so their number does not grow with the tier. */
#pragma once

#include <stdio.h>

#include "proto/millrace.pb-c.h"

enum {
    METRICS_JOBS_MAX = 64
};

void metrics_write_tier(FILE *out, const Millrace__StatusReply *status);
void metrics_write_worker(FILE *out, const Millrace__StatusReply *status);
