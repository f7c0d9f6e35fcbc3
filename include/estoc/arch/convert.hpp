// The hardware's conversions between float and the narrow formats. They exist only in device code: elsewhere, and
// on GPUs that lack one, numeric/floats.hpp computes the same bits with integers.
#pragma once

#include <cstdint>

#include "estoc/config.hpp"

#if defined(__CUDA_ARCH__)
namespace estoc::arch {

ESTOC_DEVICE std::uint16_t float_to_f16(float value) {
  std::uint16_t code;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(code) : "f"(value));
  return code;
}

ESTOC_DEVICE float f16_to_float(std::uint16_t code) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(code));
  return value;
}

ESTOC_DEVICE std::uint16_t float_to_bf16(float value) {
  std::uint16_t code;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(code) : "f"(value));
  return code;
}

ESTOC_DEVICE std::uint32_t floats_to_f16_pair(float low, float high) {
  std::uint32_t pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

ESTOC_DEVICE std::uint32_t floats_to_bf16_pair(float low, float high) {
  std::uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

#if __CUDA_ARCH__ >= 890
ESTOC_DEVICE std::uint16_t floats_to_e4m3_pair(float low, float high) {
  std::uint16_t pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  return pair;
}

ESTOC_DEVICE std::uint16_t floats_to_e5m2_pair(float low, float high) {
  std::uint16_t pair;
  asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  return pair;
}

ESTOC_DEVICE std::uint32_t e4m3_pair_to_f16_pair(std::uint16_t pair) {
  std::uint32_t wide;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(wide) : "h"(pair));
  return wide;
}
#endif

}  // namespace estoc::arch
#endif
