/* The real bodies of our kernels. footprint.h says how this file is compiled, and why. */
#include "trainer/backend/cuda/kernels.h"

#include "tests/cuda/standin/launch.h"

/* Flattened, so that a function which is called on two arrays has instructions for each. */
#define KERNEL_DEFINE(name, type)                                                                  \
    __attribute__((flatten)) static void name##_one(const void *args, uint32_t i)                  \
    {                                                                                              \
        name##_element(args, i);                                                                   \
    }                                                                                              \
                                                                                                   \
    cudaError_t launch_##name(const struct type *args, cudaStream_t stream)                        \
    {                                                                                              \
        return launch_elements(__func__, name##_one, args, sizeof *args, args->elements, stream);  \
    }

KERNELS(KERNEL_DEFINE)
