/* draws.h: where a pipeline's random ops get their numbers.
 *
 * An op with no seed draws afresh. One with a seed goes through a stream of its own, so two with
 * the same seed stay in step, as those that flip an image and its mask must. Both kinds differ by
 * epoch and by worker; the first worker's seeded draws in the first epoch are TensorFlow's. */
#pragma once

#include "proto/tf_graph.pb-c.h"

#include "common/base/error.h"
#include "common/base/philox.h"
#include "common/base/random.h"

enum {
    SEEDED_OPS_MAX = 1024
};

/* In an op's settings. Its address stands for the op. */
struct draw_seeds {
    uint64_t first, second;
};

struct draw_stream {
    const struct draw_seeds *op;
    uint64_t blocks, marked;
};

/* Set the first group, and zero the rest. */
struct draws {
    struct random own; /* differs between workers */
    uint64_t epoch, worker;

    /* Stages now running that keep a part of what every worker makes. All must then draw alike. */
    int in_step;
    size_t stream_count;
    struct draw_stream streams[SEEDED_OPS_MAX];
};

struct draw_seeds draw_seeds_of(const Tf__Node *node);

/* A generator for one run of an op, which may use so many blocks. `shared` is alike on workers. */
MUST_USE enum status draws_take(struct draws *draws, struct random *shared,
                                const struct draw_seeds *op, uint64_t blocks, struct philox *out,
                                struct error *err);

/* Work that is given up halfway and done again must not leave some streams ahead of others. */
void draws_mark(struct draws *draws);
void draws_rewind(struct draws *draws);

/* The generator of a stateless op's two seeds. */
struct philox draws_stateless(uint64_t first, uint64_t second);
