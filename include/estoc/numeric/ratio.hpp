// Integers and rational numbers held in types, so that they stay constants through arithmetic and function calls.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <type_traits>

#include "estoc/config.hpp"
#include "estoc/numeric/arithmetic.hpp"
#include "estoc/numeric/fraction.hpp"

namespace estoc {

template <std::int64_t Numerator, std::int64_t Denominator>
struct Ratio;

/// An integer known at compile time. It converts to int, or to std::int64_t if it needs to.
template <std::int64_t Value>
using Constant = Ratio<Value, 1>;

template <std::int64_t Value>
inline constexpr Constant<Value> constant{};

namespace detail {

/// Holds any product of two 64-bit numbers, and the sum of two such products.
using Wide = __int128_t;

template <std::int64_t Value>
using IntegerFor = std::conditional_t<(Value >= INT32_MIN && Value <= INT32_MAX), int, std::int64_t>;

struct Narrowed {
  std::int64_t numerator;
  std::int64_t denominator;
  bool fits;
};

ESTOC_HOST_DEVICE constexpr Narrowed narrowed(Wide numerator, Wide denominator, bool reduces = true) {
  if (denominator == 0) return {1, 0, true};
  Fraction<Wide> wide{denominator < 0 ? -numerator : numerator, denominator < 0 ? -denominator : denominator};
  if (reduces) wide = lowest_terms(wide);
  if (wide.numerator < INT64_MIN || wide.numerator > INT64_MAX || wide.denominator > INT64_MAX) return {0, 1, false};
  return {static_cast<std::int64_t>(wide.numerator), static_cast<std::int64_t>(wide.denominator), true};
}

template <Narrowed Result>
ESTOC_HOST_DEVICE constexpr auto as_ratio() {
  static_assert(Result.fits, "a constant's numerator and denominator must fit in 64 bits");
  return Ratio<Result.numerator, Result.denominator>{};
}

/// The value of a Ratio, or of a trait with an integer `value`.
template <class T>
ESTOC_HOST_DEVICE constexpr Fraction<Wide> fraction_of() {
  constexpr bool is_ratio = requires { T::denominator; };
  if constexpr (is_ratio) {
    return {T::numerator, T::denominator};
  } else {
    return {T::value, 1};
  }
}

template <class A, class B>
ESTOC_HOST_DEVICE constexpr Narrowed quotient_of(bool reduces) {
  const Fraction<Wide> a = fraction_of<A>();
  const Fraction<Wide> b = fraction_of<B>();
  return narrowed(a.numerator * b.denominator, a.denominator * b.numerator, reduces);
}

/// Negative, zero or positive as `a` is below, at or above `b`.
ESTOC_HOST_DEVICE constexpr Wide compare(Fraction<Wide> a, Fraction<Wide> b) {
  return a.numerator * b.denominator - b.numerator * a.denominator;
}

template <class T>
inline constexpr bool is_ratio = false;
template <std::int64_t N, std::int64_t D>
inline constexpr bool is_ratio<Ratio<N, D>> = true;

/// A ratio that does not convert to an integer, and so needs operators of its own to mix with one.
template <class T>
inline constexpr bool is_fractional = false;
template <std::int64_t N, std::int64_t D>
inline constexpr bool is_fractional<Ratio<N, D>> = D != 1;

template <class A, class B>
concept BothRatios = is_ratio<A> && is_ratio<B>;

template <class A, class B>
concept Mixed = (is_fractional<A> && std::is_integral_v<B>) || (std::is_integral_v<A> && is_fractional<B>);

template <class A, class B>
concept Comparable = BothRatios<A, B> || Mixed<A, B>;

template <class A, class B>
using IntegerOf = std::conditional_t<std::is_integral_v<A>, A, B>;

template <class T>
ESTOC_HOST_DEVICE constexpr Fraction<Wide> exactly([[maybe_unused]] T value) {
  if constexpr (is_ratio<T>) {
    return fraction_of<T>();
  } else {
    return {value, 1};
  }
}

ESTOC_HOST_DEVICE constexpr Fraction<Wide> sum(Fraction<Wide> a, Fraction<Wide> b, int sign) {
  return {a.numerator * b.denominator + sign * b.numerator * a.denominator, a.denominator * b.denominator};
}

/// `value * N / D`, truncated toward zero, for D > 0.
template <std::int64_t N, std::int64_t D, class Integer>
ESTOC_HOST_DEVICE constexpr Integer scale(Integer value) {
  constexpr Wide bound = (N < 0 ? -Wide{N} : Wide{N}) * D;
  if constexpr (bound > INT64_MAX || (N < 0 && std::is_unsigned_v<Integer>)) {
    return static_cast<Integer>(Wide{value} * N / D);
  } else {
    // The quotient's share is at most the result, and the remainder's product is below `bound`.
    using Word = std::common_type_t<Integer, IntegerFor<static_cast<std::int64_t>(bound < D ? D : bound)>>;
    const auto word = static_cast<Word>(value);
    return static_cast<Integer>(word / Word{D} * Word{N} + word % Word{D} * Word{N} / Word{D});
  }
}

}  // namespace detail

/// A rational number known at compile time, with its sign moved to the numerator but otherwise as written.
/// Arithmetic on two of them is exact and gives lowest terms, so a whole result is a Constant. The one exception is
/// that two Constants divide as integers do; `ratio` always divides exactly. Arithmetic with a run-time integer gives
/// that integer's type: the exact result, truncated toward zero.
template <std::int64_t Numerator, std::int64_t Denominator>
struct Ratio {
  static_assert(Denominator != 0, "a ratio's denominator must not be zero");

