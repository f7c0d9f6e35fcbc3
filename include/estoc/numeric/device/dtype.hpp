// Element types as run-time values. Kernels include this, and host code <estoc/dtype.hpp>, which adds the errors.
#pragma once

#include <cstdint>

#include <estoc/config.hpp>

// All that is known of each type: its enumerator, its bits, its kind, and the C++ type that `detail::ElementType`
// gives. The enumerators' values are released, so a new type goes at the end.
#define ESTOC_REAL_DTYPES(X)        \
  X(f64, 64, floating, double)      \
  X(f32, 32, floating, float)       \
  X(f16, 16, floating, f16)         \
  X(bf16, 16, floating, bf16)       \
  X(e4m3, 8, floating, e4m3)        \
  X(e5m2, 8, floating, e5m2)        \
  X(s8, 8, integer, std::int8_t)    \
  X(u8, 8, integer, std::uint8_t)   \
  X(s32, 32, integer, std::int32_t) \
  X(s64, 64, integer, std::int64_t) \
  X(e8m0, 8, scale, e8m0)           \
  X(u4, 4, integer, u4)             \
  X(s4, 4, integer, s4)             \
  X(e2m1, 4, floating, e2m1)

// Kernels see a complex number only as its two parts, so they need not include <complex>.
#define ESTOC_DTYPES(X)                    \
  ESTOC_REAL_DTYPES(X)                     \
  X(c64, 64, complex, std::complex<float>) \
  X(c128, 128, complex, std::complex<double>)

namespace estoc {

/// `e8m0`, a power of two, is only for scales. `u4`, `s4` and `e2m1` are packed two to a byte, the even one low.
/// `c64` and `c128` are pairs of f32 and of f64, the real part first.
enum class DType : std::uint8_t { f64, f32, f16, bf16, e4m3, e5m2, s8, u8, s32, s64, e8m0, u4, s4, e2m1, c64, c128 };

/// What precision a product may give up for speed. `tf32` lets the tensor cores multiply f32 operands, of which they
/// read only 10 bits of each mantissa. `fast` lets them sum FP8 products along all of K, in about 14 bits.
enum class Math : std::uint8_t { ieee, tf32, fast };

namespace detail {

enum class TypeKind : std::uint8_t { unknown, floating, integer, scale, complex };

// A function for each column of the table, so that a kernel which asks for one does not carry the others.

/// 0 for an unknown type.
ESTOC_HOST_DEVICE constexpr int listed_bits(DType type) {
#define ESTOC_CASE(name, bits, kind, Type) \
  if (type == DType::name) return bits;
  ESTOC_DTYPES(ESTOC_CASE)
#undef ESTOC_CASE
  return 0;
}

ESTOC_HOST_DEVICE constexpr TypeKind listed_kind(DType type) {
#define ESTOC_CASE(name, bits, kind, Type) \
  if (type == DType::name) return TypeKind::kind;
  ESTOC_DTYPES(ESTOC_CASE)
#undef ESTOC_CASE
  return TypeKind::unknown;
}

/// Defined in <estoc/dtype.hpp>. It is a template only so that its definition may come later.
template <class = void>
[[noreturn]] void throw_wrong_type(const char* function, DType type, const char* rule);

/// Throws on the host, and fails to compile in a constant expression. In a kernel it does nothing, so that it costs
/// nothing: every call has checked its types before it launches one.
ESTOC_HOST_DEVICE void refuse_type([[maybe_unused]] const char* function, [[maybe_unused]] DType type,
                                   [[maybe_unused]] const char* rule) {
#if !defined(__CUDA_ARCH__)
  throw_wrong_type(function, type, rule);
#endif
}

}  // namespace detail

/// Bits per element: what `bits_of<T>` is for a C++ type.
ESTOC_HOST_DEVICE constexpr int size_in_bits(DType type) {
  const int bits = detail::listed_bits(type);
  if (bits == 0) detail::refuse_type("size_in_bits", type, "a value of estoc::DType");
  return bits;
}

/// Whether several elements share a byte.
ESTOC_HOST_DEVICE constexpr bool is_sub_byte(DType type) { return detail::listed_bits(type) % 8 != 0; }

/// Bytes per element. A type narrower than a byte has no such number, and is refused.
ESTOC_HOST_DEVICE constexpr int size_of(DType type) {
#if defined(__CUDA_ARCH__)
  const bool checks = __builtin_is_constant_evaluated();
#else
  const bool checks = true;
#endif
  if (checks && detail::listed_bits(type) < 8) {
    detail::refuse_type("size_of", type, "a type of whole bytes; size_in_bits takes narrower ones");
  }
  if (checks && detail::listed_kind(type) == detail::TypeKind::complex) return detail::listed_bits(type) / 8;
  // Epilogues call this at run time, and a switch that the table generates takes them more branches.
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

#define ESTOC_CHECK(name, bits, kind, Type) \
  static_assert((bits) < 8 || 8 * size_of(DType::name) == (bits), "size_of lacks a case for " #name);
ESTOC_REAL_DTYPES(ESTOC_CHECK)
#undef ESTOC_CHECK

ESTOC_HOST_DEVICE constexpr bool is_fp8(DType type) { return type == DType::e4m3 || type == DType::e5m2; }

ESTOC_HOST_DEVICE constexpr bool is_floating(DType type) {
  return detail::listed_kind(type) == detail::TypeKind::floating;
}

ESTOC_HOST_DEVICE constexpr bool is_integer(DType type) {
  return detail::listed_kind(type) == detail::TypeKind::integer;
}

ESTOC_HOST_DEVICE constexpr bool is_complex(DType type) { return type == DType::c64 || type == DType::c128; }

/// The type of a complex number's parts. Any other type is its own.
ESTOC_HOST_DEVICE constexpr DType real_type(DType type) {
  return type == DType::c64 ? DType::f32 : type == DType::c128 ? DType::f64 : type;
}

/// The enumerator's spelling, such as "bf16".
ESTOC_HOST_DEVICE constexpr const char* name_of(DType type) {
#define ESTOC_CASE(name, bits, kind, Type) \
  case DType::name: return #name;
  switch (type) { ESTOC_DTYPES(ESTOC_CASE) }
#undef ESTOC_CASE
  return "an unknown type";
}

}  // namespace estoc
