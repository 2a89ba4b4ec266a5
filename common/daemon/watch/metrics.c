#include "common/daemon/watch/metrics.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/daemon/watch/figures.h"
#include "common/format/shown.h"

enum {
    LABEL_BYTES_MAX = 256,
    JOB_METRICS = 8,
    TF_JOB_METRICS = 3,
};

/* A counter if its name ends in _total, and otherwise a gauge. */
struct metric {
    const char *name, *help;
    double value;
};

static void write_head(FILE *out, const char *scope, const struct metric *metric)
{
    const char *ending = strrchr(metric->name, '_');
    bool counts = ending && strcmp(ending, "_total") == 0;
    fprintf(out, "# HELP millrace_%s_%s %s\n", scope, metric->name, metric->help);
    fprintf(out, "# TYPE millrace_%s_%s %s\n", scope, metric->name, counts ? "counter" : "gauge");
}

static void write_plain(FILE *out, const char *scope, const struct metric *metrics, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        write_head(out, scope, &metrics[i]);
        fprintf(out, "millrace_%s_%s %.15g\n", scope, metrics[i].name, metrics[i].value);
    }
}

static void write_label_value(FILE *out, const char *name)
{
    char *text = shown_text((struct span){(const uint8_t *)name, strnlen(name, LABEL_BYTES_MAX)});
    for (const char *at = text; *at; at++) {
        if (*at == '"' || *at == '\\')
            fputc('\\', out);
        fputc(*at, out);
    }
    free(text);
}

static double seconds(uint64_t us)
{
    return (double)us / 1e6;
}

static void write_work(FILE *out, const char *scope, const Millrace__StatusReply *status)
{
    const Millrace__WorkerCounters *served = status->served;
    const struct metric metrics[] = {
        {"uptime_seconds", "Time since this daemon started.", (double)status->uptime_ms / 1000},
        {"threads", "Reads that can be served at once.", (double)status->threads},
        {"busy_ratio", "Share of those threads' time in use lately.", status->rates->busy_share},
        {"served_records_total", "Records served to ranks and TensorFlow's clients.",
         (double)served->records_served},
        {"cache_hits_total", "Records sent again from memory.", (double)served->records_hit},
        {"sent_bytes_total", "Bytes of columns and elements served.", (double)served->sent_bytes},
        {"inflated_bytes_total", "Bytes of records read from files.",
         (double)served->inflated_bytes},
        {"busy_seconds_total", "Threads' time in reads and pipelines.", seconds(served->busy_us)},
        {"scan_seconds_total", "Threads' time reading and decoding files.",
         seconds(served->scan_us)},
        {"element_wait_seconds_total", "Time that TensorFlow's calls waited for pipelines.",
         seconds(served->element_wait_us)},
        {"cpu_seconds_total", "CPU time used by workers.", seconds(served->cpu_us)},
        {"refused_reads_total", "Reads that a file made fail.", (double)served->refused_reads},
        {"cache_bytes", "Memory that the cache holds.", (double)served->cache_bytes},
        {"window_bytes", "Memory that live windows hold.", (double)served->window_bytes},
    };
    write_head(out, scope, &(struct metric){"info", "The version of Millrace.", 1});
    fprintf(out, "millrace_%s_info{version=\"%s\"} 1\n", scope, status->version);
    write_plain(out, scope, metrics, COUNT_OF(metrics));
}

static struct metric job_metric(const Millrace__JobStatus *job, size_t index)
{
    const Millrace__ReaderCounters *taken = job->counters;
    const struct metric metrics[JOB_METRICS] = {
        {"ranks", "Ranks reading the job.", (double)job->reader_count},
        {"epoch", "The slowest rank's epoch, from 0.", (double)job->epoch},
        {"epoch_progress_ratio", "How far that rank is through its epoch.",
         figures_share((double)job->consumed, (double)job->epoch_records)},
        {"wait_ratio", "Greatest share of a rank's time spent waiting lately.", job->wait_share},
        {"taken_records_total", "Records that the ranks have taken.", (double)taken->records},
        {"wait_seconds_total", "Time waited for batches, over all ranks.", seconds(taken->wait_us)},
        {"skipped_records_total", "Bad records left out of batches.",
         (double)taken->skipped_records},
        {"failed_reads_total", "Reads that got an error or no answer.",
         (double)taken->failed_reads},
    };
    return metrics[index];
}

/* The label is not `job`, which Prometheus sets itself. */
static void write_jobs(FILE *out, const Millrace__JobStatus *const *jobs, size_t count)
{
    write_head(out, "job", &(struct metric){"info", "The data that a job reads.", 1});
    for (size_t i = 0; i < count; i++) {
        fprintf(out, "millrace_job_info{job_id=\"%016" PRIx64 "\",data=\"", jobs[i]->job);
        write_label_value(out, jobs[i]->data);
        fputs("\"} 1\n", out);
    }
    for (size_t index = 0; index < JOB_METRICS; index++) {
        for (size_t i = 0; i < count; i++) {
            const struct metric metric = job_metric(jobs[i], index);
            if (i == 0)
                write_head(out, "job", &metric);
            fprintf(out, "millrace_job_%s{job_id=\"%016" PRIx64 "\"} %.15g\n", metric.name,
                    jobs[i]->job, metric.value);
        }
    }
}

