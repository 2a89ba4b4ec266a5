#include "trainer/modes/worker.h"

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "trainer/modes/note.h"
#include "trainer/modes/rules.h"
#include "trainer/ranks/p2p.h"

#define QUIET_SECONDS_MAX 0.2

struct worker {
    const struct rank_context *context;
    struct feed *feed;
    float *weights; /* as of the last exchange */
    float *spare;
    struct note note;
    uint64_t unsent_steps;
    double spoke_s;
    bool told_to_stop;
};

/* Sends a note, and takes the answer. */
static enum status ask(struct worker *worker, enum note_kind kind, struct error *err)
{
    struct note *note = &worker->note;
    if (backend_read_metrics(worker->context->backend, &note->tally.metrics, err) != STATUS_OK)
        return error_status(err);
    note->kind = kind;
    note->total_is_exact = feed_estimate(worker->feed, &note->total);

    double began_s = clock_now_seconds();
    bool go_on;
    p2p_send_note(MASTER_RANK, note, sizeof *note);
    p2p_receive_note(MASTER_RANK, &go_on, sizeof go_on);
    worker->told_to_stop = !go_on;
    worker->spoke_s = clock_now_seconds();
    note->tally.all_reduce_s += worker->spoke_s - began_s;
    return STATUS_OK;
}

static void swap(struct worker *worker, const float *mine, float *masters)
{
    size_t count = worker->context->settings->model.buffer_floats;
    double began_s = clock_now_seconds();
    p2p_send_floats(MASTER_RANK, mine, count);
    p2p_receive_floats(MASTER_RANK, masters, count);
    worker->note.tally.all_reduce_s += clock_now_seconds() - began_s;
}

static enum status exchange(struct worker *worker, struct error *err)
{
    const struct rank_context *context = worker->context;
    const struct mode_settings *mode = &context->settings->mode;
    const struct model *model = &context->settings->model;
    bool elastic = mode->mode == MODE_ELASTIC;
    float *mine = elastic ? worker->weights : worker->spare;
    float *masters = elastic ? worker->spare : worker->weights;

    /* All that takes time or can fail comes first: once asked, the master waits for this rank. */
    if (backend_read(context->backend, BUFFER_PARAMETERS, mine, err) != STATUS_OK)
        return error_status(err);
    if (!elastic)
        downpour_update(model, worker->weights, mine);
    if (ask(worker, NOTE_UPDATE, err) != STATUS_OK)
        return error_status(err);
    if (worker->told_to_stop)
        return STATUS_OK;

    swap(worker, mine, masters);
    if (elastic)
        elastic_pull(model, elastic_share(mode->elastic_force, context->ranks->size - 1), masters,
                     1, mine);
    worker->unsent_steps = 0;
    return backend_write(context->backend, BUFFER_PARAMETERS, worker->weights, err);
}

static enum status step(struct worker *worker, struct batch batch, struct error *err)
{
    /* The short last step of an epoch may have nothing for this rank. */
    if (batch.count == 0)
        return STATUS_OK;
    batch.global_count = batch.count;
    if (backend_run(worker->context->backend, PASS_TRAIN, &batch, err) != STATUS_OK)
        return error_status(err);
    worker->note.steps++;
    if (++worker->unsent_steps == (uint64_t)worker->context->settings->mode.sync_every)
        return exchange(worker, err);
    bool overdue = clock_now_seconds() - worker->spoke_s > QUIET_SECONDS_MAX;
    return overdue ? ask(worker, NOTE_PROGRESS, err) : STATUS_OK;
}

static enum status train(struct worker *worker, struct error *err)
{
    struct backend *backend = worker->context->backend;
    if (backend_write(backend, BUFFER_PARAMETERS, worker->weights, err) != STATUS_OK ||
        backend_write_metrics(backend, &(struct metrics){0}, err) != STATUS_OK)
        return error_status(err);
    while (!worker->told_to_stop) {
        const struct batch *batch;
        double began_s = clock_now_seconds();
        if (feed_next(worker->feed, &batch, err) != STATUS_OK)
            return error_status(err);
        worker->note.tally.data_s += clock_now_seconds() - began_s;
        if (!batch)
            return worker->unsent_steps ? exchange(worker, err) : STATUS_OK;
        if (step(worker, *batch, err) != STATUS_OK)
            return error_status(err);
    }
    return STATUS_OK;
}

enum status worker_train(const struct rank_context *context, struct feed *feed, float *weights,
                         struct error *err)
{
    struct worker worker = {.context = context,
                            .feed = feed,
                            .spare = ALLOC_ARRAY(float, context->settings->model.buffer_floats),
                            .spoke_s = clock_now_seconds()};
    worker.weights = weights;
    enum status st = train(&worker, err);
    worker.note.kind = st == STATUS_OK ? NOTE_FINISHED : NOTE_FAILED;
    p2p_send_note(MASTER_RANK, &worker.note, sizeof worker.note);
    free(worker.spare);
    return st;
}
