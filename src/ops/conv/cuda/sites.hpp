// From an index of a convolution's matrices to a place in a tensor.
#pragma once

#include <cstdint>

#include <estoc/numeric/device/fast_divisor.hpp>

namespace estoc::detail {

/// A pixel as (image, depth, row, column), or a term of a filter as (its tap along three axes, channel).
struct Digits {
  static constexpr int count = 4;
  int values[count];
};

/// Counts in `Digits`, of which the last is fastest and the first has no limit.
struct Numbering {
  FastDivisor<std::uint32_t> radices[Digits::count - 1];

  [[nodiscard]] ESTOC_DEVICE Digits digits_of(int index) const {
    Digits digits;
    auto rest = static_cast<std::uint32_t>(index);
    ESTOC_UNROLL
    for (int place = Digits::count - 1; place > 0; --place) {
      const Division<std::uint32_t> division = radices[place - 1].divmod(rest);
      digits.values[place] = static_cast<int>(division.remainder);
      rest = division.quotient;
    }
    digits.values[0] = static_cast<int>(rest);
    return digits;
  }

  /// To those of the next index, with no division.
  ESTOC_DEVICE void advance(Digits& digits) const {
    ESTOC_UNROLL
    for (int place = Digits::count - 1; place > 0; --place) {
      if (++digits.values[place] < static_cast<int>(radices[place - 1].divisor())) return;
      digits.values[place] = 0;
    }
    ++digits.values[0];
  }
};

struct DigitStrides {
  std::int64_t values[Digits::count] = {};

  [[nodiscard]] ESTOC_DEVICE std::int64_t offset(const Digits& digits) const {
    std::int64_t sum = 0;
    ESTOC_UNROLL
    for (int place = 0; place < Digits::count; ++place) sum += digits.values[place] * values[place];
    return sum;
  }
};

/// Where along one axis of x an output and a tap meet: at `first + output * stride + tap * dilation`.
struct Window {
  int first = 0;
  int stride = 1;
  int dilation = 1;
  int taps = 1;
  int inputs = 1;
  int outputs = 1;

  [[nodiscard]] ESTOC_DEVICE int position(int output, int tap = 0) const {
    return first + output * stride + tap * dilation;
  }
  [[nodiscard]] ESTOC_DEVICE bool holds(int position) const {
    return static_cast<unsigned>(position) < static_cast<unsigned>(inputs);
  }
};

struct Quotient {
  int whole;
  int rest;
};

/// Of an index that is not negative.
ESTOC_DEVICE Quotient divide(int index, const FastDivisor<std::uint32_t>& divisor) {
  const auto [whole, rest] = divisor.divmod(static_cast<std::uint32_t>(index));
  return {static_cast<int>(whole), static_cast<int>(rest)};
}

}  // namespace estoc::detail
