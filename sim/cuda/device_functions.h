// The simulator's stand-in for the keywords, variables and intrinsics of CUDA C++.
#pragma once

#include <math.h>
#include <string.h>
#include <vector_types.h>

#include <bit>
#include <cstdint>
#include <type_traits>

#include <estoc/sim/instructions.hpp>

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __maxnreg__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ _Pragma("GCC error \"the simulator has only dynamic shared memory: use arch::shared_memory\"")

extern constinit thread_local uint3 threadIdx;
extern constinit thread_local uint3 blockIdx;
extern constinit thread_local dim3 blockDim;
extern constinit thread_local dim3 gridDim;
inline constexpr int warpSize = 32;

namespace estoc::sim::detail {

/// `source` counts from the start of the caller's segment of `width` lanes.
template <class T>
T shuffle_in_segment(unsigned mask, T value, int source, int width) {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "a shuffle moves a number of 32 or 64 bits");
  std::uint64_t bits = 0;
  memcpy(&bits, &value, sizeof value);
  const int own = lane();
  const int from = own - own % width + source;
  bits = shuffle(mask, bits, source < width && from >= 0 ? from : own);
  memcpy(&value, &bits, sizeof value);
  return value;
}

// Really atomic, because kernels launched by several host threads run at the same time.
template <class T, class Update>
T update_atomically(T* address, bool can_spin, Update update) {
  T before;
  T after;
  watch_atomic(address, sizeof(T));
  __atomic_load(address, &before, __ATOMIC_RELAXED);
  do {
    after = update(before);
  } while (!__atomic_compare_exchange(address, &before, &after, true, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED));
  if (can_spin && before == after) {
    poll(address);
  } else {
    note_progress();
  }
  return before;
}

}  // namespace estoc::sim::detail

// Barriers, fences and votes

inline void __syncthreads() { estoc::sim::detail::sync_block(false); }
inline int __syncthreads_count(int predicate) { return estoc::sim::detail::sync_block(predicate != 0); }
inline int __syncthreads_or(int predicate) { return __syncthreads_count(predicate) != 0; }
inline int __syncthreads_and(int predicate) { return __syncthreads_count(!predicate) == 0; }
inline void __syncwarp(unsigned mask = ~0U) { estoc::sim::detail::sync_warp(mask); }
inline void __threadfence() { __atomic_thread_fence(__ATOMIC_ACQ_REL); }
inline void __threadfence_block() { __threadfence(); }
inline void __threadfence_system() { __threadfence(); }
inline void __nanosleep(unsigned /*nanoseconds*/) { estoc::sim::detail::pause(); }
[[noreturn]] inline void __trap() { estoc::sim::detail::trap(); }

inline unsigned __ballot_sync(unsigned mask, int predicate) { return estoc::sim::detail::vote(mask, predicate); }
inline int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
inline int __all_sync(unsigned mask, int predicate) { return __ballot_sync(mask, !predicate) == 0; }

// Reductions of 32-bit integers

#define ESTOC_SIM_REDUCE(name, T, result)                                                             \
  inline T name(unsigned mask, T value) {                                                             \
    return static_cast<T>(estoc::sim::detail::reduce(mask, static_cast<unsigned>(value),              \
                                                     [](unsigned a, unsigned b) { return result; })); \
  }
ESTOC_SIM_REDUCE(__reduce_add_sync, int, a + b)
ESTOC_SIM_REDUCE(__reduce_add_sync, unsigned, a + b)
ESTOC_SIM_REDUCE(__reduce_min_sync, int, static_cast<int>(a) < static_cast<int>(b) ? a : b)
ESTOC_SIM_REDUCE(__reduce_min_sync, unsigned, a < b ? a : b)
ESTOC_SIM_REDUCE(__reduce_max_sync, int, static_cast<int>(a) > static_cast<int>(b) ? a : b)
ESTOC_SIM_REDUCE(__reduce_max_sync, unsigned, a > b ? a : b)
ESTOC_SIM_REDUCE(__reduce_and_sync, unsigned, (a & b))
ESTOC_SIM_REDUCE(__reduce_or_sync, unsigned, a | b)
ESTOC_SIM_REDUCE(__reduce_xor_sync, unsigned, a ^ b)
#undef ESTOC_SIM_REDUCE

// Shuffles. The unary plus promotes narrow integers, as CUDA's overloads do.

template <class T>
auto __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
  return estoc::sim::detail::shuffle_in_segment(mask, +value, source & (width - 1), width);
}

template <class T>
auto __shfl_up_sync(unsigned mask, T value, unsigned distance, int width = warpSize) {
  const int own = estoc::sim::detail::lane() % width;
  const int source = own - static_cast<int>(distance % warpSize);
  return estoc::sim::detail::shuffle_in_segment(mask, +value, source < 0 ? own : source, width);
}

template <class T>
auto __shfl_down_sync(unsigned mask, T value, unsigned distance, int width = warpSize) {
  const int own = estoc::sim::detail::lane() % width;
  return estoc::sim::detail::shuffle_in_segment(mask, +value, own + static_cast<int>(distance % warpSize), width);
}

template <class T>
auto __shfl_xor_sync(unsigned mask, T value, int flip, int width = warpSize) {
  const int own = estoc::sim::detail::lane();
  return estoc::sim::detail::shuffle_in_segment(mask, +value, (own ^ (flip & 31)) - (own - own % width), width);
}

