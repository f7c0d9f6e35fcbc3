// What a quantiser must write, by a computation that shares no code with the library.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "support/array.hpp"

namespace estoc::test {

/// The finite magnitudes of an FP8 type, indexed by their codes.
const std::vector<double>& magnitudes_of(DType type);

/// Ties go to even, and large values saturate. `value` is not NaN.
std::uint64_t nearest_code(const std::vector<double>& magnitudes, float value);

/// Replaces a row-major matrix with what it stands for once quantised with the default options.
void round_to_e4m3(std::vector<double>& values, std::int64_t columns, const std::array<std::int64_t, 2>& block);

enum class Zeros : std::uint8_t { keep_their_sign, have_either_sign };

/// Downloads both arrays. It passes if they hold what the options make of some FP32 values inside the intervals, and so
/// checks every bit if those are single numbers. `shape` gives the blocks.
testing::AssertionResult holds_quantized(Array& codes, Array& scales, const Scaled& shape,
                                         const QuantizeOptions& options, const std::function<Interval(Index)>& expected,
                                         Zeros zeros);

}  // namespace estoc::test
