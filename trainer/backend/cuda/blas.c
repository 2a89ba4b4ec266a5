#include "trainer/backend/cuda/blas.h"

#include <cublas_v2.h>

#include "common/base/alloc.h"

enum {
    WORKSPACE_BYTES = 32 << 20 /* what NVIDIA recommends for Hopper, and more than others need */
};

/* With a handle and a workspace for each lane, cuBLAS allocates nothing inside a graph, and gives
 * the same bits however the lanes interleave. */
struct blas {
    struct gpu *gpu;
    cublasHandle_t handles[LIBRARY_LANES];
};

static void check(struct gpu *gpu, cublasStatus_t result, const char *call)
{
    if (result != CUBLAS_STATUS_SUCCESS)
        gpu_fail(gpu, result == CUBLAS_STATUS_ALLOC_FAILED ? STATUS_LIMIT : STATUS_IO, call,
                 cublasGetStatusString(result));
}

#define CUBLAS(gpu, call) GPU_CALL(gpu, check, call)

struct blas *blas_create(struct gpu *gpu)
{
    struct blas *blas = ALLOC(struct blas);
    blas->gpu = gpu;
    cublasMath_t math = gpu->options.tf32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH;
    for (int lane = 0; lane < LIBRARY_LANES; lane++) {
        void *workspace = gpu_alloc(gpu, WORKSPACE_BYTES);
        CUBLAS(gpu, cublasCreate(&blas->handles[lane]));
        /* In this order: setting the stream forgets the workspace. */
        CUBLAS(gpu, cublasSetStream(blas->handles[lane], gpu->streams[lane]));
        CUBLAS(gpu, cublasSetWorkspace(blas->handles[lane], workspace, WORKSPACE_BYTES));
        CUBLAS(gpu, cublasSetMathMode(blas->handles[lane], math));
    }
    return blas;
}

void blas_destroy(struct blas *blas)
{
    for (int lane = 0; blas && lane < LIBRARY_LANES; lane++)
        GPU_RELEASE(blas->gpu, check, cublasDestroy, blas->handles[lane]);
    free(blas);
}

/* cuBLAS is column-major, so it sees each matrix transposed, and is asked for c' = b' a'. */
void blas_multiply(struct blas *blas, enum lane lane, const struct product *product)
{
    static const float one = 1, zero = 0;
    int rows = (int)product->rows, columns = (int)product->columns, depth = (int)product->depth;
    cublasOperation_t a_op = product->a_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    cublasOperation_t b_op = product->b_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    int a_stride = product->a_transposed ? rows : depth;
    int b_stride = product->b_transposed ? depth : columns;
    CUBLAS(blas->gpu, cublasSgemm(blas->handles[lane], b_op, a_op, columns, rows, depth, &one,
                                  product->b, b_stride, product->a, a_stride,
                                  product->adds ? &one : &zero, product->c, columns));
}
