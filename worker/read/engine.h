/* engine.h: answers reads from memory and files. It knows nothing of RPCs, or of any job's order.
 * Any number of threads may read at once; calls block. */
#pragma once

#include "common/base/bytes.h"
#include "common/net/caller.h"
#include "common/order/order.h"
#include "common/program/transform_set.h"
#include "worker/read/blocks.h"
#include "worker/read/copy_check.h"

enum {
    ENGINE_REPLY_BYTES = 4 << 20, /* a result ends with the block that takes it past this */
    ENGINE_PROBE_BYTES = 2 * PROTOCOL_DIGEST_ALIGNMENT,
};

/* As a FileRead and its ReadRequest in proto/millrace.proto, checked. */
struct read_request {
    struct pass pass;
    struct manifest_file file;
    struct program program;
    const uint64_t *records; /* ascending */
    size_t record_count;
    int64_t reader_started_ms;
    uint64_t count_to;
    uint64_t keep_from;
    uint32_t lanes, lane;

    struct transform_set transforms; /* the program's, borrowed */
    struct row_map *map;             /* likewise, or NULL */
    struct caller caller;            /* for the files that the map reads */
    uint64_t seed;
    uint32_t shard_index;
    bool no_augment;
};

struct read_result {
    size_t rows;            /* the first so many of the records asked for */
    struct column *columns; /* with rows, one for each field; they point into `data` */
    size_t column_count;
    struct bytes data;
    struct flaws flaws; /* those of the rows that are in no column */
    struct shard_length length;
    char *breakage; /* why the file ends early, or NULL */
    bool length_is_news, stalled;
    uint64_t failed_offset; /* in the file; all that is set on failure */
};

struct engine_counters {
    uint64_t records_served, inflated_bytes, sent_bytes, refused_reads;
    uint64_t busy_ns, scan_ns, element_wait_ns;
    struct block_usage usage;
};

struct engine_settings {
    const struct data_roots *roots;
    uint64_t cache_bytes, window_bytes, record_bytes_max;
    uint64_t held_bytes_max; /* of blocks, past which a read picks no more; 0 for no limit */
    int64_t slice_ms;        /* a read returns what it has after about this long */
    struct originals originals;
};

struct engine;

struct engine *engine_create(const struct engine_settings *settings);
void engine_destroy(struct engine *engine);

MUST_USE enum status engine_read(struct engine *engine, const struct read_request *request,
                                 struct read_result *result, struct error *err);
void read_result_free(struct read_result *result);

/* Whether a read could now get the job's bytes at that place in the file. */
MUST_USE enum status engine_probe(const struct engine *engine, const struct manifest_file *listed,
                                  uint64_t offset, struct error *err);
const struct originals *engine_originals(const struct engine *engine);

/* For those who open files themselves. */
const struct data_roots *engine_roots(const struct engine *engine);
uint64_t engine_record_bytes_max(const struct engine *engine);

/* For cursor.h: a scan that lacks only its file and format. This makes the request's job the
 * cache's name for it. */
struct scan engine_begin_scan(struct engine *engine, struct read_request *request);
void engine_count_inflated(struct engine *engine, uint64_t bytes);
/* Adds a pipeline's element to the counters. A call waited for `waited_ns` of its making. */
void engine_count_element(struct engine *engine, uint64_t records, uint64_t bytes, int64_t busy_ns,
                          int64_t waited_ns);

void engine_tick(struct engine *engine);
/* As blocks_fit. */
bool engine_fit(struct engine *engine, int64_t spare_bytes);
struct engine_counters engine_counters(struct engine *engine);
