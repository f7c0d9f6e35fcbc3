// The types of accumulators: float, double, and 32-bit integers that wrap.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include <estoc/numeric/device/dtype.hpp>

namespace estoc::detail {

template <DType Type>
struct AccumulatorOf {
  static_assert(is_integer(Type) || is_floating(Type), "only integers and floating-point numbers are multiplied");
  using Value =
      std::conditional_t<is_integer(Type), std::int32_t, std::conditional_t<Type == DType::f64, double, float>>;
};

/// The type in which products of this type are accumulated.
template <DType Type>
using AccumulatorValue = typename AccumulatorOf<Type>::Value;

template <class To, class From>
ESTOC_HOST_DEVICE To bit_cast(From value) {
  return __builtin_bit_cast(To, value);
}

/// `a * b + c`, rounded or wrapped once.
template <class Value>
ESTOC_HOST_DEVICE Value multiply_add(Value a, Value b, Value c) {
  if constexpr (std::is_integral_v<Value>) {
    return bit_cast<Value>(bit_cast<std::uint32_t>(a) * bit_cast<std::uint32_t>(b) + bit_cast<std::uint32_t>(c));
  } else {
    return std::fma(a, b, c);
  }
}

}  // namespace estoc::detail
