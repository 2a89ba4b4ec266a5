#include "trainer/backend/cuda/column_sum.h"

#include <math.h>

#include "trainer/backend/cuda/kernels.h"

enum {
    ONE_FOLD_ROWS_MAX = 64 /* a thread adds up this many sooner than a second kernel starts */
};

static struct fold_args fold(const float *x, size_t rows, size_t columns, size_t run, float *y)
{
    size_t elements = (rows + run - 1) / run * columns;
    return (struct fold_args){
        (uint32_t)elements, (uint32_t)rows, (uint32_t)columns, (uint32_t)run, x, y};
}

size_t column_sum_run_length(size_t rows)
{
    return rows <= ONE_FOLD_ROWS_MAX ? rows : (size_t)sqrt((double)rows);
}

struct column_sum column_sum_plan(struct gpu *gpu, const float *x, size_t rows, size_t columns,
                                  float *y)
{
    size_t run = column_sum_run_length(rows), runs = (rows + run - 1) / run;
    if (runs == 1)
        return (struct column_sum){{fold(x, rows, columns, rows, y)}, 1};
    float *partial = gpu_alloc(gpu, runs * columns * sizeof(float));
    return (struct column_sum){
        {fold(x, rows, columns, run, partial), fold(partial, runs, columns, runs, y)}, 2};
}

void column_sum_run(struct gpu *gpu, const struct column_sum *sum, enum lane lane)
{
    for (size_t i = 0; i < sum->fold_count; i++)
        CUDA(gpu, launch_fold(&sum->folds[i], gpu->streams[lane]));
}
