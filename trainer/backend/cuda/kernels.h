/* kernels.h: launches the kernels of bodies/ from C. */
#pragma once

#include <cuda_runtime_api.h>

#include "trainer/backend/cuda/bodies/elements.h"
#include "trainer/backend/cuda/bodies/fold.h"
#include "trainer/backend/cuda/bodies/head.h"
#include "trainer/backend/cuda/bodies/norm.h"
#include "trainer/backend/cuda/bodies/stem.h"
#include "trainer/backend/cuda/bodies/update.h"
#include "trainer/backend/cuda/bodies/windows.h"

/* Each kernel's name, and the struct that it takes. */
#define KERNELS(X)                                                                                 \
    X(load, load_args)                                                                             \
    X(activate, activate_args)                                                                     \
    X(mask, mask_args)                                                                             \
    X(scale, scale_args)                                                                           \
    X(add, add_args)                                                                               \
    X(dropout, dropout_args)                                                                       \
    X(function_forward, function_args)                                                             \
    X(function_backward, function_args)                                                            \
    X(move, move_args)                                                                             \
    X(fold, fold_args)                                                                             \
    X(head, head_args)                                                                             \
    X(tally, tally_args)                                                                           \
    X(norm_measure, norm_args)                                                                     \
    X(norm_merge, norm_merge_args)                                                                 \
    X(norm_settle, norm_settle_args)                                                               \
    X(norm_forward, norm_args)                                                                     \
    X(norm_shares, norm_args)                                                                      \
    X(norm_backward, norm_args)                                                                    \
    X(stem_forward, stem_forward_args)                                                             \
    X(stem_backward, stem_backward_args)                                                           \
    X(update, update_args)                                                                         \
    X(pool_forward, window_args)                                                                   \
    X(pool_backward, window_args)                                                                  \
    X(depthwise_forward, window_args)                                                              \
    X(depthwise_backward, window_args)                                                             \
    X(depthwise_shares, window_args)

#ifdef __cplusplus
extern "C" {
#endif

/* launch_NAME copies *args, which has at least one element, and queues the kernel. */
#define KERNEL_DECLARE(name, type)                                                                 \
    cudaError_t launch_##name(const struct type *args, cudaStream_t stream);
KERNELS(KERNEL_DECLARE)

#ifdef __cplusplus
}
#endif
