/* column_sum.h: adds up a matrix's rows on the GPU, always in the same order. */
#pragma once

#include "trainer/backend/cuda/bodies/fold.h"
#include "trainer/backend/cuda/gpu.h"

struct column_sum {
    struct fold_args folds[2];
    size_t fold_count;
};

/* How many of the rows an element of the first fold takes. If that is all, there is no second. */
size_t column_sum_run_length(size_t rows);

/* Of x[rows, columns] into y[columns]. What it allocates lasts until gpu_close. */
struct column_sum column_sum_plan(struct gpu *gpu, const float *x, size_t rows, size_t columns,
                                  float *y);
void column_sum_run(struct gpu *gpu, const struct column_sum *sum, enum lane lane);