  static constexpr std::int64_t numerator = Denominator < 0 ? -Numerator : Numerator;
  static constexpr std::int64_t denominator = Denominator < 0 ? -Denominator : Denominator;
  /// Truncated toward zero.
  static constexpr auto value = static_cast<detail::IntegerFor<numerator>>(numerator / max(denominator, 1));

  // NOLINTBEGIN(google-explicit-constructor): a constant stands in for its value.
  ESTOC_HOST_DEVICE constexpr operator detail::IntegerFor<numerator>() const requires(Denominator == 1) {
    return value;
  }
  ESTOC_HOST_DEVICE constexpr operator Fraction<>() const { return {numerator, denominator}; }
  // NOLINTEND(google-explicit-constructor)

  ESTOC_HOST_DEVICE constexpr auto operator-() const {
    return detail::as_ratio<detail::narrowed(-detail::Wide{numerator}, denominator)>();
  }

  // Friends, so that they do not hide the functions of <cmath> inside this namespace.
  friend ESTOC_HOST_DEVICE constexpr auto abs(Ratio /*number*/) {
    return detail::as_ratio<detail::narrowed(numerator, numerator < 0 ? -denominator : denominator)>();
  }

  /// Rounded down: `log2` of 1/8 is -3, and of 3/8 is -2.
  friend ESTOC_HOST_DEVICE constexpr auto log2(Ratio /*number*/) {
    static_assert(numerator > 0, "log2 needs a positive constant");
    constexpr int above_one = floor_log2(numerator / denominator);
    constexpr int below_one = -floor_log2((denominator - 1) / max(numerator, 1)) - 1;
    return Constant<(numerator >= denominator ? above_one : below_one)>{};
  }
};

/// `a / b` exactly, in lowest terms. Each is a Ratio, a Constant, or a trait with a `value`, as `std::rank<T>{}` is.
template <class A, class B>
ESTOC_HOST_DEVICE constexpr auto ratio(A /*a*/, B /*b*/) {
  return detail::as_ratio<detail::quotient_of<A, B>(true)>();
}

/// As `ratio`, but with common factors kept.
template <class A, class B>
ESTOC_HOST_DEVICE constexpr auto unreduced_ratio(A /*a*/, B /*b*/) {
  return detail::as_ratio<detail::quotient_of<A, B>(false)>();
}

template <std::int64_t N, std::int64_t D>
ESTOC_HOST_DEVICE constexpr auto lowest_terms(Ratio<N, D> /*number*/) {
  return detail::as_ratio<detail::narrowed(N, D)>();
}

template <std::int64_t N1, std::int64_t D1, std::int64_t N2, std::int64_t D2>
ESTOC_HOST_DEVICE constexpr auto operator+(Ratio<N1, D1> /*a*/, Ratio<N2, D2> /*b*/) {
  return detail::as_ratio<detail::narrowed(detail::Wide{N1} * D2 + detail::Wide{N2} * D1, detail::Wide{D1} * D2)>();
}

template <std::int64_t N1, std::int64_t D1, std::int64_t N2, std::int64_t D2>
ESTOC_HOST_DEVICE constexpr auto operator-(Ratio<N1, D1> /*a*/, Ratio<N2, D2> /*b*/) {
  return detail::as_ratio<detail::narrowed(detail::Wide{N1} * D2 - detail::Wide{N2} * D1, detail::Wide{D1} * D2)>();
}

template <std::int64_t N1, std::int64_t D1, std::int64_t N2, std::int64_t D2>
ESTOC_HOST_DEVICE constexpr auto operator*(Ratio<N1, D1> /*a*/, Ratio<N2, D2> /*b*/) {
  return detail::as_ratio<detail::narrowed(detail::Wide{N1} * N2, detail::Wide{D1} * D2)>();
}

template <std::int64_t N1, std::int64_t D1, std::int64_t N2, std::int64_t D2>
ESTOC_HOST_DEVICE constexpr auto operator/(Ratio<N1, D1> a, Ratio<N2, D2> b) {
  if constexpr (D1 == 1 && D2 == 1) {
    return Constant<decltype(ratio(a, b))::value>{};
  } else {
    return ratio(a, b);
  }
}

template <std::int64_t A, std::int64_t B>
ESTOC_HOST_DEVICE constexpr auto operator%(Constant<A> a, Constant<B> b) {
  return Constant<static_cast<std::int64_t>(A - detail::Wide{decltype(a / b)::value} * B)>{};
}

/// The largest number of which both are whole multiples.
template <std::int64_t N1, std::int64_t D1, std::int64_t N2, std::int64_t D2>
ESTOC_HOST_DEVICE constexpr auto gcd(Ratio<N1, D1> /*a*/, Ratio<N2, D2> /*b*/) {
  using detail::Wide;
  constexpr Wide denominator = Wide{Ratio<N1, D1>::denominator} * Ratio<N2, D2>::denominator;
  return detail::as_ratio<detail::narrowed(gcd<Wide, Wide, Wide>(Wide{N1} * D2, Wide{N2} * D1), denominator)>();
}

template <class A, class B>
requires detail::Mixed<A, B> ESTOC_HOST_DEVICE constexpr auto operator+(A a, B b) {
  const auto exact = detail::sum(detail::exactly(a), detail::exactly(b), 1);
  return static_cast<detail::IntegerOf<A, B>>(exact.numerator / exact.denominator);
}

template <class A, class B>
requires detail::Mixed<A, B> ESTOC_HOST_DEVICE constexpr auto operator-(A a, B b) {
  const auto exact = detail::sum(detail::exactly(a), detail::exactly(b), -1);
  return static_cast<detail::IntegerOf<A, B>>(exact.numerator / exact.denominator);
}

/// Nothing overflows on the way: only the result has to fit.
template <class A, class B>
requires detail::Mixed<A, B> ESTOC_HOST_DEVICE constexpr auto operator*(A a, B b) {
  if constexpr (std::is_integral_v<A>) {
    return detail::scale<B::numerator, B::denominator>(a);
  } else {
    return detail::scale<A::numerator, A::denominator>(b);
  }
}

template <class A, class B>
requires detail::Mixed<A, B> ESTOC_HOST_DEVICE constexpr auto operator/(A a, B b) {
  if constexpr (std::is_integral_v<A>) {
    using Inverse = decltype(ratio(Constant<1>{}, b));
    return detail::scale<Inverse::numerator, Inverse::denominator>(a);
  } else {
    return static_cast<B>(A::numerator / (detail::Wide{A::denominator} * b));
  }
}

template <class A, class B>
requires detail::Comparable<A, B> ESTOC_HOST_DEVICE constexpr bool operator==(A a, B b) {
  return detail::compare(detail::exactly(a), detail::exactly(b)) == 0;
}

template <class A, class B>
requires detail::Comparable<A, B> ESTOC_HOST_DEVICE constexpr bool operator<(A a, B b) {
  return detail::compare(detail::exactly(a), detail::exactly(b)) < 0;
}

template <class A, class B>
requires detail::Comparable<A, B> ESTOC_HOST_DEVICE constexpr bool operator>(A a, B b) { return b < a; }

template <class A, class B>
requires detail::Comparable<A, B> ESTOC_HOST_DEVICE constexpr bool operator<=(A a, B b) { return !(b < a); }

template <class A, class B>
requires detail::Comparable<A, B> ESTOC_HOST_DEVICE constexpr bool operator>=(A a, B b) { return !(a < b); }

template <std::int64_t N1, std::int64_t D1, std::int64_t N2, std::int64_t D2>
ESTOC_HOST_DEVICE constexpr auto min(Ratio<N1, D1> /*a*/, Ratio<N2, D2> /*b*/) {
  return std::conditional_t<(Ratio<N2, D2>{} < Ratio<N1, D1>{}), Ratio<N2, D2>, Ratio<N1, D1>>{};
}

template <std::int64_t N1, std::int64_t D1, std::int64_t N2, std::int64_t D2>
ESTOC_HOST_DEVICE constexpr auto max(Ratio<N1, D1> /*a*/, Ratio<N2, D2> /*b*/) {
  return std::conditional_t<(Ratio<N1, D1>{} < Ratio<N2, D2>{}), Ratio<N2, D2>, Ratio<N1, D1>>{};
}

template <std::int64_t A, std::int64_t B>
ESTOC_HOST_DEVICE constexpr auto ceil_div(Constant<A> /*value*/, Constant<B> /*divisor*/) {
  static_assert(A >= 0 && B > 0, "ceil_div needs a value that is not negative and a positive divisor");
  return Constant<ceil_div(A, B)>{};
}

template <std::int64_t A, std::int64_t B>
ESTOC_HOST_DEVICE constexpr auto round_up(Constant<A> value, Constant<B> step) {
  return ceil_div(value, step) * step;
}

/// As in `-3/4`, or `8` for a Constant.
template <std::int64_t N, std::int64_t D>
std::string to_string(Ratio<N, D> number) {
  const std::string numerator = std::to_string(number.numerator);
  return number.denominator == 1 ? numerator : numerator + '/' + std::to_string(number.denominator);
}

template <class Traits, std::int64_t N, std::int64_t D>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& stream, Ratio<N, D> number) {
  return stream << to_string(number);
}

}  // namespace estoc
