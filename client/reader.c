/* The functions of millrace.h: a session behind a lock, and the thread that drives it. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "client/array_pool.h"
#include "client/assembly.h"
#include "client/millrace.h"
#include "client/report.h"
#include "client/sample.h"
#include "client/session.h"
#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/minmax.h"
#include "common/base/thread.h"

enum {
    WAKE_MS = 50, /* a signal handler cannot signal a condition variable, so waits look up */
    NOTICE_AFTER_MS = 1000,
    NOTICE_AGAIN_MS = 30000,
};

/* One call's wait for the tier. */
struct wait {
    int64_t called_ms, since_ms, noticed_ms;
    struct error noticed;
};

/* How far the caller has got. */
struct place {
    bool started;
    uint64_t epoch, consumed;
};

struct millrace_reader {
    struct job_spec spec;
    struct assembly *assembly;
    pthread_t thread;
    atomic_bool interrupted;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct session *session;
    bool closing;
    /* What a trapped error has left half done is neither used again nor freed. */
    bool session_is_broken, output_is_broken;
    struct fetch *broken_fetch; /* for the position */

    /* The caller's thread alone uses the rest. */
    bool said_counting;
    struct place place, place_before_step;
    struct fetch_step step; /* the last one given */
    bool can_put_back, is_put_back;
    struct wait paused; /* the wait that ran out of patience, for the next call to go on with */
    int64_t paused_ms;  /* when it did, or 0 */
    struct error failure;
    struct sample *sample; /* if it was opened for one */
};

/* Takes the lock, unless the error came with it held, and releases it. */
static enum millrace_status break_down(struct millrace_reader *reader, const struct error *fatal,
                                       struct millrace_error *error)
{
    struct session *session = reader->session;
    if (pthread_mutex_lock(&reader->lock) != EDEADLK &&
        !pthread_equal(pthread_self(), reader->thread)) {
        reader->output_is_broken = true;
        reader->failure = *fatal;
    } else if (!reader->session_is_broken) {
        reader->session_is_broken = reader->closing = true;
        reader->broken_fetch = session->fetch;
        session->fetch = NULL;
        session->failure = *fatal;
    }
    pthread_mutex_unlock(&reader->lock);
    return report(fatal, error);
}

static void *carry_calls(struct millrace_reader *reader)
{
    struct rpc_result result;
    pthread_mutex_lock(&reader->lock);
    while (!reader->closing) {
        int64_t wait_ms = session_poll(reader->session, clock_now_ms());
        pthread_mutex_unlock(&reader->lock);
        pthread_cond_signal(&reader->changed);
        bool ended = rpc_client_wait(reader->session->rpc, wait_ms, &result);
        pthread_mutex_lock(&reader->lock);
        if (ended && !reader->closing)
            session_on_result(reader->session, clock_now_ms(), &result);
        if (ended)
            rpc_message_free(&result.reply);
    }
    pthread_mutex_unlock(&reader->lock);
    return NULL;
}

static void *drive(void *reader)
{
    RETURN_TRAPPED(void *, carry_calls(reader), (break_down(reader, fatal, NULL), NULL));
}

static enum millrace_status refuse_fork(struct millrace_error *error)
{
    if (error)
        snprintf(error->message, sizeof error->message,
                 "this process cannot read: it was forked while its parent was reading");
    return MILLRACE_FORKED;
}

void millrace_allow_fork(void)
{
    rpc_client_allow_fork();
}

bool millrace_prepare_fork(void)
{
    return rpc_client_stop_library();
}

static bool free_parts(struct millrace_reader *reader)
{
    if (reader->session_is_broken)
        rpc_client_destroy(reader->session->rpc);
    else
        session_destroy(reader->session);
    if (!reader->output_is_broken) {
        sample_destroy(reader->sample);
        assembly_destroy(reader->assembly);
    }
    job_spec_free(&reader->spec);
    pthread_cond_destroy(&reader->changed);
    pthread_mutex_destroy(&reader->lock);
    free(reader);
    return true;
}

static bool free_reader(struct millrace_reader *reader)
{
    RETURN_TRAPPED(bool, free_parts(reader), fatal == NULL);
}

