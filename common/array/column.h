/* column.h: one field's values for a run of records, a row each. */
#pragma once

#include <stdint.h>
#include <stdlib.h>

#include "common/array/dtype.h"
#include "common/base/bytes.h"

/* Rows have one size, or else `offsets` has rows + 1 byte offsets into `data`. */
struct column {
    enum dtype dtype;
    size_t rows;
    size_t row_bytes;
    uint64_t *offsets;
    uint8_t *data;
};

static inline struct span column_row(const struct column *column, size_t row)
{
    if (!column->offsets)
        return (struct span){column->data + row * column->row_bytes, column->row_bytes};
    return (struct span){column->data + column->offsets[row],
                         column->offsets[row + 1] - column->offsets[row]};
}

static inline size_t column_data_bytes(const struct column *column)
{
    return column->offsets ? column->offsets[column->rows] : column->rows * column->row_bytes;
}

/* For a column that owns its memory. */
static inline void column_free(struct column *column)
{
    free(column->offsets);
    free(column->data);
    *column = (struct column){0};
}
