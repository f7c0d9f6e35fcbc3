// The few macros that let one source serve nvcc, the host compiler and the simulator.
#pragma once

#if defined(__CUDACC__)
#define ESTOC_DEVICE __device__ __forceinline__
#define ESTOC_HOST_DEVICE __host__ __device__ __forceinline__
// For large functions, which forced inlining would copy into every caller.
#define ESTOC_PORTABLE __host__ __device__ inline
#else
#define ESTOC_DEVICE inline
#define ESTOC_HOST_DEVICE inline
#define ESTOC_PORTABLE inline
#endif

// An array stays in registers only if every index into it is a constant.
#if defined(__CUDA_ARCH__)
#define ESTOC_UNROLL _Pragma("unroll")
#define ESTOC_NO_UNROLL _Pragma("unroll 1")
#else
#define ESTOC_UNROLL
#define ESTOC_NO_UNROLL
#endif
