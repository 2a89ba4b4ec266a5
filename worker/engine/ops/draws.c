#include "worker/engine/ops/draws.h"

#include "worker/engine/ops/attributes.h"

struct draw_seeds draw_seeds_of(const Tf__Node *node)
{
    return (struct draw_seeds){(uint64_t)attribute(node, "seed")->integer,
                               (uint64_t)attribute(node, "seed2")->integer};
}

static struct draw_stream *stream_of(struct draws *draws, const struct draw_seeds *op)
{
    for (size_t i = 0; i < draws->stream_count; i++)
        if (draws->streams[i].op == op)
            return &draws->streams[i];
    if (draws->stream_count == SEEDED_OPS_MAX)
        return NULL;
    draws->streams[draws->stream_count] = (struct draw_stream){.op = op};
    return &draws->streams[draws->stream_count++];
}

enum status draws_take(struct draws *draws, struct random *shared, const struct draw_seeds *op,
                       uint64_t blocks, struct philox *out, struct error *err)
{
    if (op->first == 0 && op->second == 0) {
        *out = (struct philox){.key = random_next(draws->in_step ? shared : &draws->own)};
        return STATUS_OK;
    }
    struct draw_stream *stream = stream_of(draws, op);
    if (!stream)
        return error_set(err, STATUS_LIMIT, "a pipeline has at most %d random ops with seeds",
                         SEEDED_OPS_MAX);
    uint64_t worker = draws->in_step ? 0 : draws->worker;
    uint64_t salt = draws->epoch || worker ? random_derive(draws->epoch, worker) : 0;
    *out = (struct philox){.key = op->first, .counter = {stream->blocks, op->second ^ salt}};
    stream->blocks += blocks;
    return STATUS_OK;
}

void draws_mark(struct draws *draws)
{
    for (size_t i = 0; i < draws->stream_count; i++)
        draws->streams[i].marked = draws->streams[i].blocks;
}

void draws_rewind(struct draws *draws)
{
    for (size_t i = 0; i < draws->stream_count; i++)
        draws->streams[i].blocks = draws->streams[i].marked;
}

struct philox draws_stateless(uint64_t first, uint64_t second)
{
    /* TensorFlow scrambles the seeds with this key. */
    struct philox scrambler = {.key = 0x02461e293ec8f720, .counter = {first, second}};
    uint64_t key = philox_next_wide(&scrambler);
    return (struct philox){.key = key, .counter = {0, philox_next_wide(&scrambler)}};
}
