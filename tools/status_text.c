#include "tools/status_text.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/format/shown.h"

#define MIB (1024.0 * 1024.0)

enum {
    COLUMNS = 100
};

static double number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static double percent(const json_t *object, const char *key)
{
    return 100 * number(object, key);
}

static const char *plural(double count)
{
    return count == 1 ? "" : "s";
}

/* The caller frees it. */
static char *text(const json_t *object, const char *key)
{
    const char *value = json_string_value(json_object_get(object, key));
    return shown_text(shown_span(value ? value : ""));
}

/* The caller frees the array. */
static const json_t **sorted(const json_t *list, int (*compare)(const void *, const void *))
{
    const json_t **items = ALLOC_ARRAY(const json_t *, json_array_size(list));
    for (size_t i = 0; i < json_array_size(list); i++)
        items[i] = json_array_get(list, i);
    qsort(items, json_array_size(list), sizeof(void *), compare);
    return items;
}

static int compare_addresses(const void *left, const void *right)
{
    return strverscmp(json_string_value(json_object_get(*(const json_t *const *)left, "address")),
                      json_string_value(json_object_get(*(const json_t *const *)right, "address")));
}

static int compare_ranks(const void *left, const void *right)
{
    double a = number(*(const json_t *const *)left, "rank");
    double b = number(*(const json_t *const *)right, "rank");
    return (a > b) - (a < b);
}

static void write_wrapped(FILE *out, const char *words)
{
    while (strlen(words) > COLUMNS) {
        const char *space = memrchr(words, ' ', COLUMNS + 1);
        if (!space)
            break;
        fprintf(out, "%.*s\n", (int)(space - words), words);
        words = space + 1;
    }
    fprintf(out, "%s\n", words);
}

static void write_summary(FILE *out, const json_t *status)
{
    char *dispatcher = text(status, "dispatcher");
    char *advice = text(json_object_get(status, "advice"), "text");
    double workers = number(status, "worker_count"), ranks = number(status, "reader_count");
    size_t jobs = json_array_size(json_object_get(status, "jobs")) +
                  json_array_size(json_object_get(status, "tf_jobs"));
    fprintf(out, "Dispatcher %s, up %.0f s: %.0f worker%s, %zu job%s, %.0f rank%s", dispatcher,
            number(status, "uptime_seconds"), workers, plural(workers), jobs, plural((double)jobs),
            ranks, plural(ranks));
    double tf_clients = number(status, "tf_client_count");
    if (tf_clients > 0)
        fprintf(out, ", %.0f TensorFlow client%s", tf_clients, plural(tf_clients));
    fprintf(out, "\nServing %.0f records/s (%.1f MiB/s), %.0f%% from memory, %.0f%% busy\n\n",
            number(status, "records_per_second"), number(status, "sent_bytes_per_second") / MIB,
            percent(status, "cache_hit_share"), percent(status, "busy_share"));
    write_wrapped(out, advice);
    free(advice);
    free(dispatcher);
}

static void write_worker(FILE *out, const json_t *worker)
{
    char *address = text(worker, "address");
    fprintf(out, "%-24s %7.0f %6.0f %10.0f %4.0f%% %4.0f%% %10.1f %12.1f %8.0f\n", address,
            number(worker, "threads"), number(worker, "leases"),
            number(worker, "records_per_second"), percent(worker, "busy_share"),
            percent(worker, "cache_hit_share"), number(worker, "cache_bytes") / MIB,
            number(worker, "window_bytes") / MIB, number(worker, "refused_reads"));
    free(address);
}

static void write_set_aside(FILE *out, const json_t *worker)
{
    char *address = text(worker, "address"), *cause = text(worker, "set_aside");
    if (*cause)
        fprintf(out, "Worker %s is set aside: %s\n", address, cause);
    free(cause);
    free(address);
}

static void write_workers(FILE *out, const json_t *status)
{
    const json_t *list = json_object_get(status, "workers");
    size_t listed = json_array_size(list);
    if (listed == 0)
        return;
    fprintf(out, "\n%-24s %7s %6s %10s %5s %5s %10s %12s %8s\n", "WORKER", "THREADS", "SHARDS",
            "RECORDS/S", "BUSY", "HITS", "CACHE MiB", "WINDOWS MiB", "REFUSED");
    const json_t **workers = sorted(list, compare_addresses);
    for (size_t i = 0; i < listed; i++)
        write_worker(out, workers[i]);
    if (number(status, "worker_count") > (double)listed)
        fprintf(out, "and %.0f more, none of them busier (--all lists them)\n",
                number(status, "worker_count") - (double)listed);
    for (size_t i = 0; i < listed; i++)
        write_set_aside(out, workers[i]);
    free(workers);
}

