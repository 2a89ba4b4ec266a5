/* freelist.h: small pieces of memory that a thread has freed, kept for it to use again. A pipeline
 * frees a batch's worth at a time, which is more than malloc keeps at hand. */
#pragma once

#include <stddef.h>

/* This thread keeps a freelist from the one call to the other. */
void freelist_begin(void);
void freelist_end(void);

/* As malloc and free, on any threads. Both need the same size. */
void *freelist_take(size_t bytes);
void freelist_give(void *memory, size_t bytes);
