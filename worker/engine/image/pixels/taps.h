/* taps.h: along one axis of a resize, the source pixels that make each pixel of the result. */
#pragma once

#include "worker/engine/image/resize.h"

struct tap_run {
    uint32_t first, count;
};

struct taps {
    uint32_t length;      /* of the result */
    struct tap_run *runs; /* for each of its pixels; all lie inside the source */
    uint32_t most;        /* the length of the longest run */
    uint32_t first, end;  /* of all the runs together */
    size_t stride;
    float *weights; /* [length][stride]; each pixel's add up to 1, and are 0 after its run */
};

struct taps taps_of_rows(const struct image *from, const struct image *to,
                         const struct resize_options *options);
struct taps taps_of_columns(const struct image *from, const struct image *to,
                            const struct resize_options *options);
void taps_free(struct taps *taps);

static inline float *taps_weights(const struct taps *taps, size_t index)
{
    return taps->weights + index * taps->stride;
}
