#include "worker/engine/strided.h"

#include <string.h>

#include "common/base/minmax.h"
#include "worker/engine/image/pixels/kernels.h"

enum {
    REPEATS_FEW = 32,
    REPEATED_BYTES_MAX = 4096, /* copied at once, from what is still in the nearest cache */
};

static void repeat(uint8_t *to, const uint8_t *item, int64_t count, int64_t size)
{
    memcpy(to, item, (size_t)size);
    for (int64_t done = size, run = size; done < count * size; done += run) {
        run = min_i64(done <= REPEATED_BYTES_MAX ? done : run, count * size - done);
        memcpy(to + done, to, (size_t)run);
    }
}

#define COPY_EACH(bytes)                                                                           \
    for (int64_t i = 0; i < count; i++)                                                            \
        memcpy(to + i * to_step, from + i * from_step, (bytes));                                   \
    break

/* The odd sizes are those of RGB pixels. */
void strided_copy(uint8_t *to, int64_t to_step, const uint8_t *from, int64_t from_step,
                  int64_t count, int64_t size)
{
    if (from_step == 0 && to_step == size && count > REPEATS_FEW) {
        repeat(to, from, count, size);
        return;
    }
    if (size == 3 && to_step == 3 && from_step == -3) {
        pixel_kernels_pick()->reverse_triples(to, from - 3 * (count - 1), (size_t)count);
        return;
    }
    switch (size) {
    case 1:
        COPY_EACH(1);
    case 2:
        COPY_EACH(2);
    case 3:
        COPY_EACH(3);
    case 4:
        COPY_EACH(4);
    case 8:
        COPY_EACH(8);
    case 12:
        COPY_EACH(12);
    default:
        COPY_EACH(size);
    }
}
