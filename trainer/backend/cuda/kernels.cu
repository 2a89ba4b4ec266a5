/* One thread for each element of each kernel. */
#include "trainer/backend/cuda/kernels.h"

static const uint32_t BLOCK_THREADS = 256;

#define KERNEL_DEFINE(name, type)                                                                  \
    static __global__ void name##_kernel(const struct type args)                            \
    {                                                                                              \
        uint32_t i = blockIdx.x * BLOCK_THREADS + threadIdx.x;                                     \
        if (i < args.elements)                                                                     \
            name##_element(&args, i);                                                              \
    }                                                                                              \
                                                                                                   \
    cudaError_t launch_##name(const struct type *args, cudaStream_t stream)                 \
    {                                                                                              \
        uint32_t blocks = (args->elements + BLOCK_THREADS - 1) / BLOCK_THREADS;                    \
        void *arguments[] = {(void *)args};                                                        \
        return cudaLaunchKernel(name##_kernel, blocks, BLOCK_THREADS, arguments, 0, stream);       \
    }

KERNELS(KERNEL_DEFINE)