static enum millrace_status start_reader(const struct millrace_options *options, bool for_sample,
                                         struct millrace_reader **reader,
                                         struct millrace_error *error)
{
    struct millrace_reader *opened = ALLOC(struct millrace_reader);
    opened->lock = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    pthread_cond_init(&opened->changed, NULL);
    struct error err;
    enum status st =
        (for_sample ? job_spec_read_sample : job_spec_read)(options, &opened->spec, &err);
    if (st == STATUS_OK)
        st = rpc_client_check_resources(&err);
    if (st == STATUS_OK) {
        opened->sample = for_sample ? sample_create() : NULL;
        opened->assembly = assembly_create(&opened->spec);
        opened->session = session_create(&opened->spec);
        pthread_mutex_lock(&opened->lock);
        int failure = pthread_create(&opened->thread, NULL, drive, opened);
        pthread_mutex_unlock(&opened->lock);
        if (failure)
            st = error_from_errno(&err, failure, "start a thread");
    }
    if (st != STATUS_OK) {
        free_reader(opened);
        return report(&err, error);
    }
    *reader = opened;
    return MILLRACE_OK;
}

static enum millrace_status try_start_reader(const struct millrace_options *options,
                                             bool for_sample, struct millrace_reader **reader,
                                             struct millrace_error *error)
{
    RETURN_TRAPPED(enum millrace_status, start_reader(options, for_sample, reader, error),
                   report(fatal, error));
}

static enum millrace_status open_reader(const struct millrace_options *options, bool for_sample,
                                        struct millrace_reader **reader,
                                        struct millrace_error *error)
{
    if (rpc_client_is_forked())
        return refuse_fork(error);
    sigset_t before = thread_block_signals(); /* for gRPC's threads too */
    enum millrace_status status = try_start_reader(options, for_sample, reader, error);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}

enum millrace_status millrace_open(const struct millrace_options *options,
                                   struct millrace_reader **reader, struct millrace_error *error)
{
    return open_reader(options, false, reader, error);
}

enum millrace_status millrace_open_sample(const struct millrace_options *options,
                                          struct millrace_reader **reader,
                                          struct millrace_error *error)
{
    return open_reader(options, true, reader, error);
}

void millrace_close(struct millrace_reader *reader)
{
    if (!reader || rpc_client_is_forked())
        return;
    pthread_mutex_lock(&reader->lock);
    reader->closing = true;
    rpc_client_cancel_all(reader->session->rpc);
    pthread_mutex_unlock(&reader->lock);
    pthread_join(reader->thread, NULL);
    free_reader(reader);
}

/* Lets go of the lock meanwhile, so the caller looks at the session afresh afterwards. */
static void notice(struct millrace_reader *reader, const char *lead, const char *text)
{
    const struct millrace_options *options = &reader->spec.options;
    if (!options->notice)
        return;
    char *message = alloc_format("%s%s", lead, text);
    pthread_mutex_unlock(&reader->lock);
    options->notice(options->notice_context, message);
    pthread_mutex_lock(&reader->lock);
    free(message);
}

static void warn(const struct millrace_reader *reader, const char *lead, const char *text)
{
    const struct millrace_options *options = &reader->spec.options;
    char *message = alloc_format("%s%s", lead, text);
    if (options->warning)
        options->warning(options->notice_context, message);
    else
        log_warning("%s", message);
    free(message);
}

/* Releases the lock, so that the caller's function runs without it. */
static void warn_of_breakages_and_unlock(struct millrace_reader *reader)
{
    struct fetch *fetch = reader->session->fetch;
    struct string_list breakages = fetch ? fetch_take_breakages(fetch) : (struct string_list){0};
    pthread_mutex_unlock(&reader->lock);
    for (size_t i = 0; i < breakages.count; i++)
        warn(reader, "skipping the rest of a broken file: ", breakages.items[i]);
    string_list_free(&breakages);
}

static void warn_of_flaws(const struct millrace_reader *reader, const struct fetch_step *step)
{
    for (const struct row *row = step->rows; row < step->rows + step->count; row++)
        if (row->is_flawed)
            warn(reader, "skipping a bad record: ", row->parcel->flaws.items[row->index].cause);
}

