#include "common/daemon/watch/figures.h"

#include <math.h>

#define US_PER_SECOND 1e6

struct meter_sample figures_of_worker(int64_t uptime_ms, const Millrace__WorkerCounters *counters)
{
    if (!counters)
        return (struct meter_sample){.at_ms = uptime_ms};
    return (struct meter_sample){uptime_ms,
                                 {[WORKER_RECORDS] = counters->records_served,
                                  [WORKER_RECORDS_HIT] = counters->records_hit,
                                  [WORKER_SENT_BYTES] = counters->sent_bytes,
                                  [WORKER_INFLATED_BYTES] = counters->inflated_bytes,
                                  [WORKER_BUSY_US] = counters->busy_us,
                                  [WORKER_SCAN_US] = counters->scan_us,
                                  [WORKER_CPU_US] = counters->cpu_us,
                                  [WORKER_REFUSED_READS] = counters->refused_reads,
                                  [WORKER_ELEMENT_WAIT_US] = counters->element_wait_us}};
}

struct meter_sample figures_of_reader(int64_t uptime_ms, const Millrace__ReaderCounters *counters)
{
    if (!counters)
        return (struct meter_sample){.at_ms = uptime_ms};
    return (struct meter_sample){uptime_ms,
                                 {[READER_RECORDS] = counters->records,
                                  [READER_WAIT_US] = counters->wait_us,
                                  [READER_SKIPPED_RECORDS] = counters->skipped_records,
                                  [READER_FAILED_READS] = counters->failed_reads}};
}

Millrace__WorkerCounters figures_worker_message(const struct meter_sample *sample)
{
    Millrace__WorkerCounters message = MILLRACE__WORKER_COUNTERS__INIT;
    message.records_served = sample->totals[WORKER_RECORDS];
    message.records_hit = sample->totals[WORKER_RECORDS_HIT];
    message.sent_bytes = sample->totals[WORKER_SENT_BYTES];
    message.inflated_bytes = sample->totals[WORKER_INFLATED_BYTES];
    message.busy_us = sample->totals[WORKER_BUSY_US];
    message.scan_us = sample->totals[WORKER_SCAN_US];
    message.cpu_us = sample->totals[WORKER_CPU_US];
    message.refused_reads = sample->totals[WORKER_REFUSED_READS];
    message.element_wait_us = sample->totals[WORKER_ELEMENT_WAIT_US];
    return message;
}

Millrace__ReaderCounters figures_reader_message(const struct meter_sample *sample)
{
    Millrace__ReaderCounters message = MILLRACE__READER_COUNTERS__INIT;
    message.records = sample->totals[READER_RECORDS];
    message.wait_us = sample->totals[READER_WAIT_US];
    message.skipped_records = sample->totals[READER_SKIPPED_RECORDS];
    message.failed_reads = sample->totals[READER_FAILED_READS];
    return message;
}

struct load figures_load(const struct meter *worker, uint32_t threads)
{
    double cores = meter_rate(worker, WORKER_CPU_US) / US_PER_SECOND;
    /* Sending a reply takes a thread's time outside any read, and shows only as CPU. */
    double busy = fmax(meter_rate(worker, WORKER_BUSY_US) / US_PER_SECOND, cores);
    return (struct load){
        .records = meter_rate(worker, WORKER_RECORDS),
        .records_hit = meter_rate(worker, WORKER_RECORDS_HIT),
        .sent_bytes = meter_rate(worker, WORKER_SENT_BYTES),
        .inflated_bytes = meter_rate(worker, WORKER_INFLATED_BYTES),
        .threads = threads,
        .busy_threads = fmin(busy, threads),
        .scanning_threads = fmin(meter_rate(worker, WORKER_SCAN_US) / US_PER_SECOND, threads),
        .cores = cores,
        .awaited_workers = figures_share(meter_rate(worker, WORKER_ELEMENT_WAIT_US), US_PER_SECOND),
    };
}

void figures_add_load(struct load *sum, const struct load *load)
{
    sum->records += load->records;
    sum->records_hit += load->records_hit;
    sum->sent_bytes += load->sent_bytes;
    sum->inflated_bytes += load->inflated_bytes;
    sum->threads += load->threads;
    sum->busy_threads += load->busy_threads;
    sum->scanning_threads += load->scanning_threads;
    sum->cores += load->cores;
    sum->awaited_workers += load->awaited_workers;
}

Millrace__Rates figures_rates_message(const struct load *load)
{
    Millrace__Rates message = MILLRACE__RATES__INIT;
    message.records = load->records;
    message.sent_bytes = load->sent_bytes;
    message.inflated_bytes = load->inflated_bytes;
    message.busy_share = figures_share(load->busy_threads, (double)load->threads);
    message.hit_share = figures_share(load->records_hit, load->records);
    return message;
}

double figures_share(double part, double whole)
{
    return whole > 0 ? fmin(part / whole, 1) : 0;
}

double figures_wait_share(const struct meter *reader)
{
    return figures_share(meter_rate(reader, READER_WAIT_US), US_PER_SECOND);
}
