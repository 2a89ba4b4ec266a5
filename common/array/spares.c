#include "common/array/spares.h"

#include <stdint.h>
#include <sys/mman.h>

#include "common/base/alloc.h"

enum {
    STEP_BYTES = 64,
#ifdef __SANITIZE_ADDRESS__ /* which must see every free */
    SIZES = 1,
#else
    SIZES = 64,
#endif
    KEPT_BYTES_MAX = 2 << 20,
    HUGE_PAGE_BYTES = 2 << 20,
};

struct spare {
    struct spare *next;
};

static _Thread_local struct {
    struct spare *of_steps[SIZES];
    size_t room_bytes;
} kept;

static size_t steps_in(size_t bytes)
{
    return bytes / STEP_BYTES + 1;
}

static void free_kept(void)
{
    for (size_t steps = 0; steps < SIZES; steps++) {
        while (kept.of_steps[steps]) {
            struct spare *spare = kept.of_steps[steps];
            kept.of_steps[steps] = spare->next;
            free(spare);
        }
    }
}

void spares_begin(void)
{
    kept.room_bytes = KEPT_BYTES_MAX;
}

void spares_end(void)
{
    free_kept();
    kept.room_bytes = 0;
}

/* A batch of images is new memory each time, and small pages would cost a fault for every 4 KB. */
static void *alloc_large(size_t bytes)
{
    uint8_t *memory = alloc_bytes(bytes);
    size_t before = -(uintptr_t)memory % HUGE_PAGE_BYTES;
    if (bytes >= before + 2 * (size_t)HUGE_PAGE_BYTES)
        (void)madvise(memory + before, (bytes - before) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES,
                      MADV_HUGEPAGE);
    return memory;
}

void *spares_take(size_t bytes)
{
    size_t steps = steps_in(bytes);
    if (steps >= SIZES)
        return alloc_large(bytes);
    struct spare *spare = kept.of_steps[steps];
    if (!spare)
        return alloc_bytes(steps * STEP_BYTES);
    kept.of_steps[steps] = spare->next;
    kept.room_bytes += steps * STEP_BYTES;
    return spare;
}

void spares_give(void *memory, size_t bytes)
{
    size_t steps = steps_in(bytes);
    if (steps >= SIZES || steps * STEP_BYTES > kept.room_bytes) {
        free(memory);
        return;
    }
    struct spare *spare = memory;
    spare->next = kept.of_steps[steps];
    kept.of_steps[steps] = spare;
    kept.room_bytes -= steps * STEP_BYTES;
}
