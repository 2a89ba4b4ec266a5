/* runner.h: the workers' part of a transform. It links the codecs. One thread at a time. */
#pragma once

#include "common/base/bytes.h"
#include "common/program/transform.h"

/* What a record's random steps are drawn from. Runs are repeatable from release to release, so
 * nothing about the draws can ever change. */
struct draw_key {
    uint64_t seed, epoch, shard, record;
    uint64_t field;  /* see transform_field_key */
    bool no_augment; /* draws nothing */
};

/* Memory between steps, kept from one record to the next. Zeroed, it is ready. */
struct runner {
    struct bytes canvases[2];
};

void runner_free(struct runner *runner);

/* Goes by name, so that adding a field changes no other's draws. `repeats` counts the fields before
 * this one that transform the same feature. */
uint64_t transform_field_key(const struct transform *transform, const char *feature,
                             uint32_t repeats);

/* `value` is a string, or numbers of `dtype`, which may be narrower than the input's. Writes the
 * row to be sent, aligned for its dtype. The message gives the step and the cause, not the place.
 * STATUS_INVALID means that the image is sound, and the transform must say more. */
MUST_USE enum status runner_run(struct runner *runner, const struct transform *transform,
                                struct span value, enum dtype dtype, const struct draw_key *key,
                                void *row, struct error *err);