// Atomics. A minimum or maximum that changes nothing is ordinary work, not a sign of spinning.

#define ESTOC_SIM_ATOMIC(name, can_spin, result)                                                       \
  template <class T>                                                                                   \
  T name(T* address, std::type_identity_t<T> value) {                                                  \
    return estoc::sim::detail::update_atomically(address, can_spin,                                    \
                                                 [=]([[maybe_unused]] T old) -> T { return result; }); \
  }
ESTOC_SIM_ATOMIC(atomicAdd, true, old + value)
ESTOC_SIM_ATOMIC(atomicSub, true, old - value)
ESTOC_SIM_ATOMIC(atomicExch, true, value)
ESTOC_SIM_ATOMIC(atomicMin, false, value < old ? value : old)
ESTOC_SIM_ATOMIC(atomicMax, false, value > old ? value : old)
ESTOC_SIM_ATOMIC(atomicAnd, true, (old & value))
ESTOC_SIM_ATOMIC(atomicOr, true, old | value)
ESTOC_SIM_ATOMIC(atomicXor, true, old ^ value)
ESTOC_SIM_ATOMIC(atomicInc, false, old >= value ? 0 : old + 1)
ESTOC_SIM_ATOMIC(atomicDec, false, old == 0 || old > value ? value : old - 1)
#undef ESTOC_SIM_ATOMIC

template <class T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return estoc::sim::detail::update_atomically(address, true, [=](T old) { return old == expected ? value : old; });
}

// Loads and stores with cache hints

#define ESTOC_SIM_ACCESS(load, store)                     \
  template <class T>                                      \
  T load(const T* address) {                              \
    return *address;                                      \
  }                                                       \
  template <class T>                                      \
  void store(T* address, std::type_identity_t<T> value) { \
    *address = value;                                     \
  }
ESTOC_SIM_ACCESS(__ldca, __stwb)
ESTOC_SIM_ACCESS(__ldcg, __stcg)
ESTOC_SIM_ACCESS(__ldcs, __stcs)
ESTOC_SIM_ACCESS(__ldcv, __stwt)
#undef ESTOC_SIM_ACCESS

template <class T>
T __ldg(const T* address) {
  return *address;
}

// Arithmetic. The fast forms are as exact as the host's library, and so better than the hardware's.

// The C library declares these names for itself.
#define __expf(x) expf(x)
#define __exp10f(x) exp10f(x)
#define __logf(x) logf(x)
#define __log2f(x) log2f(x)
#define __powf(x, y) powf(x, y)
#define __sinf(x) sinf(x)
#define __cosf(x) cosf(x)
#define __tanhf(x) tanhf(x)
#define rsqrtf(x) __frsqrt_rn(x)

inline float __fdividef(float x, float y) { return x / y; }
inline float __fadd_rn(float x, float y) { return x + y; }
inline float __fsub_rn(float x, float y) { return x - y; }
inline float __fmul_rn(float x, float y) { return x * y; }
inline float __fdiv_rn(float x, float y) { return x / y; }
inline float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fsqrt_rn(float x) { return sqrtf(x); }
inline float __frsqrt_rn(float x) { return static_cast<float>(1 / sqrt(static_cast<double>(x))); }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }

inline int __float_as_int(float x) { return std::bit_cast<int>(x); }
inline unsigned __float_as_uint(float x) { return std::bit_cast<unsigned>(x); }
inline float __int_as_float(int x) { return std::bit_cast<float>(x); }
inline float __uint_as_float(unsigned x) { return std::bit_cast<float>(x); }
inline long long __double_as_longlong(double x) { return std::bit_cast<long long>(x); }
inline double __longlong_as_double(long long x) { return std::bit_cast<double>(x); }

inline int __popc(unsigned x) { return std::popcount(x); }
inline int __popcll(unsigned long long x) { return std::popcount(x); }
inline int __clz(int x) { return std::countl_zero(static_cast<unsigned>(x)); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline unsigned __umulhi(unsigned x, unsigned y) { return static_cast<unsigned>(std::uint64_t{x} * y >> 32); }

/// The position of the `offset`th set bit, counting from `base` upwards or, if it is negative, downwards.
inline unsigned __fns(unsigned mask, unsigned base, int offset) {
  if (offset == 0) return (mask >> base & 1) != 0 ? base : ~0U;
  const int step = offset > 0 ? 1 : -1;
  for (unsigned position = base; position < 32; position += step) {
    if ((mask >> position & 1) != 0 && (offset -= step) == 0) return position;
  }
  return ~0U;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  const std::uint64_t bytes = std::uint64_t{high} << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selectors >> 4 * i & 7) & 0xFF) << 8 * i;
  return result;
}

#define ESTOC_SIM_EXTREME(name, comparison)                                          \
  template <class A, class B>                                                        \
  requires(std::is_arithmetic_v<A> && std::is_arithmetic_v<B>) auto name(A a, B b) { \
    using T = decltype(a + b);                                                       \
    return T(b) comparison T(a) || a != a ? T(b) : T(a);                             \
  }
ESTOC_SIM_EXTREME(min, <)
ESTOC_SIM_EXTREME(max, >)
#undef ESTOC_SIM_EXTREME
