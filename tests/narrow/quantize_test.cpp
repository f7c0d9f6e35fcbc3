// Quantising to integers and FP4, and back.
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "narrow/weights.hpp"
#include "support/random.hpp"

namespace estoc::test {
namespace {

using enum DType;
using NarrowQuantize = DeviceTest;

/// A weight [N, K], where `narrow_factors` gives its transpose.
FactorSpec weight_of(DType codes, std::int64_t group, DType scales) {
  FactorSpec spec = narrow_factors(bf16, codes, group, scales).b;
  spec.storage = {};
  spec.scaling->block = {1, group};
  return spec;
}

std::vector<double> all_codes(DType type) {
  if (type == e2m1) return {-6, -4, -3, -2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4, 6};
  std::vector<double> codes(std::size_t{1} << size_in_bits(type));
  std::iota(codes.begin(), codes.end(), type == s4 || type == s8 ? -std::ssize(codes) / 2 : 0);
  return codes;
}

struct Quantized {
  Quantized(const FactorSpec& spec, const Dims& shape) : x(f32, shape), out(spec, shape, device()) {}

  void run() {
    x.upload();
    quantize(x.view(), *out.operand().scaled(), {.pow2 = out.scales->type() == e8m0});
    for (std::optional<Array>* part : {&out.scales, &out.zeros, &out.tensor_scale}) {
      if (!*part) continue;
      (*part)->download();
      EXPECT_TRUE((*part)->guards_intact());
    }
    out.values.download();
    EXPECT_TRUE(out.values.guards_intact());
  }

  /// What one code more stands for, in an element's block.
  [[nodiscard]] double step(Index at) const {
    return out.scales->get(out.block_of(at)) * (out.tensor_scale ? out.tensor_scale->get({at.batch, 0, 0}) : 1);
  }

  Array x;
  Factor out;
};

void expect_nearest_codes(const Quantized& result) {
  const std::vector<double> codes = all_codes(result.out.values.type());
  result.x.for_each([&](Index at) {
    const double zero = result.out.zeros ? result.out.zeros->get(result.out.block_of(at)) : 0;
    const double wanted = result.x.get(at) / result.step(at) + zero;
    double least = INFINITY;
    for (const double code : codes) least = std::min(least, std::abs(code - wanted));
    ASSERT_LE(std::abs(result.out.values.get(at) - wanted), least + 1e-4) << at;
  });
}

void expect_tight_scales(const Quantized& result) {
  const Factor& out = result.out;
  const std::vector<double> codes = all_codes(out.values.type());
  std::map<std::int64_t, Interval> ranges;
  result.x.for_each([&](Index at) {
    Interval& range = ranges[out.scales->position(out.block_of(at))];
    range = {std::min(range.low, result.x.get(at)), std::max(range.high, result.x.get(at))};
  });
  const DType type = out.scales->type();
  const double rounding = type == e4m3 ? 0x1p-4 : type == bf16 ? 0x1p-8 : type == f16 ? 0x1p-11 : 0;
  result.x.for_each([&](Index at) {
    const Interval range = ranges[out.scales->position(out.block_of(at))];
    const double exact = out.zeros ? (range.high - range.low) / (codes.back() - codes.front())
                                   : std::max(range.high, -range.low) / codes.back();
    ASSERT_GE(result.step(at), exact * (1 - rounding - 1e-6)) << at;
    ASSERT_LE(result.step(at), exact * (type == e8m0 ? 2 : 1 + rounding + 1e-6)) << at;
    if (out.zeros) {
      ASSERT_NEAR(out.zeros->get(out.block_of(at)), codes.front() - range.low / result.step(at), 1) << at;
    }
  });
}

TEST_F(NarrowQuantize, EachCodeIsTheNearestUnderATightScale) {
  FactorSpec transposed = narrow_factors(bf16, u4, 32, f16).b;
  transposed.scaling->origin[0] = 6;
  FactorSpec shifted = weight_of(s4, 64, f32);
  shifted.scaling->zeros = s8;
  for (const FactorSpec& spec :
       {weight_of(u4, 128, bf16), weight_of(s4, 32, f16), weight_of(s8, whole, f32), weight_of(u8, 64, f32),
        weight_of(e2m1, 32, e8m0), weight_of(e2m1, 16, e4m3), transposed, shifted}) {
    SCOPED_TRACE(testing::Message() << spec);
    Quantized result(spec, {2, 35, 141});
    Random random(7);
    result.x.for_each([&](Index at) { result.x.set(at, random.uniform(-1, 2) * static_cast<double>(1 + at.batch)); });
    result.run();
    ASSERT_NO_FATAL_FAILURE(expect_nearest_codes(result));
    ASSERT_NO_FATAL_FAILURE(expect_tight_scales(result));

    Array back(f32, {2, 35, 141});
    dequantize(*result.out.operand().scaled(), back.view());
    EXPECT_TRUE(holds_within(back, [&](Index at) {
      const double value = result.out.value(at);
      return Interval{value - std::abs(value) * 0x1p-23, value + std::abs(value) * 0x1p-23};
    }));
  }
}

TEST_F(NarrowQuantize, Nvfp4TakesItsLargestBlockToTheTopOfE4m3) {
  Quantized result(weight_of(e2m1, 16, e4m3), {1, 48});
  result.x.fill([](Index at) { return at.column == 0 ? 2.625 : at.column == 1 ? -0.4375 : at.column < 32 ? 0 : 1e-9; });
  result.run();
  EXPECT_EQ(result.out.tensor_scale->get({}), 0x1p-10);
  EXPECT_EQ(result.out.scales->get({}), 448);
  EXPECT_EQ(result.out.values.bits({}), 0xa7U);
  EXPECT_EQ(result.out.scales->get({0, 0, 1}), 0x1p-9) << "no scale may be 0";
  EXPECT_EQ(result.out.value({0, 0, 40}), 0);
}

TEST_F(NarrowQuantize, ABlockThatIsNotFiniteStandsForNan) {
  for (const FactorSpec& spec : {weight_of(e2m1, 32, e8m0), weight_of(u4, 32, f16), weight_of(s8, 32, f32)}) {
    for (const double special : {NAN, -INFINITY}) {
      Quantized result(spec, {2, 32});
      result.x.fill([&](Index at) { return at.row == 0 && at.column == 5 ? special : 1.5; });
      result.run();
      EXPECT_TRUE(std::isnan(result.out.value({0, 0, 5}))) << spec;
      EXPECT_NEAR(result.out.value({0, 1, 5}), 1.5, 1e-3) << spec;
    }
  }
}

TEST_F(NarrowQuantize, AnOddRowLeavesTheRestOfItsLastByte) {
  Quantized result(weight_of(s4, 16, f32), {1, 3});
  result.x.fill(0);
  result.run();
  EXPECT_EQ(result.out.values.bits({0, 0, 2}), 0xf0U);
}

}  // namespace
}  // namespace estoc::test
