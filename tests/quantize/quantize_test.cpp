// The quantiser against a computation that shares no code with it, bit for bit.
#include <algorithm>
#include <cmath>
#include <limits>

#include "support/draw.hpp"
#include "support/gemm_case.hpp"

namespace estoc::test {
namespace {

using enum DType;
using Quantize = DeviceTest;

constexpr double infinity = std::numeric_limits<double>::infinity();

/// The finite magnitudes of an FP8 type, indexed by their codes.
std::vector<double> magnitudes_of(DType type) {
  const int steps = type == e4m3 ? 8 : 4;
  const int least_exponent = type == e4m3 ? -6 : -14;
  std::vector<double> magnitudes;
  for (int code = 0; code <= (type == e4m3 ? 0x7e : 0x7b); ++code) {
    const double fraction = static_cast<double>(code % steps) / steps;
    magnitudes.push_back(code < steps ? std::ldexp(fraction, least_exponent)
                                      : std::ldexp(1 + fraction, least_exponent + code / steps - 1));
  }
  return magnitudes;
}

std::uint64_t nearest_code(const std::vector<double>& magnitudes, float value) {
  if (std::isnan(value)) return 0x7f;
  const double magnitude = std::min<double>(std::abs(value), magnitudes.back());
  std::size_t code = std::lower_bound(magnitudes.begin(), magnitudes.end(), magnitude) - magnitudes.begin();
  if (code > 0) {
    const double middle = (magnitudes[code - 1] + magnitudes[code]) / 2;
    if (magnitude < middle || (magnitude == middle && code % 2 == 1)) --code;
  }
  return code | (std::signbit(value) ? 0x80 : 0);
}

float expected_scale(float amax, float largest, const QuantizeOptions& options) {
  if (!std::isfinite(amax)) return amax;
  const float scale = std::max(amax, options.eps) / largest;
  if (!options.pow2) return scale;
  float power = 0x1p-126F;
  while (power < scale) power *= 2;
  return power;
}

testing::AssertionResult quantizes(const Array& x, const FactorSpec& spec, const QuantizeOptions& options = {}) {
  Factor out(spec, x.batches(), x.rows(), x.columns(), device());
  quantize(x.view(), *out.operand().scaled(), options);

  const Scaling& scaling = *spec.scaling;
  const auto block_of = [&](Index at) {
    return Index{at.batch, (at.row + scaling.origin[0]) / scaling.block[0],
                 (at.column + scaling.origin[1]) / scaling.block[1]};
  };
  const std::vector<double> magnitudes = magnitudes_of(spec.type);
  Array scales(f32, out.scales->view().shape(), {}, Device::cpu());
  scales.fill(0);
  x.for_each([&](Index at) {
    const double magnitude = std::abs(x.get(at));
    if (std::isnan(magnitude) || magnitude > scales.get(block_of(at))) scales.set(block_of(at), magnitude);
  });
  scales.fill([&](Index at) {
    return expected_scale(static_cast<float>(scales.get(at)), static_cast<float>(magnitudes.back()), options);
  });
  testing::AssertionResult result = holds(*out.scales, [&](Index at) { return scales.get(at); });
  if (!result) return result << "\nin the scales";

  out.values.download();
  x.for_each([&](Index at) {
    const auto value = static_cast<float>(x.get(at));
    const auto scale = static_cast<float>(scales.get(block_of(at)));
    const std::uint64_t code = nearest_code(magnitudes, options.reciprocal ? value * (1 / scale) : value / scale);
    if (!result || out.values.bits(at) == code) return;
    result = testing::AssertionFailure() << at << " is code " << out.values.bits(at) << ", not " << code << ", for "
                                         << value << " over " << scale;
  });
  return result ? out.values.guards_intact() : result;
}

/// Magnitudes over many powers of two, so that subnormal codes and zeros come up.
void fill_widely(Array& x, Random& random) {
  x.fill([&](Index) {
    const double fraction = random.uniform(-1, 1);
    return std::ldexp(fraction, static_cast<int>(random.between(-24, 6)));
  });
}

TEST_F(Quantize, TheUsualBlocksWithEveryTypeAndOption) {
  Random random(1);
  for (const DType input : {f32, f16, bf16}) {
    Array x(input, {131, 400});
    fill_widely(x, random);
    for (const DType output : {e4m3, e5m2}) {
      for (const std::int64_t block_rows : {1, 128}) {
        const FactorSpec out{output, {}, Scaling{{block_rows, 128}, block_rows == 1 ? by_columns : packed}};
        EXPECT_TRUE(quantizes(x, out));
        EXPECT_TRUE(quantizes(x, out, {.pow2 = true}));
        EXPECT_TRUE(quantizes(x, out, {.eps = 40, .reciprocal = true}));
      }
    }
  }
}

TEST_F(Quantize, TiesGoToEvenAndTheirNeighboursDoNot) {
  for (const DType output : {e4m3, e5m2}) {
    const std::vector<double> magnitudes = magnitudes_of(output);
    // Each row holds the largest value, so its scale is 1.
    Array x(f32, {6, 128});
    x.fill([&](Index at) -> double {
      const auto code = static_cast<std::size_t>(at.column);
      if (code + 1 >= magnitudes.size()) return magnitudes.back();
      const auto tie = static_cast<float>((magnitudes[code] + magnitudes[code + 1]) / 2);
      const float value = std::nextafter(tie, tie * static_cast<float>(at.row % 3));
      return at.row < 3 ? value : -value;
    });
    EXPECT_TRUE(quantizes(x, {output, {}, Scaling{{1, 128}}}));
  }
}

TEST_F(Quantize, SpecialValuesStayInTheirOwnBlocks) {
  const std::vector<double> specials{std::nan(""), infinity, -infinity, -0.0, 3e38, 1e-40};
  for (const DType input : {f32, f16, bf16}) {
    Array x(input, {12, 384});
    x.fill([&](Index at) {
      const double others = at.row < 6 ? 1.5 : -0.0;
      return at.column == 130 + 9 * at.row ? specials[at.row % 6] : others;
    });
    for (const DType output : {e4m3, e5m2}) {
      EXPECT_TRUE(quantizes(x, {output, {}, Scaling{{1, 128}}}));
      EXPECT_TRUE(quantizes(x, {output, {}, Scaling{{1, 128}}}, {.eps = 1e-33F, .pow2 = true, .reciprocal = true}));
    }
  }
}

TEST_F(Quantize, RandomProblems) {
  const std::int64_t cases = fuzz_cases(simulated() ? 60 : 300);
  for (std::int64_t number = 0; number < cases; ++number) {
    Random random(number);
    Dims shape{any_extent(random, 140), any_extent(random, 400)};
    if (random.one_in(4)) shape = {random.between(2, 3), shape[0], shape[1]};
    const DType input = random.pick({f32, f16, bf16});
    Array x(input, shape, random.one_in(2) ? any_input_storage(random) : Storage{});
    fill_widely(x, random);
    const Blocks blocks = random.one_in(3) ? Blocks{{random.pick({1, 128}), 128}} : any_blocks(random);
    const FactorSpec out{random.pick({e4m3, e5m2}), random.one_in(2) ? any_output_storage(random) : Storage{},
                         Scaling{blocks.block, any_output_storage(random), blocks.origin}};
    const QuantizeOptions options{.eps = random.pick({1e-10F, 1e-4F, 3.0F}),
                                  .pow2 = random.one_in(3),
                                  .reciprocal = random.one_in(3),
                                  .max_threads = static_cast<int>(random.between(0, 3))};
    ASSERT_TRUE(quantizes(x, out, options)) << "case " << number << ": " << to_string(shape) << " " << name_of(input)
                                            << " in blocks of " << blocks.block[0] << "x" << blocks.block[1];
  }
}

}  // namespace
}  // namespace estoc::test
