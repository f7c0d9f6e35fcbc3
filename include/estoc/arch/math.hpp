// Single instructions for what CUDA C++ computes in several. Like the conversions, they exist only in device code.
#pragma once

#include "estoc/config.hpp"

#if defined(__CUDA_ARCH__)
namespace estoc::arch {

/// Both are within 2 ulps, and flush subnormal numbers to zero.
ESTOC_DEVICE float approximate_exp2(float value) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

ESTOC_DEVICE float approximate_reciprocal(float value) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

/// NaN if either is, where `fmaxf` would drop it.
ESTOC_DEVICE float max_or_nan(float first, float second) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(first) : "f"(second));
  return first;
}

ESTOC_DEVICE float min_or_nan(float first, float second) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(first) : "f"(second));
  return first;
}

}  // namespace estoc::arch
#endif
