#include "client/batch/array_pool.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/base/alloc.h"

/* Enough for a loop that holds one batch while it gets the next, behind a short queue. */
enum {
    SPARES = 4
};

struct buffer {
    struct array_pool *pool;
    size_t capacity;
    alignas(64) uint8_t data[];
};

struct array_pool {
    atomic_size_t holders; /* the owner, and each array that is out */
    atomic_bool closed;
    _Atomic(struct buffer *) spares[SPARES];
};

static struct buffer *buffer_of(void *array)
{
    return (struct buffer *)((uint8_t *)array - offsetof(struct buffer, data));
}

/* Whoever keeps a small array should not be keeping a large buffer. */
static bool suits(const struct buffer *buffer, size_t bytes)
{
    return bytes <= buffer->capacity && buffer->capacity / 2 <= bytes + sizeof *buffer;
}

static void free_spares(struct array_pool *pool)
{
    for (size_t i = 0; i < SPARES; i++)
        free(atomic_exchange(&pool->spares[i], NULL));
}

static void let_go(struct array_pool *pool)
{
    if (atomic_fetch_sub(&pool->holders, 1) > 1)
        return;
    free_spares(pool);
    free(pool);
}

struct array_pool *array_pool_create(void)
{
    struct array_pool *pool = ALLOC(struct array_pool);
    pool->holders = 1;
    return pool;
}

void array_pool_close(struct array_pool *pool)
{
    if (!pool)
        return;
    pool->closed = true;
    free_spares(pool);
    let_go(pool);
}

static struct buffer *take_spare(struct array_pool *pool, size_t bytes)
{
    for (size_t i = 0; i < SPARES; i++) {
        struct buffer *spare = atomic_exchange(&pool->spares[i], NULL);
        if (spare && suits(spare, bytes))
            return spare;
        free(spare);
    }
    return NULL;
}

static size_t size_class(size_t bytes)
{
    size_t unit = 1;
    while (bytes / unit >= 16)
        unit *= 2;
    return (bytes + unit - 1) / unit * unit;
}

void *array_pool_renew(struct array_pool *pool, void *old, size_t bytes)
{
    if (old && suits(buffer_of(old), bytes))
        return old;
    array_pool_put(old);
    struct buffer *buffer = take_spare(pool, bytes);
    if (!buffer) {
        size_t capacity = size_class(bytes + bytes / 16); /* for arrays whose size varies */
        buffer = alloc_aligned(1, sizeof *buffer + capacity);
        buffer->pool = pool;
        buffer->capacity = capacity;
    }
    pool->holders++;
    return buffer->data;
}

void array_pool_put(void *array)
{
    if (!array)
        return;
    struct buffer *buffer = buffer_of(array);
    struct array_pool *pool = buffer->pool;
    for (size_t i = 0; i < SPARES && buffer && !pool->closed; i++)
        buffer = atomic_exchange(&pool->spares[i], buffer);
    free(buffer);
    let_go(pool);
}
