/* figures.h: what workers and ranks count, as a meter's totals and as messages. Pure. */
#pragma once

#include "proto/millrace.pb-c.h"

#include "common/daemon/watch/meter.h"

/* As in WorkerCounters and ReaderCounters of proto/millrace.proto. */
enum worker_total {
    WORKER_RECORDS,
    WORKER_RECORDS_HIT,
    WORKER_SENT_BYTES,
    WORKER_INFLATED_BYTES,
    WORKER_BUSY_US,
    WORKER_SCAN_US,
    WORKER_CPU_US,
    WORKER_REFUSED_READS,
    WORKER_ELEMENT_WAIT_US,
};

enum reader_total {
    READER_RECORDS,
    READER_WAIT_US,
    READER_SKIPPED_RECORDS,
    READER_FAILED_READS,
};

/* What one worker is doing, or several together. */
struct load {
    double records, records_hit, sent_bytes, inflated_bytes; /* each second */
    uint64_t threads;
    double busy_threads;
    double scanning_threads; /* of the busy ones, those that read files */
    double cores;
    double awaited_workers; /* for whose pipelines TensorFlow's calls wait */
};

/* The counters may be NULL. */
struct meter_sample figures_of_worker(int64_t uptime_ms, const Millrace__WorkerCounters *counters);
struct meter_sample figures_of_reader(int64_t uptime_ms, const Millrace__ReaderCounters *counters);
Millrace__WorkerCounters figures_worker_message(const struct meter_sample *sample);
Millrace__ReaderCounters figures_reader_message(const struct meter_sample *sample);

struct load figures_load(const struct meter *worker, uint32_t threads);
void figures_add_load(struct load *sum, const struct load *load);
Millrace__Rates figures_rates_message(const struct load *load);

/* Shares run from 0 to 1. */
double figures_share(double part, double whole);
double figures_wait_share(const struct meter *reader);
