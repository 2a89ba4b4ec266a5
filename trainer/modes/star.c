#include "trainer/modes/star.h"

#include <string.h>

#include "common/base/alloc.h"
#include "trainer/modes/note.h"
#include "trainer/modes/worker.h"

/* Every rank has initialized or restored the same weights. */
static enum status begin(struct star *star, struct error *err)
{
    const struct rig *rig = star->rig;
    star->weights = ALLOC_ARRAY(float, rig->settings->model.buffer_floats);
    star->workers = ALLOC_ARRAY(struct metrics, rig->ranks->size - 1);
    return ranks_agree(rig->ranks,
                       backend_read(rig->backend, BUFFER_PARAMETERS, star->weights, err), err);
}

/* A position is the same on every worker. */
static void send_position(const struct ranks *ranks, struct feed *feed, struct run_state *state)
{
    size_t size = ranks->rank == FIRST_WORKER_RANK ? feed_position(feed, state->position) : 0;
    struct bytes position = {0};
    ranks_gather(ranks, (struct span){state->position, size}, &position);
    if (ranks->rank == MASTER_RANK) {
        ASSERT(position.size <= sizeof state->position);
        memcpy(state->position, position.data, position.size);
        state->position_size = position.size;
    }
    bytes_free(&position);
}

static enum status spread_weights(const struct star *star, struct error *err)
{
    const struct rig *rig = star->rig;
    size_t size = rig->settings->model.buffer_floats * sizeof(float);
    bool keeps_own = rig->settings->mode.mode == MODE_ELASTIC && rig->ranks->rank != MASTER_RANK;
    float *masters = keeps_own ? alloc_bytes(size) : star->weights;
    ranks_broadcast(rig->ranks, &(struct bytes){(uint8_t *)masters, size, size});
    enum status st = backend_write(rig->backend, BUFFER_PARAMETERS, masters, err);
    if (keeps_own)
        free(masters);
    return ranks_agree(rig->ranks, st, err);
}

enum status star_train(struct star *star, struct feed *feed, struct master_report *report,
                       struct run_state *state, struct error *err)
{
    const struct rig *rig = star->rig;
    if (!star->weights && begin(star, err) != STATUS_OK)
        return error_status(err);
    report->workers = star->workers;
    enum status st = rig->ranks->rank == MASTER_RANK ? master_serve(rig, star->weights, report, err)
                                                     : worker_train(rig, feed, star->weights, err);
    if (st == STATUS_OK && rig->ranks->rank == MASTER_RANK && report->tally.metrics.examples == 0)
        st = feed_refuse_empty_pass(err);
    if (ranks_agree(rig->ranks, st, err) != STATUS_OK)
        return error_wrap(err, "%s", report->title);
    state->steps = report->steps;
    send_position(rig->ranks, feed, state);
    return spread_weights(star, err);
}

void star_free(struct star *star)
{
    free(star->weights);
    free(star->workers);
}
