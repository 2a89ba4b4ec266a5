/* output.h: one field's array, built anew from the rows of each step. One thread. */
#pragma once

#include "client/batch/array_pool.h"
#include "client/core/fetch.h"
#include "client/job/field_spec.h"
#include "common/array/convert.h"

/* Kept from one step to the next. */
struct offsets {
    uint64_t *items;
    size_t capacity;
};

struct output {
    const struct field_spec *spec;
    struct field field;
    size_t column;
    struct converter converter;
    struct array_pool *pool;
    uint8_t *data;                       /* from the pool; NULL once taken */
    struct offsets strings, rows, steps; /* `rows` serves for lengths too */
    struct millrace_array array;
};

/* Borrows `spec`. */
struct output output_make(const struct field_spec *spec, size_t column);
void output_free(struct output *output);

/* Sets `array`. The step must have no bad records. */
MUST_USE enum status output_build(struct output *output, const struct fetch_step *step,
                                  struct error *err);
