#include "support/quantized.hpp"

#include <algorithm>
#include <cmath>

namespace estoc::test {
namespace {

constexpr std::uint64_t nan_code = 0x7f;
constexpr std::uint64_t sign_bit = 0x80;

std::vector<double> tabulate_magnitudes(int steps, int least_exponent, int last_code) {
  std::vector<double> magnitudes;
  for (int code = 0; code <= last_code; ++code) {
    const double fraction = static_cast<double>(code % steps) / steps;
    magnitudes.push_back(code < steps ? std::ldexp(fraction, least_exponent)
                                      : std::ldexp(1 + fraction, least_exponent + code / steps - 1));
  }
  return magnitudes;
}

/// Grows with the code's value.
int rank_of(std::uint64_t code, Zeros zeros) {
  const auto magnitude = static_cast<int>(code & ~sign_bit);
  return code < sign_bit ? magnitude : -magnitude - (zeros == Zeros::keep_their_sign ? 1 : 0);
}

double scale_for(double amax, const Array& codes, const Array& scales, const QuantizeOptions& options) {
  const auto largest = static_cast<float>(magnitudes_of(codes.type()).back());
  const float scale = std::max(static_cast<float>(amax), options.eps) / largest;
  if (!std::isfinite(scale)) return scales.type() == DType::e8m0 ? std::nan("") : scale;
  if (!options.pow2) return scale;
  float power = 0x1p-126F;
  while (power < scale) power *= 2;
  return power;
}

/// `amax` becomes the range of the largest magnitude among its values and one more.
void include(Interval& amax, const Interval& value) {
  if (!value.written) return;
  const double least = value.low > 0 ? value.low : value.high < 0 ? -value.high : 0;
  if (std::isnan(value.low)) amax.low = amax.high = value.low;
  amax = {std::max(amax.low, least), std::max({amax.high, -value.low, value.high}), amax.or_nan || value.or_nan};
}

}  // namespace

const std::vector<double>& magnitudes_of(DType type) {
  static const std::vector<double> of_e4m3 = tabulate_magnitudes(8, -6, 0x7e);
  static const std::vector<double> of_e5m2 = tabulate_magnitudes(4, -14, 0x7b);
  return type == DType::e4m3 ? of_e4m3 : of_e5m2;
}

std::uint64_t nearest_code(const std::vector<double>& magnitudes, float value) {
  const double magnitude = std::min<double>(std::abs(value), magnitudes.back());
  std::size_t code = std::lower_bound(magnitudes.begin(), magnitudes.end(), magnitude) - magnitudes.begin();
  if (code > 0) {
    const double middle = (magnitudes[code - 1] + magnitudes[code]) / 2;
    if (magnitude < middle || (magnitude == middle && code % 2 == 1)) --code;
  }
  return code | (std::signbit(value) ? sign_bit : 0);
}

void round_to_e4m3(std::vector<double>& values, std::int64_t columns, const std::array<std::int64_t, 2>& block) {
  const std::vector<double>& magnitudes = magnitudes_of(DType::e4m3);
  const auto block_of = [&](std::int64_t at) { return at / columns / block[0] * columns + at % columns / block[1]; };
  std::vector<float> largest(values.size(), QuantizeOptions{}.eps);
  for (std::int64_t at = 0; at < std::ssize(values); ++at) {
    float& amax = largest[block_of(at)];
    if (!std::isnan(amax) && !(std::abs(values[at]) <= amax)) amax = static_cast<float>(std::abs(values[at]));
  }
  for (std::int64_t at = 0; at < std::ssize(values); ++at) {
    const float scale = largest[block_of(at)] / static_cast<float>(magnitudes.back());
    const float ratio = static_cast<float>(values[at]) / scale;
    values[at] =
        std::isnan(ratio) ? ratio : std::copysign(magnitudes[nearest_code(magnitudes, std::abs(ratio))], ratio) * scale;
  }
}

testing::AssertionResult holds_quantized(Array& codes, Array& scales, const Scaled& shape,
                                         const QuantizeOptions& options, const std::function<Interval(Index)>& expected,
                                         Zeros zeros) {
  const auto block_of = [&](Index at) {
    return Index{at.batch, (at.row + shape.origin[0]) / shape.block[0], (at.column + shape.origin[1]) / shape.block[1]};
  };
  std::vector<Interval> values;
  values.reserve(codes.size());
  std::vector<Interval> amaxes(scales.size(), unwritten);
  codes.for_each([&](Index at) { include(amaxes[scales.position(block_of(at))], values.emplace_back(expected(at))); });
  testing::AssertionResult result = holds_within(scales, [&](Index at) {
    Interval range = amaxes[scales.position(at)];
    for (double* end : {&range.low, &range.high}) *end = scale_for(*end, codes, scales, options);
    return range;
  });
  if (!result) return result << "\nin the scales";

  codes.download();
  const std::vector<double>& magnitudes = magnitudes_of(codes.type());
  codes.for_each([&](Index at) {
    const Interval& value = values[codes.position(at)];
    const std::uint64_t code = codes.bits(at);
    const auto scale = static_cast<float>(scales.get(block_of(at)));
    // Its NaN stands for infinity too, so it does not say what the codes were divided by.
    if (value.written && scales.type() == DType::e8m0 && std::isnan(scale)) return;
    const auto code_of = [&](double end) {
      const float ratio = options.reciprocal ? static_cast<float>(end) * (1 / scale) : static_cast<float>(end) / scale;
      return std::isnan(ratio) ? nan_code : nearest_code(magnitudes, ratio);
    };
    const std::uint64_t low = code_of(value.low);
    const std::uint64_t high = value.high == value.low ? low : code_of(value.high);
    const bool between = low != nan_code && high != nan_code && rank_of(low, zeros) <= rank_of(code, zeros) &&
                         rank_of(code, zeros) <= rank_of(high, zeros);
    const bool right = between || code == low || code == high || (value.or_nan && code == nan_code);
    if (!result || (value.written ? right : codes.is_poison(at))) return;
    result = testing::AssertionFailure() << at << " is code " << code;
    if (value.written) {
      result << ", not " << low << " to " << high << ", for " << value.low << " to " << value.high << " over " << scale;
    } else {
      result << ", but it must not be written";
    }
  });
  return result ? codes.guards_intact() : result;
}

}  // namespace estoc::test
