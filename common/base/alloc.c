#include "common/base/alloc.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum {
    CACHE_LINE_BYTES = 64
};

static _Noreturn void out_of_memory(size_t count, size_t size)
{
    error_fatal("out of memory: cannot allocate %zu x %zu bytes", count, size);
}

/* Never 0, so that success is never a null pointer. */
static size_t total_bytes(size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total) || total > PTRDIFF_MAX)
        out_of_memory(count, size);
    return total ? total : 1;
}

void *alloc_bytes(size_t size)
{
    return alloc_resize(NULL, 1, size);
}

void *alloc_zeroed(size_t count, size_t size)
{
    void *memory = calloc(1, total_bytes(count, size));
    if (!memory)
        out_of_memory(count, size);
    return memory;
}

void *alloc_aligned(size_t count, size_t size)
{
    void *memory;
    size_t total = total_bytes(count, size);
    if (posix_memalign(&memory, CACHE_LINE_BYTES, total) != 0)
        out_of_memory(count, size);
    return memset(memory, 0, total);
}

void *alloc_copy(const void *data, size_t size)
{
    void *copy = alloc_bytes(size);
    return size ? memcpy(copy, data, size) : copy;
}

char *alloc_string(const char *text)
{
    return alloc_copy(text, strlen(text) + 1);
}

char *alloc_format(const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    if (length < 0)
        out_of_memory(1, strlen(format));
    return text;
}

void *alloc_resize(void *items, size_t count, size_t size)
{
    void *memory = realloc(items, total_bytes(count, size));
    if (!memory)
        out_of_memory(count, size);
    return memory;
}

void *alloc_grow(void *items, size_t *capacity, size_t needed, size_t size)
{
    if (items && needed <= *capacity)
        return items;
    size_t doubled = *capacity < 4 ? 8 : 2 * *capacity;
    *capacity = needed > doubled ? needed : doubled;
    return alloc_resize(items, *capacity, size);
}