static void count_skipped(struct millrace_reader *reader, uint32_t records)
{
    pthread_mutex_lock(&reader->lock);
    reader->session->skipped_records += records;
    pthread_mutex_unlock(&reader->lock);
}

static enum millrace_status take_interrupt(struct millrace_reader *reader,
                                           struct millrace_error *error)
{
    if (!atomic_exchange(&reader->interrupted, false))
        return MILLRACE_OK;
    if (error)
        snprintf(error->message, sizeof error->message, "interrupted");
    return MILLRACE_INTERRUPTED;
}

static enum millrace_status pause_wait(struct millrace_reader *reader, const struct wait *wait,
                                       int64_t now_ms, struct millrace_error *error)
{
    reader->paused = *wait;
    reader->paused.since_ms = max_i64(wait->since_ms, reader->session->progress_ms);
    reader->paused_ms = now_ms;
    if (error)
        snprintf(error->message, sizeof error->message, "not yet");
    return MILLRACE_NOT_YET;
}

/* The time between the calls does not count as waiting. */
static void resume_wait(struct millrace_reader *reader, struct wait *wait)
{
    int64_t called_ms = wait->called_ms;
    *wait = reader->paused;
    wait->called_ms = called_ms;
    wait->since_ms += called_ms - reader->paused_ms;
    reader->paused_ms = 0;
}

/* Waits a little, with the lock held. MILLRACE_OK means that it is worth looking again. */
static enum millrace_status wait_for_tier(struct millrace_reader *reader, struct wait *wait,
                                          struct millrace_error *error)
{
    struct session *session = reader->session;
    if (session->failure.status != STATUS_OK)
        return report(&session->failure, error);
    if (reader->paused_ms > 0)
        resume_wait(reader, wait);
    int64_t now_ms = clock_now_ms(), timeout_ms = reader->spec.options.timeout_ms;
    int64_t idle_ms = now_ms - max_i64(wait->since_ms, session->progress_ms);
    bool timed_out = timeout_ms > 0 && idle_ms >= timeout_ms;
    struct error whom;
    if (timed_out || idle_ms >= NOTICE_AFTER_MS) {
        session_describe_wait(session, &whom);
        if (timed_out) {
            error_format(&whom, STATUS_TIMEOUT, "gave up after %g s of waiting for %s",
                         (double)timeout_ms / 1000, whom.message);
            return report(&whom, error);
        }
        if (now_ms - wait->noticed_ms >= (strcmp(whom.message, wait->noticed.message) == 0
                                              ? NOTICE_AGAIN_MS
                                              : NOTICE_AFTER_MS)) {
            wait->noticed = whom;
            wait->noticed_ms = now_ms;
            notice(reader, "waiting for ", whom.message);
            return MILLRACE_OK;
        }
    }
    uint32_t patience_ms = reader->spec.options.patience_ms;
    if (patience_ms > 0 && now_ms - wait->called_ms >= patience_ms)
        return pause_wait(reader, wait, now_ms, error);
    const struct timespec until = {(now_ms + WAKE_MS) / 1000, (now_ms + WAKE_MS) % 1000 * 1000000};
    int64_t since_ns = clock_now_ns();
    pthread_cond_clockwait(&reader->changed, &reader->lock, CLOCK_MONOTONIC, &until);
    session->wait_ns += (uint64_t)(clock_now_ns() - since_ns);
    return take_interrupt(reader, error);
}

static void wait_begin(struct wait *wait)
{
    wait->called_ms = wait->since_ms = wait->noticed_ms = clock_now_ms();
    wait->noticed.message[0] = '\0';
}

static bool say_counting(struct millrace_reader *reader, const char *purpose)
{
    if (reader->said_counting)
        return false;
    reader->said_counting = true;
    notice(reader, "counting records, ", purpose);
    return true;
}

