#pragma once

#include <cstdint>

namespace estoc {

/// NaN propagates through all of them, and is what `argmin` and `argmax` find first. `max` prefers +0 and `min` -0.
/// Ties go to the first index.
enum class Reduction : std::uint8_t { sum, mean, prod, min, max, absmax, sumsq, argmin, argmax };

}  // namespace estoc
