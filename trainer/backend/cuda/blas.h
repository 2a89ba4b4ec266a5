/* blas.h: products of row-major matrices, by cuBLAS. Failures go to the gpu. */
#pragma once

#include "trainer/backend/cuda/gpu.h"

struct blas;

/* c[rows, columns] = a[rows, depth] b[depth, columns]. A transposed factor is stored the other way
 * round. */
struct product {
    size_t rows, columns, depth;
    bool a_transposed, b_transposed;
    bool adds; /* to what c holds */
    const float *a, *b;
    float *c;
};

struct blas *blas_create(struct gpu *gpu);
void blas_destroy(struct blas *blas);

void blas_multiply(struct blas *blas, enum lane lane, const struct product *product);
