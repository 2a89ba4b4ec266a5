/* spares.h: small pieces of memory that a thread has freed, kept for it to use again. A pipeline
 * frees a batch's worth at a time, which is more than malloc keeps at hand. */
#pragma once

#include <stddef.h>

/* This thread keeps spares from the one call to the other. */
void spares_begin(void);
void spares_end(void);

/* As malloc and free, on any threads. Both need the same size. */
void *spares_take(size_t bytes);
void spares_give(void *memory, size_t bytes);
