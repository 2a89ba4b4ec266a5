/* array_pool.h: the memory of one field's arrays. A caller may keep an array for as long as it
 * likes, and the pool reuses it afterwards, since fresh memory costs a page fault every 4 KiB.
 * One thread gets arrays. Any may put them back, even once the pool has been closed. It takes no
 * lock, so a forked child may too. */
#pragma once

#include <stddef.h>

struct array_pool;

struct array_pool *array_pool_create(void);
/* The pool goes with the last of its arrays. */
void array_pool_close(struct array_pool *pool);

/* Room for `bytes`, rounded up to four significant bits, on a 64-byte boundary, with any content.
 * Puts back `old`, which may be NULL. */
void *array_pool_renew(struct array_pool *pool, void *old, size_t bytes);
void array_pool_put(void *array);
