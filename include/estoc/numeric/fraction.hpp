#pragma once

#include <cstdint>

#include "estoc/config.hpp"
#include "estoc/numeric/arithmetic.hpp"

namespace estoc {

/// A rational number as a value: what a Ratio holds in its type, for code that also runs on run-time input.
template <class Integer = std::int64_t>
struct Fraction {
  Integer numerator = 0;
  Integer denominator = 1;
};

/// The same number in lowest terms, with a positive denominator. The denominator must not be 0.
template <class Integer>
ESTOC_HOST_DEVICE constexpr Fraction<Integer> lowest_terms(Fraction<Integer> fraction) {
  const auto divisor = gcd<Integer, Integer, Integer>(fraction.numerator, fraction.denominator);
  const Integer signed_divisor = fraction.denominator < 0 ? -divisor : divisor;
  return {fraction.numerator / signed_divisor, fraction.denominator / signed_divisor};
}

}  // namespace estoc