static void write_progress(FILE *out, const json_t *job)
{
    const json_t *progress = json_object_get(job, "progress");
    double done = number(progress, "records"), total = number(progress, "epoch_records");
    fprintf(out, "  epoch %.0f: %.0f", number(progress, "epoch") + 1, done);
    if (total > 0)
        fprintf(out, " of %s%.0f records (%.0f%%)",
                number(job, "shards_counted") < number(job, "shards") ? "about " : "", total,
                floor(100 * fmin(done / total, 1)));
    else
        fputs(" records", out);
    fprintf(out, ", at %.0f records/s\n", number(job, "records_taken_per_second"));
}

static void write_ranks(FILE *out, const json_t *job)
{
    const json_t *list = json_object_get(job, "readers");
    size_t listed = json_array_size(list);
    const json_t **ranks = sorted(list, compare_ranks);
    for (size_t i = 0; i < listed; i++)
        fprintf(out, "  rank %.0f of %.0f: epoch %.0f, step %.0f, %.0f records/s, waits %.0f%%\n",
                number(ranks[i], "rank"), number(ranks[i], "world_size"),
                number(ranks[i], "epoch") + 1, number(ranks[i], "step"),
                number(ranks[i], "records_taken_per_second"), percent(ranks[i], "wait_share"));
    free(ranks);
    if (number(job, "reader_count") > (double)listed)
        fprintf(out, "  and %.0f more, none waiting longer; the mean wait is %.0f%%\n",
                number(job, "reader_count") - (double)listed, percent(job, "mean_wait_share"));
}

static bool has_ranks(const json_t *job)
{
    return json_array_size(json_object_get(job, "readers")) > 0;
}

static void write_job(FILE *out, const json_t *job)
{
    char *id = text(job, "job"), *data = text(job, "data");
    fprintf(out, "\nJob %s: %s\n", id, data);
    free(data);
    free(id);
    fprintf(out, "  files: %.0f; read to the end: %.0f, holding %.0f records\n",
            number(job, "shards"), number(job, "shards_counted"), number(job, "records_counted"));
    if (number(job, "skipped_records") + number(job, "failed_reads") > 0)
        fprintf(out, "  bad records skipped: %.0f; failed reads: %.0f\n",
                number(job, "skipped_records"), number(job, "failed_reads"));
    if (has_ranks(job)) {
        write_progress(out, job);
        write_ranks(out, job);
    } else {
        fputs("  no readers\n", out);
    }
}

static bool has_clients(const json_t *job)
{
    return number(job, "clients") > 0;
}

static void write_tf_job(FILE *out, const json_t *job)
{
    char *id = text(job, "job"), *name = text(job, "name"), *policy = text(job, "policy");
    double clients = number(job, "clients"), tasks = number(job, "tasks");
    fprintf(out, "\nTensorFlow job %s%s%s\n", id, *name ? ": " : "", name);
    fprintf(out, "  sharding %s, epoch %.0f: %.0f client%s, %.0f task%s\n", policy,
            number(job, "epoch") + 1, clients, plural(clients), tasks, plural(tasks));
    free(policy);
    free(name);
    free(id);
}

/* The active ones first. Gives how many are left out. */
static size_t write_jobs(FILE *out, const json_t *jobs, size_t most,
                         bool (*is_active)(const json_t *),
                         void (*write_one)(FILE *, const json_t *))
{
    size_t listed = 0;
    for (int active = 1; active >= 0; active--) {
        for (size_t i = 0; i < json_array_size(jobs) && listed < most; i++) {
            if (is_active(json_array_get(jobs, i)) == active) {
                write_one(out, json_array_get(jobs, i));
                listed++;
            }
        }
    }
    return json_array_size(jobs) - listed;
}

void status_text_write(FILE *out, const json_t *status, size_t most_jobs)
{
    write_summary(out, status);
    write_workers(out, status);
    size_t left_out =
        write_jobs(out, json_object_get(status, "jobs"), most_jobs, has_ranks, write_job);
    left_out +=
        write_jobs(out, json_object_get(status, "tf_jobs"), most_jobs, has_clients, write_tf_job);
    if (left_out > 0)
        fprintf(out, "\nJobs not shown: %zu (--all lists them)\n", left_out);
}
