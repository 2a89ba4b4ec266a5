/* product.h: a matrix product whose right operand is too large for the cache. That is copied a
 * panel at a time into memory where it lies in order, and each panel serves many rows. */
#pragma once

#include "trainer/backend/simd/kernels.h"

enum {
    PRODUCT_PANEL_DEPTH = 128,
    PRODUCT_PANEL_COLUMNS = 64,
    PRODUCT_PANEL_FLOATS = PRODUCT_PANEL_DEPTH * PRODUCT_PANEL_COLUMNS,
    PRODUCT_BLOCK_ROWS = 384, /* their share of A and C stays in the L2 cache */
};

struct product {
    struct gemm gemm;       /* with no gate and no winners */
    const size_t *b_row_at; /* if set, used instead of b_stride */
    bool b_transposed;      /* b_stride is then from one column to the next */
};

void product_run(const struct kernels *kernels, const struct product *product,
                 float panel[PRODUCT_PANEL_FLOATS]);
