// Single instructions for what CUDA C++ computes in several. The host and the simulator have them too, at least as
// accurate but not always with the same bits.
#pragma once

#include "estoc/config.hpp"

namespace estoc::arch {
namespace detail {

ESTOC_HOST_DEVICE float flush_subnormal(float value) {
  return value > -0x1p-126F && value < 0x1p-126F ? value * 0 : value;  // The product keeps the sign.
}

}  // namespace detail

/// ex2.approx: within 2 ulps, with subnormal numbers flushed to zero.
ESTOC_HOST_DEVICE float approximate_exp2(float value) {
#if defined(__CUDA_ARCH__)
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
#else
  return detail::flush_subnormal(__builtin_exp2f(value));
#endif
}

/// rcp.approx: within 2 ulps, with subnormal numbers flushed to zero.
ESTOC_HOST_DEVICE float approximate_reciprocal(float value) {
#if defined(__CUDA_ARCH__)
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
#else
  return detail::flush_subnormal(1 / detail::flush_subnormal(value));
#endif
}

/// NaN if either is, where `fmaxf` would drop it.
ESTOC_HOST_DEVICE float max_or_nan(float first, float second) {
#if defined(__CUDA_ARCH__)
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(first) : "f"(second));
  return first;
#else
  return first > second || __builtin_isnan(first) ? first : second;
#endif
}

ESTOC_HOST_DEVICE float min_or_nan(float first, float second) {
#if defined(__CUDA_ARCH__)
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(first) : "f"(second));
  return first;
#else
  return first < second || __builtin_isnan(first) ? first : second;
#endif
}

}  // namespace estoc::arch
