// Small arithmetic that device code can call, without the cost of compiling <algorithm> and <numeric>.
#pragma once

#include <type_traits>

#include "estoc/config.hpp"

namespace estoc {
namespace detail {

/// The built-in type that two numbers mix in. Other pairs are left to their own overloads.
template <class A, class B>
using Common = std::enable_if_t<std::is_arithmetic_v<std::common_type_t<A, B>>, std::common_type_t<A, B>>;

}  // namespace detail

template <class A, class B, class Result = detail::Common<A, B>>
ESTOC_HOST_DEVICE constexpr Result min(A a, B b) {
  return static_cast<Result>(b) < static_cast<Result>(a) ? static_cast<Result>(b) : static_cast<Result>(a);
}

template <class A, class B, class Result = detail::Common<A, B>>
ESTOC_HOST_DEVICE constexpr Result max(A a, B b) {
  return static_cast<Result>(a) < static_cast<Result>(b) ? static_cast<Result>(b) : static_cast<Result>(a);
}

/// `value / divisor`, rounded up, for `value >= 0` and `divisor > 0`. It cannot overflow.
template <class A, class B, class Result = detail::Common<A, B>>
ESTOC_HOST_DEVICE constexpr Result ceil_div(A value, B divisor) {
  const auto dividend = static_cast<Result>(value);
  return static_cast<Result>(dividend == 0 ? 0 : (dividend - 1) / static_cast<Result>(divisor) + 1);
}

/// The least multiple of `step` that is at least `value`, for `value >= 0` and `step > 0`.
template <class A, class B, class Result = detail::Common<A, B>>
ESTOC_HOST_DEVICE constexpr Result round_up(A value, B step) {
  return static_cast<Result>(ceil_div(value, step) * static_cast<Result>(step));
}

/// The greatest common divisor, never negative; `gcd(0, 0)` is 0.
template <class A, class B, class Result = detail::Common<A, B>>
ESTOC_HOST_DEVICE constexpr Result gcd(A a, B b) {
  auto divisor = static_cast<Result>(a);
  auto remainder = static_cast<Result>(b);
  while (remainder != 0) {
    const auto next = static_cast<Result>(divisor % remainder);
    divisor = remainder;
    remainder = next;
  }
  return divisor > 0 ? divisor : static_cast<Result>(0 - divisor);
}

/// The position of the highest set bit of a positive integer.
template <class Integer>
ESTOC_HOST_DEVICE constexpr int floor_log2(Integer value) {
  int position = 0;
  for (; value > 1; value /= 2) ++position;
  return position;
}

template <class Integer>
ESTOC_HOST_DEVICE constexpr bool is_power_of_two(Integer value) {
  return value > 0 && (value & (value - 1)) == 0;
}

}  // namespace estoc
