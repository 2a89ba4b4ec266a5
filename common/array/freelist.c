#include "common/array/freelist.h"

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

struct free_piece {
    struct free_piece *next;
};

static _Thread_local struct {
    struct free_piece *of_steps[SIZES];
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
            struct free_piece *piece = kept.of_steps[steps];
            kept.of_steps[steps] = piece->next;
            free(piece);
        }
    }
}

void freelist_begin(void)
{
    kept.room_bytes = KEPT_BYTES_MAX;
}

void freelist_end(void)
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

void *freelist_take(size_t bytes)
{
    size_t steps = steps_in(bytes);
    if (steps >= SIZES)
        return alloc_large(bytes);
    struct free_piece *piece = kept.of_steps[steps];
    if (!piece)
        return alloc_bytes(steps * STEP_BYTES);
    kept.of_steps[steps] = piece->next;
    kept.room_bytes += steps * STEP_BYTES;
    return piece;
}

void freelist_give(void *memory, size_t bytes)
{
    size_t steps = steps_in(bytes);
    if (steps >= SIZES || steps * STEP_BYTES > kept.room_bytes) {
        free(memory);
        return;
    }
    struct free_piece *piece = memory;
    piece->next = kept.of_steps[steps];
    kept.of_steps[steps] = piece;
    kept.room_bytes -= steps * STEP_BYTES;
}