static enum millrace_status await_step(struct millrace_reader *reader, struct fetch_step *step,
                                       struct millrace_error *error)
{
    struct session *session = reader->session;
    struct wait wait;
    wait_begin(&wait);
    enum millrace_status status = take_interrupt(reader, error);
    while (status == MILLRACE_OK) {
        struct error err;
        switch (session->fetch ? fetch_next(session->fetch, clock_now_ms(), step, &err)
                               : FETCH_WAIT) {
        case FETCH_STEP:
            return MILLRACE_OK;
        case FETCH_END_OF_EPOCH:
            return MILLRACE_END_OF_EPOCH;
        case FETCH_END:
            return MILLRACE_END;
        case FETCH_FAILED:
            return report(&err, error);
        case FETCH_WAIT:
            break;
        }
        if (!session->fetch || !plan_is_seeking(fetch_plan(session->fetch)) ||
            !say_counting(reader, "to find where to start"))
            status = wait_for_tier(reader, &wait, error);
    }
    return status;
}

static enum millrace_status fetch_a_step(struct millrace_reader *reader,
                                         struct millrace_error *error)
{
    struct fetch_step *step = &reader->step;
    *step = (struct fetch_step){0};
    pthread_mutex_lock(&reader->lock);
    enum millrace_status status = await_step(reader, step, error);
    if (status == MILLRACE_OK) {
        reader->session->epoch = step->epoch;
        reader->session->step = step->step;
        reader->session->consumed = step->consumed;
        reader->session->records += step->count;
    }
    if (status != MILLRACE_NOT_YET)
        reader->paused_ms = 0;
    warn_of_breakages_and_unlock(reader);
    return status;
}

static enum millrace_status next_batch(struct millrace_reader *reader,
                                       const struct millrace_batch **batch,
                                       struct millrace_error *error)
{
    if (rpc_client_is_forked())
        return refuse_fork(error);
    if (reader->failure.status != STATUS_OK)
        return report(&reader->failure, error);
    bool again = reader->is_put_back;
    reader->can_put_back = reader->is_put_back = false;
    enum millrace_status status = again ? MILLRACE_OK : fetch_a_step(reader, error);
    if (status != MILLRACE_OK && status != MILLRACE_END_OF_EPOCH)
        return status;

    const struct fetch_step *step = &reader->step;
    if (status == MILLRACE_OK &&
        assembly_build(reader->assembly, step, batch, &reader->failure) != STATUS_OK)
        return report(&reader->failure, error);
    if (status == MILLRACE_OK && (*batch)->skipped > 0 && !again) {
        count_skipped(reader, (*batch)->skipped);
        warn_of_flaws(reader, step);
    }
    reader->can_put_back = status == MILLRACE_OK;
    reader->place_before_step = reader->place;
    reader->place =
        (struct place){true, step->epoch + (status == MILLRACE_END_OF_EPOCH), step->consumed};
    return status;
}

enum millrace_status millrace_next(struct millrace_reader *reader,
                                   const struct millrace_batch **batch,
                                   struct millrace_error *error)
{
    RETURN_TRAPPED(enum millrace_status, next_batch(reader, batch, error),
                   break_down(reader, fatal, error));
}

bool millrace_put_back(struct millrace_reader *reader)
{
    if (!reader->can_put_back)
        return false;
    reader->can_put_back = false;
    reader->is_put_back = true;
    reader->place = reader->place_before_step;
    return true;
}

void *millrace_take(struct millrace_reader *reader, size_t field)
{
    return field < reader->spec.program.field_count ? assembly_take(reader->assembly, field) : NULL;
}

void millrace_release(void *data)
{
    array_pool_put(data);
}

static bool has_sampled_enough(struct millrace_reader *reader)
{
    pthread_mutex_lock(&reader->lock);
    bool enough = sample_is_enough(
        reader->sample, reader->spec.options.brief_sample ? NULL : &reader->session->manifest);
    pthread_mutex_unlock(&reader->lock);
    return enough;
}

static enum millrace_status describe(struct millrace_reader *reader,
                                     struct millrace_schema **schema, struct millrace_error *error)
{
    if (!reader->sample) {
        struct error err;
        error_format(&err, STATUS_INVALID,
                     "millrace_describe needs a reader from millrace_open_sample");
        return report(&err, error);
    }
    enum millrace_status status = MILLRACE_OK;
    while (status == MILLRACE_OK && !has_sampled_enough(reader)) {
        const struct millrace_batch *batch = NULL;
        status = millrace_next(reader, &batch, error);
        if (status == MILLRACE_OK &&
            sample_add(reader->sample, batch, &reader->failure) != STATUS_OK)
            return report(&reader->failure, error);
    }
    if (status < 0)
        return status;
    *schema = sample_schema(reader->sample);
    return MILLRACE_OK;
}

