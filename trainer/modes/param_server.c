#include "trainer/modes/param_server.h"

#include <string.h>

#include "common/base/alloc.h"
#include "trainer/modes/note.h"
#include "trainer/modes/worker.h"

/* Every rank has initialized or restored the same weights. */
static enum status begin(struct param_server *server, struct error *err)
{
    const struct rank_context *context = server->context;
    server->weights = ALLOC_ARRAY(float, context->settings->model.buffer_floats);
    server->workers = ALLOC_ARRAY(struct metrics, context->ranks->size - 1);
    return ranks_agree(context->ranks,
                       backend_read(context->backend, BUFFER_PARAMETERS, server->weights, err),
                       err);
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

static enum status spread_weights(const struct param_server *server, struct error *err)
{
    const struct rank_context *context = server->context;
    size_t size = context->settings->model.buffer_floats * sizeof(float);
    bool keeps_own =
        context->settings->mode.mode == MODE_ELASTIC && context->ranks->rank != MASTER_RANK;
    float *masters = keeps_own ? alloc_bytes(size) : server->weights;
    ranks_broadcast(context->ranks, &(struct bytes){(uint8_t *)masters, size, size});
    enum status st = backend_write(context->backend, BUFFER_PARAMETERS, masters, err);
    if (keeps_own)
        free(masters);
    return ranks_agree(context->ranks, st, err);
}

enum status param_server_train(struct param_server *server, struct feed *feed,
                               struct master_report *report, struct run_state *state,
                               struct error *err)
{
    const struct rank_context *context = server->context;
    if (!server->weights && begin(server, err) != STATUS_OK)
        return error_status(err);
    report->workers = server->workers;
    enum status st = context->ranks->rank == MASTER_RANK
                         ? master_serve(context, server->weights, report, err)
                         : worker_train(context, feed, server->weights, err);
    if (st == STATUS_OK && context->ranks->rank == MASTER_RANK &&
        report->tally.metrics.examples == 0)
        st = feed_refuse_empty_pass(err);
    if (ranks_agree(context->ranks, st, err) != STATUS_OK)
        return error_wrap(err, "%s", report->title);
    state->steps = report->steps;
    send_position(context->ranks, feed, state);
    return spread_weights(server, err);
}

void param_server_free(struct param_server *server)
{
    free(server->weights);
    free(server->workers);
}
