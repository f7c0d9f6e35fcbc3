#pragma once

#include <cstdint>

namespace estoc {

/// NaN propagates through all of them, and is what `argmin` and `argmax` find first. `max` prefers +0 and `min` -0.
/// Ties go to the first index.
enum class Reduction : std::uint8_t { sum, mean, prod, min, max, absmax, sumsq, argmin, argmax };

/// The enumerator's spelling, such as "absmax".
constexpr const char* name_of(Reduction reduction) {
  constexpr const char* names[]{"sum", "mean", "prod", "min", "max", "absmax", "sumsq", "argmin", "argmax"};
  return reduction <= Reduction::argmax ? names[static_cast<int>(reduction)] : "an unknown reduction";
}

}  // namespace estoc
