#include "trainer/backend/cpu/product.h"

#include <string.h>

#include "common/base/minmax.h"

/* A block's first row, column and step. */
struct corner {
    size_t row, column, step;
};

static struct gemm cut_block(const struct gemm *whole, struct corner at)
{
    struct gemm block = *whole;
    block.rows = min_u64(whole->rows - at.row, PRODUCT_BLOCK_ROWS);
    block.columns = min_u64(whole->columns - at.column, PRODUCT_PANEL_COLUMNS);
    block.depth = min_u64(whole->depth - at.step, PRODUCT_PANEL_DEPTH);
    block.row_at += at.row;
    block.step_at += at.step;
    block.c += at.column;
    if (block.c_row_at)
        block.c_row_at += at.row;
    else
        block.c += at.row * block.c_stride;
    bool finishing = at.step + block.depth == whole->depth;
    block.accumulate |= at.step > 0;
    block.bias = finishing && whole->bias ? whole->bias + at.column : NULL;
    block.relu &= finishing;
    return block;
}

static void pack_panel(const struct kernels *kernels, const struct product *product,
                       struct corner at, struct gemm *block, float *panel)
{
    const struct gemm *whole = &product->gemm;
    block->b = panel;
    block->b_stride = PRODUCT_PANEL_COLUMNS;
    if (product->b_transposed) {
        kernels->transpose(block->columns, block->depth,
                           whole->b + at.column * whole->b_stride + at.step, whole->b_stride, panel,
                           PRODUCT_PANEL_COLUMNS);
        return;
    }
    for (size_t step = at.step; step < at.step + block->depth; step++) {
        size_t row = product->b_row_at ? product->b_row_at[step] : step * whole->b_stride;
        memcpy(panel, whole->b + row + at.column, block->columns * sizeof(float));
        panel += PRODUCT_PANEL_COLUMNS;
    }
}

void product_run(const struct kernels *kernels, const struct product *product,
                 float panel[PRODUCT_PANEL_FLOATS])
{
    const struct gemm *whole = &product->gemm;
    struct corner at;
    for (at.row = 0; at.row < whole->rows; at.row += PRODUCT_BLOCK_ROWS) {
        for (at.step = 0; at.step < whole->depth; at.step += PRODUCT_PANEL_DEPTH) {
            for (at.column = 0; at.column < whole->columns; at.column += PRODUCT_PANEL_COLUMNS) {
                struct gemm block = cut_block(whole, at);
                pack_panel(kernels, product, at, &block, panel);
                kernels->gemm(&block);
            }
        }
    }
}
