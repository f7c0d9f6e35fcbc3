// Elements whose type is known only at run time.
#pragma once

#include <type_traits>

#include <estoc/detail/matrix.hpp>
#include <estoc/numeric/floats.hpp>
#include <estoc/numeric/narrow_integers.hpp>

namespace estoc::detail {

template <DType Type>
struct ElementOf;

#define ESTOC_ELEMENT(name, bits, kind, Element) \
  template <>                                    \
  struct ElementOf<DType::name> {                \
    using Type = Element;                        \
    static_assert(bits_of<Type> == (bits));      \
  };
ESTOC_REAL_DTYPES(ESTOC_ELEMENT)
#undef ESTOC_ELEMENT

/// The C++ type that a `DType` names.
template <DType Type>
using ElementType = typename ElementOf<Type>::Type;

template <DType Stored>
struct MmaTypeOf {
  static_assert(!is_sub_byte(Stored) && (is_floating(Stored) || Stored == DType::s8 || Stored == DType::u8),
                "the tensor cores multiply f64, f32 as tf32, f16, bf16, FP8 and 8-bit integers");
  using Type = std::conditional_t<Stored == DType::f32, tf32, ElementType<Stored>>;
};

/// The C++ type in which the tensor cores take a `DType`.
template <DType Type>
using MmaType = typename MmaTypeOf<Type>::Type;

/// Calls `visit` with a value of the C++ type that a floating-point `DType` names.
template <class Visit>
ESTOC_HOST_DEVICE decltype(auto) visit_float_type(DType type, Visit&& visit) {
  switch (type) {
    case DType::f64: return visit(double{});
    case DType::f16: return visit(f16{});
    case DType::bf16: return visit(bf16{});
    case DType::e4m3: return visit(e4m3{});
    case DType::e5m2: return visit(e5m2{});
    default:
      if (type != DType::f32) refuse_type("reading or writing floats", type, "f64, f32, f16, bf16, e4m3 or e5m2");
      return visit(float{});
  }
}

/// Calls `visit` with a value of the C++ type that an integer `DType` names.
template <class Visit>
ESTOC_HOST_DEVICE decltype(auto) visit_integer_type(DType type, Visit&& visit) {
  switch (type) {
    case DType::s8: return visit(std::int8_t{});
    case DType::u8: return visit(std::uint8_t{});
    case DType::s32: return visit(std::int32_t{});
    default:
      if (type != DType::s64) refuse_type("reading or writing integers", type, "s8, u8, s32 or s64");
      return visit(std::int64_t{});
  }
}

template <class Real>
ESTOC_HOST_DEVICE Real load(const Matrix& matrix, std::int64_t batch, std::int64_t row, std::int64_t column) {
  return visit_float_type(matrix.type, [&]<class T>(T) { return static_cast<Real>(matrix.at<T>(batch, row, column)); });
}

template <class Real>
ESTOC_HOST_DEVICE void store(const Matrix& matrix, std::int64_t batch, std::int64_t row, std::int64_t column,
                             Real value) {
  visit_float_type(matrix.type, [&]<class T>(T) { matrix.at<T>(batch, row, column) = static_cast<T>(value); });
}

}  // namespace estoc::detail
