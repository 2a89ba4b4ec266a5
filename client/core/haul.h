/* haul.h: a planned run of steps while its records are fetched. They are asked for sorted by shard
 * and index, as files hold them, and read back in the order of the steps. Pure. */
#pragma once

#include "client/core/plan.h"
#include "common/array/column.h"
#include "common/base/list.h"
#include "common/format/flaws.h"

/* A reply's memory, which the last of its parcels frees. */
struct crate {
    void *memory;
    size_t holders;
};

/* The caller holds it. Takes over the memory. */
struct crate *crate_create(void *memory);
void crate_release(struct crate *crate);

/* The records of one request. Its columns own their offsets; their data lies in the crate. */
struct parcel {
    struct parcel *next;
    size_t rows; /* the flawed ones included, which have no row in the columns */
    struct column *columns;
    size_t column_count;
    struct flaws flaws;
    struct crate *crate;
};

void parcel_destroy(struct parcel *parcel);

struct row {
    const struct parcel *parcel;
    uint32_t index; /* in its columns, or in its flaws */
    bool is_flawed;
};

struct haul {
    struct list link;
    struct plan_run run;

    /* run.count of each. */
    uint32_t *sorted;  /* indexes into run.addresses, by shard and then record */
    uint64_t *records; /* beside `sorted` */
    struct row *rows;  /* beside run.addresses */

    size_t missing;
    struct parcel *parcels;
    struct error *failure; /* or NULL */
};

/* Takes over the run's addresses. */
struct haul *haul_create(const struct plan_run *run);
void haul_destroy(struct haul *haul);

uint32_t haul_shard(const struct haul *haul, size_t sorted_at);
/* Takes over a parcel that holds the sorted records from `sorted_at` on. */
void haul_deliver(struct haul *haul, size_t sorted_at, struct parcel *parcel);
