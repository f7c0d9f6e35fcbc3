// Element types as run-time values. numeric/floats.hpp has the narrow floats themselves.
#pragma once

#include <cstdint>

#include <estoc/config.hpp>

namespace estoc {

/// `e8m0`, a power of two, is only for scales.
enum class DType : std::uint8_t { f64, f32, f16, bf16, e4m3, e5m2, s8, u8, s32, s64, e8m0 };

/// How f32 factors are multiplied. `tf32` allows the tensor cores, which read only 10 bits of each mantissa.
enum class Math : std::uint8_t { ieee, tf32 };

/// Bytes per element.
ESTOC_HOST_DEVICE constexpr int size_of(DType type) {
  switch (type) {
    case DType::f64:
    case DType::s64: return 8;
    case DType::f32:
    case DType::s32: return 4;
    case DType::f16:
    case DType::bf16: return 2;
    default: return 1;
  }
}

ESTOC_HOST_DEVICE constexpr bool is_fp8(DType type) { return type == DType::e4m3 || type == DType::e5m2; }

ESTOC_HOST_DEVICE constexpr bool is_floating(DType type) {
  return type == DType::f64 || type == DType::f32 || type == DType::f16 || type == DType::bf16 || is_fp8(type);
}

ESTOC_HOST_DEVICE constexpr bool is_integer(DType type) {
  return type == DType::s8 || type == DType::u8 || type == DType::s32 || type == DType::s64;
}

/// The enumerator's spelling, such as "bf16".
ESTOC_HOST_DEVICE constexpr const char* name_of(DType type) {
  switch (type) {
    case DType::f64: return "f64";
    case DType::f32: return "f32";
    case DType::f16: return "f16";
    case DType::bf16: return "bf16";
    case DType::e4m3: return "e4m3";
    case DType::e5m2: return "e5m2";
    case DType::s8: return "s8";
    case DType::u8: return "u8";
    case DType::s32: return "s32";
    case DType::s64: return "s64";
    case DType::e8m0: return "e8m0";
  }
  return "an unknown type";
}

}  // namespace estoc
