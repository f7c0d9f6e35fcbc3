// An extremum of narrow integers needs no more bits than they have, and a vector holds up to eight times as many of
// them as of s64. So the CPU does not widen them.
#pragma once

#include <cstdint>

#include "ops/reduce/reducers.hpp"

namespace estoc::detail::cpu {

/// The type of the elements that `fold` is given.
constexpr DType folded_type(DType x, Reduction reduction) {
  return picks_a_term(reduction) && is_integer(x) ? x : value_type(x, reduction);
}

/// A reducer like `Extremum`, whose values and keys are the elements' bits. So s8 and u8 share their code.
template <class Bits>
class NarrowExtremum {
 public:
  using Value = Bits;
  using Accumulator = Bits;

  constexpr NarrowExtremum(Reduction reduction, DType type)
      : unless_magnitudes_(type != DType::u8 && reduction == Reduction::absmax ? 0 : all),
        sign_(type != DType::u8 && reduction != Reduction::absmax ? all / 2 + 1 : 0),
        reversal_(reduction == Reduction::min || reduction == Reduction::argmin ? all : 0) {}

  [[nodiscard]] constexpr Bits identity() const { return 0; }

  /// Without a sign, a magnitude is the lesser of an element and its negative.
  [[nodiscard]] constexpr Bits enter(Bits bits, std::int64_t /*index*/) const {
    return min(static_cast<Bits>(bits ^ (sign_ ^ reversal_)), static_cast<Bits>(-bits | unless_magnitudes_));
  }

  constexpr Bits operator()(Bits a, Bits b) const { return max(a, b); }

  [[nodiscard]] constexpr std::int64_t result(Bits key) const {
    return std::int64_t{static_cast<Bits>(key ^ reversal_)} - sign_;
  }

 private:
  static constexpr auto all = static_cast<Bits>(-1);

  Bits unless_magnitudes_;
  Bits sign_;
  Bits reversal_;
};

}  // namespace estoc::detail::cpu
