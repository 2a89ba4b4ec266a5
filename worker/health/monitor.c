#include "worker/health/monitor.h"

#include <pthread.h>

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/version.h"
#include "common/daemon/watch/site.h"
#include "common/daemon/watch/trend.h"

struct monitor {
    struct shard_reader *reader;
    uint32_t threads;
    int64_t started_ms;

    pthread_mutex_t lock;
    struct meter meter;
    struct trend trend;
};

Millrace__WorkerCounters monitor_counters(struct shard_reader *reader)
{
    struct shard_reader_counters counters = shard_reader_counters(reader);
    Millrace__WorkerCounters message = MILLRACE__WORKER_COUNTERS__INIT;
    message.records_served = counters.records_served;
    message.records_hit = counters.usage.records_hit;
    message.inflated_bytes = counters.inflated_bytes;
    message.sent_bytes = counters.sent_bytes;
    message.cache_bytes = counters.usage.cache_bytes;
    message.window_bytes = counters.usage.live_bytes;
    message.busy_us = counters.busy_ns / 1000;
    message.scan_us = counters.scan_ns / 1000;
    message.cpu_us = (uint64_t)clock() * (1000000 / CLOCKS_PER_SEC);
    message.refused_reads = counters.refused_reads;
    message.element_wait_us = counters.element_wait_ns / 1000;
    return message;
}

struct monitor *monitor_create(struct shard_reader *reader, uint32_t threads)
{
    struct monitor *monitor = ALLOC(struct monitor);
    monitor->reader = reader;
    monitor->threads = threads;
    monitor->started_ms = clock_now_ms();
    pthread_mutex_init(&monitor->lock, NULL);
    return monitor;
}

void monitor_destroy(struct monitor *monitor)
{
    if (monitor)
        pthread_mutex_destroy(&monitor->lock);
    free(monitor);
}

void monitor_tick(struct monitor *monitor)
{
    const Millrace__WorkerCounters counters = monitor_counters(monitor->reader);
    const struct meter_sample sample =
        figures_of_worker(clock_now_ms() - monitor->started_ms, &counters);
    pthread_mutex_lock(&monitor->lock);
    meter_note(&monitor->meter, &sample);
    if (trend_is_due(&monitor->trend, sample.at_ms))
        trend_add(&monitor->trend,
                  &(struct trend_point){.uptime_ms = sample.at_ms,
                                        .load = figures_load(&monitor->meter, monitor->threads)});
    pthread_mutex_unlock(&monitor->lock);
}

void monitor_describe(void *context, struct bytes *packed)
{
    struct monitor *monitor = context;
    Millrace__StatusReply status = MILLRACE__STATUS_REPLY__INIT;
    pthread_mutex_lock(&monitor->lock);
    const struct load load = figures_load(&monitor->meter, monitor->threads);
    trend_describe(&monitor->trend, &status);
    pthread_mutex_unlock(&monitor->lock);

    Millrace__WorkerCounters counters = monitor_counters(monitor->reader);
    Millrace__Rates rates = figures_rates_message(&load);
    status.version = MILLRACE_VERSION;
    status.uptime_ms = (uint64_t)(clock_now_ms() - monitor->started_ms);
    status.threads = monitor->threads;
    status.served = &counters;
    status.rates = &rates;
    site_pack(&status, packed);
    free(status.trend);
}
