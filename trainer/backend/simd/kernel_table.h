/* kernel_table.h: a `struct kernels` over the vector_*.h that was included before it. */
#pragma once

#include "trainer/backend/simd/array_kernel.h"
#include "trainer/backend/simd/depthwise_kernel.h"
#include "trainer/backend/simd/element_kernel.h"
#include "trainer/backend/simd/gemm_kernel.h"
#include "trainer/backend/simd/norm_kernel.h"
#include "trainer/backend/simd/pool_kernel.h"
#include "trainer/backend/simd/winograd_kernel.h"

#define KERNEL_TABLE                                                                               \
    {                                                                                              \
        .gemm = gemm_kernel, .pooled_gradient = pooled_gradient_kernel, .pool = pool_kernel,       \
        .pool_backward = pool_backward_kernel, .average = average_kernel,                          \
        .average_backward = average_backward_kernel, .depthwise = depthwise_kernel,                \
        .depthwise_backward = depthwise_backward_kernel, .moments = moments_kernel,                \
        .norm = norm_kernel, .norm_backward = norm_backward_kernel, .activate = activate_kernel,   \
        .activate_backward = activate_backward_kernel, .dropout = dropout_kernel,                  \
        .scale = scale_kernel, .add = add_kernel, .unpool = unpool_kernel,                         \
        .transpose = transpose_kernel, .zip = zip_kernel, .sum_rows = sum_rows_kernel,             \
        .relu = relu_kernel, .gate = gate_kernel, .divide_bytes = divide_bytes_kernel,             \
        .update = update_kernel, .winograd = WINOGRAD_KERNELS,                                     \
    }