static struct metric tf_job_metric(const Millrace__TfJobStatus *job, size_t index)
{
    const struct metric metrics[TF_JOB_METRICS] = {
        {"epoch", "The slowest client's epoch, from 0.", (double)job->epoch},
        {"clients", "Iterators reading the job.", (double)job->clients},
        {"tasks", "Pipelines that workers have yet to finish for those.", (double)job->tasks},
    };
    return metrics[index];
}

static void write_tf_jobs(FILE *out, const Millrace__TfJobStatus *const *jobs, size_t count)
{
    write_head(out, "tf_job", &(struct metric){"info", "A TensorFlow job's policy and name.", 1});
    for (size_t i = 0; i < count; i++) {
        fprintf(out, "millrace_tf_job_info{job_id=\"%" PRId64 "\",policy=\"%s\",name=\"",
                jobs[i]->job, jobs[i]->policy);
        write_label_value(out, jobs[i]->name);
        fputs("\"} 1\n", out);
    }
    for (size_t index = 0; index < TF_JOB_METRICS; index++) {
        for (size_t i = 0; i < count; i++) {
            const struct metric metric = tf_job_metric(jobs[i], index);
            if (i == 0)
                write_head(out, "tf_job", &metric);
            fprintf(out, "millrace_tf_job_%s{job_id=\"%" PRId64 "\"} %.15g\n", metric.name,
                    jobs[i]->job, metric.value);
        }
    }
}

/* Others have no series: each epoch of theirs is a new job, and would add some for good. */
static void write_shared_tf_jobs(FILE *out, const Millrace__StatusReply *status)
{
    const Millrace__TfJobStatus *shown[METRICS_JOBS_MAX];
    size_t count = 0;
    for (size_t i = 0; i < status->n_tf_jobs && count < METRICS_JOBS_MAX; i++)
        if (*status->tf_jobs[i]->name)
            shown[count++] = status->tf_jobs[i];
    if (count > 0)
        write_tf_jobs(out, shown, count);
}

static void write_tensorflow(FILE *out, const Millrace__StatusReply *status)
{
    uint64_t jobs = 0, tasks = 0;
    for (size_t i = 0; i < status->n_tf_jobs; i++) {
        jobs += status->tf_jobs[i]->clients > 0;
        tasks += status->tf_jobs[i]->tasks;
    }
    const struct metric metrics[] = {
        {"tf_jobs", "TensorFlow jobs that have clients.", (double)jobs},
        {"tf_clients", "TensorFlow iterators reading.", (double)status->tf_client_count},
        {"tf_tasks", "Pipelines that workers have yet to finish for those.", (double)tasks},
    };
    write_plain(out, "tier", metrics, COUNT_OF(metrics));
    write_shared_tf_jobs(out, status);
}

void metrics_write_tier(FILE *out, const Millrace__StatusReply *status)
{
    const Millrace__JobStatus *shown[METRICS_JOBS_MAX];
    size_t active = 0, count = 0;
    for (size_t i = 0; i < status->n_jobs; i++) {
        active += status->jobs[i]->reader_count > 0;
        if (count < active && count < METRICS_JOBS_MAX)
            shown[count++] = status->jobs[i];
    }
    const Millrace__ReaderCounters *taken = status->taken;
    const struct metric metrics[] = {
        {"workers", "Live workers.", (double)status->worker_count},
        {"set_aside_workers", "Those of them that cannot read a file that the dispatcher can.",
         (double)status->set_aside_count},
        {"more_workers", "About how many more workers would help.", status->advice->more_workers},
        {"jobs", "Jobs that have ranks.", (double)active},
        {"ranks", "Ranks reading.", (double)status->reader_count},
        {"wait_ratio", "Greatest share of a rank's time spent waiting lately.", status->wait_share},
        {"taken_records_total", "Records that ranks have taken.", (double)taken->records},
        {"wait_seconds_total", "Time waited for batches, over all ranks.", seconds(taken->wait_us)},
        {"skipped_records_total", "Bad records left out of batches.",
         (double)taken->skipped_records},
        {"failed_reads_total", "Reads that got an error or no answer.",
         (double)taken->failed_reads},
    };
    write_work(out, "tier", status);
    write_plain(out, "tier", metrics, COUNT_OF(metrics));
    if (count > 0)
        write_jobs(out, shown, count);
    write_tensorflow(out, status);
}

void metrics_write_worker(FILE *out, const Millrace__StatusReply *status)
{
    write_work(out, "worker", status);
}
