/* monitor.h: a worker's figures, for the dispatcher and for its own status page. Thread-safe. */
#pragma once

#include "proto/millrace.pb-c.h"

#include "worker/read/shard_reader.h"

struct monitor;

Millrace__WorkerCounters monitor_counters(struct shard_reader *reader);

/* Borrows the shard reader. */
struct monitor *monitor_create(struct shard_reader *reader, uint32_t threads);
void monitor_destroy(struct monitor *monitor);

void monitor_tick(struct monitor *monitor);
/* The `describe` of a site, whose context is the monitor. */
void monitor_describe(void *context, struct bytes *packed);
