/* fold.h: one level of a sum over rows; see ../column_sum.h. */
#pragma once

#include "trainer/backend/cuda/bodies/basics.h"

/* Adds up each run of `run` rows of x[rows, columns] into one row of y. */
struct fold_args {
    uint32_t elements, rows, columns, run;
    const float *x;
    float *y;
};

PORTABLE void fold_element(const struct fold_args *args, uint32_t i)
{
    uint32_t first = i / args->columns * args->run, column = i % args->columns;
    uint32_t end = first + args->run < args->rows ? first + args->run : args->rows;
    float sum = 0;
    OVERLAP_LOADS
    for (uint32_t row = first; row < end; row++)
        sum += args->x[row * args->columns + column];
    args->y[i] = sum;
}