enum millrace_status millrace_describe(struct millrace_reader *reader,
                                       struct millrace_schema **schema,
                                       struct millrace_error *error)
{
    RETURN_TRAPPED(enum millrace_status, describe(reader, schema, error),
                   break_down(reader, fatal, error));
}

static enum millrace_status count_records(struct millrace_reader *reader, uint64_t *records,
                                          struct millrace_error *error)
{
    if (rpc_client_is_forked())
        return refuse_fork(error);
    struct session *session = reader->session;
    struct wait wait;
    wait_begin(&wait);
    enum millrace_status status = take_interrupt(reader, error);
    pthread_mutex_lock(&reader->lock);
    while (status == MILLRACE_OK) {
        struct error err;
        enum fetch_outcome outcome =
            session->fetch ? fetch_count(session->fetch, clock_now_ms(), &err) : FETCH_WAIT;
        if (outcome == FETCH_END) {
            plan_total(fetch_plan(session->fetch), records);
            break;
        }
        if (outcome == FETCH_FAILED)
            status = report(&err, error);
        else if (!session->fetch || !say_counting(reader, "for an exact total"))
            status = wait_for_tier(reader, &wait, error);
    }
    warn_of_breakages_and_unlock(reader);
    return status;
}

enum millrace_status millrace_count(struct millrace_reader *reader, uint64_t *records,
                                    struct millrace_error *error)
{
    RETURN_TRAPPED(enum millrace_status, count_records(reader, records, error),
                   break_down(reader, fatal, error));
}

bool millrace_estimate(struct millrace_reader *reader, uint64_t *records)
{
    *records = 0;
    if (rpc_client_is_forked())
        return false;
    pthread_mutex_lock(&reader->lock);
    bool exact = reader->session->fetch && plan_total(fetch_plan(reader->session->fetch), records);
    pthread_mutex_unlock(&reader->lock);
    return exact;
}

static size_t find_position(struct millrace_reader *reader,
                            uint8_t position[MILLRACE_POSITION_BYTES_MAX])
{
    pthread_mutex_lock(&reader->lock);
    struct fetch *fetch = reader->session_is_broken ? reader->broken_fetch : reader->session->fetch;
    size_t size =
        plan_position(fetch_plan(fetch), reader->place.epoch, reader->place.consumed, position);
    pthread_mutex_unlock(&reader->lock);
    return size;
}

size_t millrace_position(struct millrace_reader *reader,
                         uint8_t position[MILLRACE_POSITION_BYTES_MAX])
{
    const struct bytes *given = &reader->spec.encoded_position;
    if (rpc_client_is_forked())
        return 0;
    reader->can_put_back = false; /* the walk that finds positions only goes forwards */
    if (!reader->place.started) {
        if (given->size)
            memcpy(position, given->data, given->size);
        return given->size;
    }
    RETURN_TRAPPED(size_t, find_position(reader, position), (break_down(reader, fatal, NULL), 0));
}

static enum millrace_status decode_place(const void *position, size_t size, uint64_t *epoch,
                                         uint64_t *consumed, struct millrace_error *error)
{
    struct error err;
    struct position decoded;
    if (position_decode((struct span){position, size}, &decoded, &err) != STATUS_OK)
        return report(&err, error);
    *epoch = decoded.state.epoch;
    *consumed = decoded.state.consumed;
    position_free(&decoded);
    return MILLRACE_OK;
}

enum millrace_status millrace_position_place(const void *position, size_t size, uint64_t *epoch,
                                             uint64_t *consumed, struct millrace_error *error)
{
    RETURN_TRAPPED(enum millrace_status, decode_place(position, size, epoch, consumed, error),
                   report(fatal, error));
}

void millrace_interrupt(struct millrace_reader *reader)
{
    reader->interrupted = true;
}
