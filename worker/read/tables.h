/* tables.h: the tables that have been opened, kept between reads under a budget, so that
 * the layout of each is read once, and a large chunk is inflated once. Thread-safe. */
#pragma once

#include "common/format/table.h"
#include "worker/read/shard_id.h"

struct tables;

struct tables *tables_create(uint64_t bytes_max);
void tables_destroy(struct tables *tables);

/* Hands the shard's table over, or returns NULL. Whoever has the shard's claim may call these. */
struct table *tables_take(struct tables *tables, struct shard_id shard);
/* Takes it over, and closes the least recently used others that are past the budget. */
void tables_put(struct tables *tables, struct shard_id shard, struct table *table);
