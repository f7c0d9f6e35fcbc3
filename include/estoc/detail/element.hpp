// Elements whose type is known only at run time.
#pragma once

#include <type_traits>

#include <estoc/detail/matrix.hpp>
#include <estoc/numeric/floats.hpp>

namespace estoc::detail {

/// The C++ type that a 16-bit or 8-bit floating-point `DType` names.
template <DType Type>
using FloatType = std::conditional_t<size_of(Type) == 2, std::conditional_t<Type == DType::f16, f16, bf16>,
                                     std::conditional_t<Type == DType::e4m3, e4m3, e5m2>>;

/// The C++ type in which the tensor cores take a `DType`.
template <DType Type>
using FactorType = std::conditional_t<
    size_of(Type) >= 4, std::conditional_t<Type == DType::f32, tf32, double>,
    std::conditional_t<is_integer(Type), std::conditional_t<Type == DType::s8, std::int8_t, std::uint8_t>,
                       FloatType<Type>>>;

/// Calls `visit` with a value of the C++ type that a floating-point `DType` names.
template <class Visit>
ESTOC_HOST_DEVICE decltype(auto) visit_float_type(DType type, Visit&& visit) {
  switch (type) {
    case DType::f64: return visit(double{});
    case DType::f16: return visit(f16{});
    case DType::bf16: return visit(bf16{});
    case DType::e4m3: return visit(e4m3{});
    case DType::e5m2: return visit(e5m2{});
    default: return visit(float{});
  }
}

/// Calls `visit` with a value of the C++ type that an integer `DType` names.
template <class Visit>
ESTOC_HOST_DEVICE decltype(auto) visit_integer_type(DType type, Visit&& visit) {
  switch (type) {
    case DType::s8: return visit(std::int8_t{});
    case DType::u8: return visit(std::uint8_t{});
    case DType::s32: return visit(std::int32_t{});
    default: return visit(std::int64_t{});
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
