// Integers of 4 bits. numeric/packed.hpp stores them two to a byte.
#pragma once

#include <cstdint>
#include <type_traits>

#include "estoc/config.hpp"
#include "estoc/numeric/floats.hpp"

namespace estoc {

/// An integer in the low 4 bits of a byte, in two's complement if `Signed`. Like a `NarrowFloat` it has no arithmetic,
/// and is uninitialised unless written `T{}`. Converting from it is exact.
template <bool Signed>
struct Int4 {
  using Storage = std::uint8_t;
  static constexpr int lowest = Signed ? -8 : 0;
  static constexpr int highest = lowest + 15;

  Storage bits;

  Int4() = default;

  /// Saturates. A floating-point number rounds to nearest with ties to even, and NaN becomes 0.
  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  ESTOC_HOST_DEVICE constexpr explicit Int4(Number value) : bits(static_cast<Storage>(nearest(value) & 15)) {}

  [[nodiscard]] ESTOC_HOST_DEVICE static constexpr Int4 from_bits(Storage pattern) { return Int4(value_of(pattern)); }

  ESTOC_HOST_DEVICE constexpr explicit operator int() const { return value_of(bits); }
  ESTOC_HOST_DEVICE constexpr explicit operator float() const { return static_cast<float>(value_of(bits)); }
  ESTOC_HOST_DEVICE constexpr explicit operator double() const { return value_of(bits); }

  ESTOC_HOST_DEVICE constexpr bool operator==(const Int4& other) const { return bits == other.bits; }

 private:
  ESTOC_HOST_DEVICE static constexpr int value_of(Storage code) { return ((code - lowest) & 15) + lowest; }

  template <class Number>
  ESTOC_HOST_DEVICE static constexpr int nearest(Number value) {
    if (value >= Number{highest}) return highest;
    if constexpr (std::is_signed_v<Number>) {
      if (value <= Number{lowest}) return lowest;
    }
    if constexpr (std::is_floating_point_v<Number>) {
      if (!(value > lowest)) return 0;  // Only NaN is left to fail this.
      const int truncated = static_cast<int>(value);
      const int sign = value < 0 ? -1 : 1;
      const Number excess = (value - static_cast<Number>(truncated)) * static_cast<Number>(sign);
      return excess > Number{0.5} || (excess == Number{0.5} && truncated % 2 != 0) ? truncated + sign : truncated;
    } else {
      return static_cast<int>(value);
    }
  }
};

using u4 = Int4<false>;
using s4 = Int4<true>;

template <bool Signed>
inline constexpr int bits_of<Int4<Signed>> = 4;

}  // namespace estoc
