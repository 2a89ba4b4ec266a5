/* kernel_table.h: a `struct kernels` over the vector_*.h that was included before it. */
#pragma once

#include "trainer/backend/simd/array_kernel.h"
#include "trainer/backend/simd/gemm_kernel.h"
#include "trainer/backend/simd/pool_kernel.h"
#include "trainer/backend/simd/winograd_kernel.h"

#define KERNEL_TABLE                                                                               \
    {                                                                                              \
        .gemm = gemm_kernel, .pooled_gradient = pooled_gradient_kernel, .pool = pool_kernel,       \
        .pool_backward = pool_backward_kernel, .unpool = unpool_kernel,                            \
        .transpose = transpose_kernel, .zip = zip_kernel, .sum_rows = sum_rows_kernel,             \
        .relu = relu_kernel, .gate = gate_kernel, .divide_bytes = divide_bytes_kernel,             \
        .update = update_kernel, .winograd = WINOGRAD_KERNELS,                                     \
    }
