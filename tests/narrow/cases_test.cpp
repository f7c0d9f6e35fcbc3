// Narrow weights with known results: inputs that broke other libraries, and every code with every kind of scale.
#include <cmath>
#include <tuple>

#include <estoc/detail/element.hpp>

#include "narrow/weights.hpp"

namespace estoc::test {
namespace {

using enum DType;
using NarrowCases = DeviceTest;

TEST_F(NarrowCases, AZeroPointOfZeroIsZero) {
  GemmCase problem = product_with(narrow_factors(f16, u4, 128, f16), 1, 8, 128);
  problem.a.values.fill(1);
  problem.b.values.fill(3);
  problem.b.zeros->fill(0);
  problem.b.scales->fill(0.5);
  expect_every_kernel_gives(problem, 192);
}

TEST_F(NarrowCases, ScatteredGroupsHoldInShards) {
  Factors factors = narrow_factors(bf16, u4, 128, f16);
  factors.b.scaling->scattered = true;
  GemmCase problem = product_with(factors, 1, 8, 256);
  problem.a.values.fill([](Index at) { return at.column < 128 ? 1 : 0; });
  problem.b.values.fill(6);
  problem.b.zeros->fill(5);
  problem.b.scales->fill([](Index at) { return at.row == 0 ? 1 : 3; });
  problem.b.group_index->fill([](Index at) { return at.column % 2; });
  const Scaled weight = *problem.b.operand().scaled();
  for (const std::int64_t first : {0, 128}) {
    gemm(problem.a.values.view().slice(1, first, first + 128), weight.slice(0, first, first + 128), problem.d.view());
    EXPECT_TRUE(holds(problem.d, first == 0 ? 256 : 0));
  }
  expect_every_kernel_gives(problem, 256);
}

TEST_F(NarrowCases, ShardsMayCutAGroup) {
  constexpr std::int64_t shard = 7392;
  for (const std::int64_t group : {whole, std::int64_t{128}}) {
    GemmCase problem = product_with(narrow_factors(bf16, u4, group, bf16), 1, 8, 4 * shard);
    problem.a.values.fill(1);
    problem.b.values.fill(9);
    problem.b.zeros->fill(8);
    problem.b.scales->fill(1);
    for (std::int64_t first = 0; first < 4 * shard; first += shard) {
      const View x = problem.a.values.view().slice(1, first, first + shard);
      const Scaled part = problem.b.operand().scaled()->slice(0, first, first + shard);
      const Prepacked packed_part = prepack(part.transposed()).transposed();
      for (const Operand weight : {Operand(part), Operand(packed_part)}) {
        problem.reset_output();
        gemm(x, weight, problem.d.view());
        EXPECT_TRUE(holds(problem.d, shard)) << "from " << first << " in groups of " << group;
      }
    }
  }
}

TEST_F(NarrowCases, ScaledBytesNeverWrap) {
  for (const std::int64_t k : {131'056, 131'072}) {
    Factors factors = narrow_factors(s8, s8, whole, f32);
    factors.a.scaling = {.block = {1, whole}};
    GemmCase problem = product_with(factors, 1, 8, k);
    for (Factor* factor : {&problem.a, &problem.b}) {
      factor->values.fill([](Index /*at*/) { return -128; });
      factor->scales->fill([](Index /*at*/) { return 0x1p-7; });
    }
    problem.call(problem.options());
    EXPECT_TRUE(holds(problem.d, static_cast<double>(k)));
  }
}

TEST_F(NarrowCases, Nvfp4DoesNotOverflowF16BeforeItsTensorScale) {
  GemmCase problem({.m = 1, .n = 8, .k = 128, .factors = narrow_factors(f16, e2m1, 16, e4m3), .d_type = f16});
  problem.a.values.fill(1);
  problem.b.values.fill(6);
  problem.b.scales->fill(448);
  problem.b.tensor_scale->fill(0x1p-10);
  expect_every_kernel_gives(problem, 336);
}

TEST_F(NarrowCases, Mxfp4ScalesMayLieOutsideF16) {
  for (const double scale : {0x1p-20, 0x1p-127, 0x1p100}) {
    GemmCase problem = product_with(narrow_factors(f16, e2m1, 32, e8m0), 1, 8, 32);
    problem.a.values.fill(1024);
    problem.b.values.fill(4);
    problem.b.scales->fill(scale);
    expect_every_kernel_gives(problem, 0x1p17 * scale);
  }
}

TEST_F(NarrowCases, ANanScaleOrCodeSpoilsOnlyItsOwnFeature) {
  for (const Factors& factors : {narrow_factors(bf16, e2m1, 32, e8m0), narrow_factors(f16, e2m1, 16, e4m3),
                                 narrow_factors(bf16, e4m3, 128, f32), narrow_factors(f16, s4, 32, f16)}) {
    GemmCase problem = product_with(factors, 3, 8, 256);
    const bool in_code = factors.b.type == e4m3;
    problem.a.values.fill(1);
    problem.b.values.fill([&](Index at) { return in_code && at.row == 77 && at.column == 2 ? NAN : 1; });
    problem.b.scales->fill([&](Index at) { return !in_code && at.row == 1 && at.column == 2 ? NAN : 1; });
    if (problem.b.tensor_scale) problem.b.tensor_scale->fill(1);
    for_every_kernel(problem, [&](bool /*packs*/) {
      EXPECT_TRUE(holds(problem.d, [](Index at) { return at.column == 2 ? NAN : 256; })) << factors.b;
    });
  }
}

/// The number with these bits, or 1 in the place of one that is not finite.
double finite_number(DType type, std::uint16_t bits) {
  const double number = type == e8m0   ? std::ldexp(1, bits % 255 - 127)
                        : type == e2m1 ? static_cast<double>(estoc::e2m1::from_bits(bits % 16))
                        : type == u4   ? bits % 16
                        : type == s4   ? bits % 16 - 8
                        : type == u8   ? bits % 256
                        : type == s8   ? bits % 256 - 128
                                       : detail::load<double>({&bits, type}, 0, 0, 0);
  return std::isfinite(number) ? number : 1;
}

class EveryValue : public DeviceTest, public testing::WithParamInterface<std::tuple<DType, DType, DType, int>> {};

// A is the identity, so D is the weights. Each column holds every code, under a scale of its own and half of that.
TEST_P(EveryValue, IsWidenedWithinTheActivationsPrecision) {
  const auto [a, codes, scales, group] = GetParam();
  const std::int64_t depth = std::max(1 << size_in_bits(codes), 2 * group);
  GemmCase problem = product_with(narrow_factors(a, codes, group, scales), depth, 256, depth);
  problem.a.values.fill([](Index at) { return at.row == at.column ? 1 : 0; });
  problem.b.values.fill([codes = codes](Index at) { return finite_number(codes, at.row + at.column); });
  problem.b.scales->fill([scales = scales](Index at) {
    // Both signs, subnormal numbers and each exponent, short of those whose weights would overflow FP32.
    const auto bits = static_cast<std::uint16_t>(size_of(scales) == 1 ? at.column : at.column * 257);
    return std::fmod(finite_number(scales, bits), 0x1p116) / (at.row % 2 == 0 || scales == e8m0 ? 1 : 2) +
           (scales == e8m0 && at.column >= 243 ? 1 : 0);
  });
  for_every_kernel(problem, [&, a = a, codes = codes](bool packs) {
    const double precision = !packs || !on_gpu() || codes == e2m1 || a == e4m3 ? 0x1p-22 : a == f16 ? 0x1p-10 : 0x1p-7;
    EXPECT_TRUE(holds_within(problem.d, [&](Index at) {
      const double weight = problem.b.value(at);
      const double error = std::abs(weight) * precision + 0x1p-149;
      return Interval{weight - error, weight + error};
    }));
  });
}

std::string name_of_format(const testing::TestParamInfo<EveryValue::ParamType>& info) {
  const auto [a, codes, scales, group] = info.param;
  return std::string(name_of(a)) + "_" + name_of(codes) + "_" + name_of(scales) + "_" + std::to_string(group);
}

INSTANTIATE_TEST_SUITE_P(Narrow, EveryValue,
                         testing::Values(std::tuple(bf16, u4, bf16, 128), std::tuple(f16, u4, f16, 32),
                                         std::tuple(f16, s4, bf16, 128), std::tuple(bf16, s4, f16, 16),
                                         std::tuple(e4m3, s4, bf16, 128), std::tuple(bf16, s8, bf16, 128),
                                         std::tuple(f16, s8, f16, 128), std::tuple(bf16, u8, f16, 128),
                                         std::tuple(f16, u8, bf16, 128), std::tuple(bf16, e4m3, bf16, 128),
                                         std::tuple(f16, e4m3, f16, 128), std::tuple(bf16, e2m1, e8m0, 32),
                                         std::tuple(f16, e2m1, e8m0, 32), std::tuple(bf16, e2m1, e4m3, 16),
                                         std::tuple(f16, e2m1, e4m3, 16)),
                         name_of_format);

}  // namespace
}  // namespace estoc::test
