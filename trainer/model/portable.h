/* portable.h: for the formulas that every back end shares, which compile as C and as CUDA. */
#pragma once

#ifdef __CUDACC__
#define PORTABLE static __host__ __device__ __forceinline__
#else
#define PORTABLE static inline
#endif
