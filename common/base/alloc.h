/* alloc.h: allocation that calls error_fatal when memory runs out. Release with free().
 * A size that comes from a file or a peer is checked against its limit before it gets here. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#include "common/base/error.h"

#define ALLOCATES __attribute__((malloc, returns_nonnull, warn_unused_result))

ALLOCATES void *alloc_bytes(size_t size);
ALLOCATES void *alloc_zeroed(size_t count, size_t size);
/* Zeroed, and starting on a cache line. */
ALLOCATES void *alloc_aligned(size_t count, size_t size);
ALLOCATES void *alloc_copy(const void *data, size_t size);
ALLOCATES char *alloc_string(const char *text);
ALLOCATES char *alloc_format(const char *format, ...) PRINTF_LIKE(1, 2);

MUST_USE void *alloc_resize(void *items, size_t count, size_t size);
/* Returns `items` with room for `needed` of them, doubling *capacity as it goes. */
MUST_USE void *alloc_grow(void *items, size_t *capacity, size_t needed, size_t size);

#define ALLOC(type) ((type *)alloc_zeroed(1, sizeof(type)))
#define ALLOC_ARRAY(type, count) ((type *)alloc_zeroed((count), sizeof(type)))
