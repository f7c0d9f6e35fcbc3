// What `prepack` promises of its result, beyond the products that the GEMM's tests check.
#include <numeric>

#include "narrow/weights.hpp"
#include "support/random.hpp"

namespace estoc::test {
namespace {

using enum DType;
using Prepack = DeviceTest;

/// 4-bit integers whose zero points have the same type, as checkpoints store them.
Factors with_4_bit_zeros(DType a, DType codes, std::int64_t group) {
  Factors factors = narrow_factors(a, codes, group, f16);
  factors.b.scaling->zeros = codes;
  return factors;
}

TEST_F(Prepack, IsAtMostThreePercentLargerThanTheCheckpoint) {
  constexpr std::int64_t n = 256;
  constexpr std::int64_t k = 2048;
  Factors blockwise = narrow_factors(bf16, e4m3, 128, f32);
  blockwise.b.scaling->block[1] = 128;
  for (const Factors& factors :
       {narrow_factors(bf16, u4, 128, bf16), narrow_factors(bf16, u4, 64, f16), narrow_factors(bf16, s4, 16, f16),
        narrow_factors(bf16, s8, whole, f32), narrow_factors(bf16, e2m1, 32, e8m0),
        narrow_factors(bf16, e2m1, 16, e4m3), blockwise, with_4_bit_zeros(bf16, u4, 16), with_4_bit_zeros(bf16, u4, 32),
        with_4_bit_zeros(bf16, s4, 16), with_4_bit_zeros(bf16, s4, 32), with_4_bit_zeros(bf16, u4, 128)}) {
    const Factor weight(factors.b, {k, n}, device());
    const std::int64_t block_bits = size_in_bits(weight.scales->type()) + (weight.zeros ? 4 : 0);
    const std::int64_t stored = (n * k * size_in_bits(factors.b.type) + weight.scales->size() * block_bits) / 8;
    EXPECT_LE(100 * prepacked_bytes(weight.operand().scaled()->transposed()), 103U * stored) << factors.b;
  }
}

TEST_F(Prepack, KeepsEveryZeroPointOfFineGroups) {
  Factors in_blocks = with_4_bit_zeros(f16, u4, 32);
  in_blocks.b.scaling->block[1] = 3;
  Factors shard = with_4_bit_zeros(bf16, s4, 128);
  shard.b.scaling->origin[0] = 48;
  Factors of_the_other_sign = with_4_bit_zeros(bf16, s4, 32);
  of_the_other_sign.b.scaling->zeros = u4;
  for (const Factors& factors :
       {with_4_bit_zeros(bf16, u4, 16), with_4_bit_zeros(f16, s4, 64), in_blocks, shard, of_the_other_sign}) {
    // Both the rows and the groups are odd in number, so that a last byte is half full in either layout.
    GemmCase problem({.m = 3, .n = 137, .k = 272, .factors = factors, .batches = 2, .d_type = f32});
    for_every_kernel(problem, [&](bool /*packs*/) { EXPECT_TRUE(problem.check()); });
  }
}

TEST_F(Prepack, KeepsAByteForZeroPointsThatCameInOne) {
  GemmCase problem = product_with(narrow_factors(bf16, u4, 32, f16), 1, 9, 64);
  problem.b.zeros->fill([](Index at) { return 13 + at.row + at.column; });
  for_every_kernel(problem, [&](bool /*packs*/) { EXPECT_TRUE(problem.check()); });
}

TEST_F(Prepack, FillsOnlyTheCallersMemoryAndNeedsTheWeightNoMore) {
  GemmCase problem({.m = 5, .n = 37, .k = 200, .factors = narrow_factors(bf16, u4, 64, f16), .batches = 2});
  const Scaled weight = problem.b.operand().scaled()->transposed();
  const std::size_t bytes = prepacked_bytes(weight);
  Array memory(u8, {static_cast<std::int64_t>(bytes)});
  const Prepacked result = prepack(weight, {.memory = std::span(static_cast<std::byte*>(memory.view().data()), bytes)});
  EXPECT_EQ(result.shape(), (Dims{2, 37, 200}));
  memory.download();
  EXPECT_TRUE(memory.guards_intact());

  ASSERT_TRUE(problem.run());  // That works the right result out, while there is a weight.
  for (Array* part : {&problem.b.values, &*problem.b.scales, &*problem.b.zeros}) part->poison();
  problem.reset_output();
  gemm(problem.a.operand(), result.transposed(), problem.output());
  EXPECT_TRUE(problem.check());
}

TEST_F(Prepack, ServesAsAAndBesideVectorsAndMoreAxes) {
  GemmCase problem = product_with(prepacked(narrow_factors(bf16, u4, 32, bf16)), 4, 24, 96);
  const View x = problem.a.values.view();
  const View y = problem.d.view();
  const auto in_four_axes = [](const View& view) {
    const std::int64_t pitch = view.strides()[0];
    return View(view.data(), view.dtype(), {2, 2, 1, view.shape()[1]}, {2 * pitch, pitch, 0, 1}, view.device());
  };
  gemm(in_four_axes(x), problem.b.operand(), in_four_axes(y));
  EXPECT_TRUE(problem.check());

  problem.reset_output();
  for (std::int64_t row = 0; row < 4; ++row) {
    gemm(View(x.slice(0, row, row + 1).data(), bf16, {96}, device()), problem.b.operand(),
         View(y.slice(0, row, row + 1).data(), f32, {24}, device()));
  }
  EXPECT_TRUE(problem.check());

  problem.reset_output();
  const Scaled weight{problem.b.values.view(), problem.b.scales->view(), {32, 1}, {}, problem.b.zeros->view()};
  gemm(prepack(weight.transposed()), x.transposed(), y.transposed());
  EXPECT_TRUE(problem.check());
}

TEST_F(Prepack, ForOneTypeOfActivationsServesTheOthers) {
  for (const DType type : {f16, e4m3, f32}) {
    GemmCase problem = product_with(narrow_factors(type, s4, 64, f32), 3, 24, 192);
    problem.b.prepack(bf16);
    EXPECT_TRUE(problem.run());
  }
}

TEST_F(Prepack, ForFp8ServesWideActivationsAndBlocksOfScales) {
  Factors in_blocks = narrow_factors(e4m3, s4, 128, bf16);
  in_blocks.a.scaling = {.block = {1, 128}};
  for (const Factors& factors : {narrow_factors(bf16, s4, 128, bf16), narrow_factors(f32, s4, 128, bf16), in_blocks}) {
    GemmCase problem = product_with(factors, 3, 24, 400);
    problem.b.prepack(e4m3);
    EXPECT_TRUE(problem.run());
  }
}

/// As in a whole layer of GPTQ: each group has its block's worth of k, in any order.
GemmCase with_whole_groups(GemmSpec spec) {
  spec.factors.b.scaling->scattered = spec.factors.b.scaling->shared = true;
  GemmCase problem(spec);
  std::vector<std::int64_t> places(static_cast<std::size_t>(spec.k));
  std::iota(places.begin(), places.end(), 0);
  Random random(spec.seed);
  for (std::size_t k = 0; k < places.size(); ++k) std::swap(places[k], places[random.bits() % (k + 1)]);
  const std::int64_t block = spec.factors.b.scaling->block[0];
  problem.b.group_index->fill([&](Index at) { return places[static_cast<std::size_t>(at.column)] / block; });
  problem.b.prepack(spec.factors.a.type);
  return problem;
}

TEST_F(Prepack, SortsWholeScatteredGroupsForTheFastKernels) {
  const GemmSpec dense{.m = 19, .n = 72, .k = 456, .factors = narrow_factors(bf16, u4, 128, f16), .bias = f32};
  GemmSpec experts = grouped(dense, GroupKind::ends, {5, 0, 20}, 3);
  experts.factors = narrow_factors(f16, u8, 128, f16);
  GemmSpec gated{.m = 3, .n = 64, .k = 160, .factors = narrow_factors(f16, s4, 32, f16), .batches = 2};
  gated.activation = Activation::swiglu;
  gated.factors.a.storage = by_columns;
  const GemmSpec fp8{.m = 5, .n = 24, .k = 384, .factors = narrow_factors(e4m3, s4, 128, bf16), .max_sms = 2};
  const GemmSpec fine = grouped({.n = 24, .k = 96, .factors = with_4_bit_zeros(f16, u4, 32)}, GroupKind::ends, {2, 3});
  for (const GemmSpec& spec : {dense, experts, gated, fp8, fine}) {
    GemmCase problem = with_whole_groups(spec);
    const std::vector<std::string> schedules = problem.schedules();
    EXPECT_EQ(schedules.front().find("/reorder-first") != std::string::npos, on_gpu()) << spec;
    for (const std::string& name : schedules) EXPECT_TRUE(problem.run(problem.options(name))) << name;
  }
}

TEST_F(Prepack, SortedGroupsServeALongKAndActivationsThatCannotBeReordered) {
  EXPECT_TRUE(with_whole_groups({.m = 2, .n = 8, .k = 16640, .factors = narrow_factors(bf16, u4, 128, bf16)}).run());
  Factors in_blocks = narrow_factors(e4m3, u4, 128, bf16);
  in_blocks.a.scaling = {.block = {1, 128}};
  for (const Factors& factors : {in_blocks, narrow_factors(f32, u4, 64, bf16)}) {
    EXPECT_TRUE(with_whole_groups({.m = 3, .n = 24, .k = 256, .factors = factors}).run());
  }
}

TEST_F(Prepack, EveryBatchInvariantKernelGivesTheSameBits) {
  if (!on_gpu()) GTEST_SKIP() << "the CPU's kernels for different vector units round differently";
  for (const DType type : {bf16, e4m3}) {
    GemmCase problem({.m = 5,
                      .n = 72,
                      .k = 640,
                      .factors = prepacked(narrow_factors(type, s4, 128, bf16)),
                      .d_type = f32,
                      .values = Values::inexact});
    GemmOptions options = problem.options();
    options.batch_invariant = true;
    const auto result = [&] {
      problem.reset_output();
      problem.call(options);
      problem.d.download();
      std::vector<double> values;
      problem.d.for_each([&](Index at) { values.push_back(problem.d.get(at)); });
      return values;
    };
    const std::vector<double> chosen = result();
    for (const Candidate& other :
         gemm_candidates(problem.a.operand(), problem.b.operand(), problem.output(), options)) {
      if (!other.refusal.empty() || other.name.starts_with("reference")) continue;
      options.kernel = other.name;
      EXPECT_EQ(result(), chosen) << other.name;
    }
  }
}

TEST_F(Prepack, NoProductTakesScratchMemoryInProportionToTheWeights) {
  for (const Factors& factors : {narrow_factors(bf16, u4, 128, bf16), prepacked(narrow_factors(bf16, u4, 128, bf16)),
                                 narrow_factors(f16, s8, whole, f32), narrow_factors(bf16, e4m3, 128, f32),
                                 prepacked(narrow_factors(f16, e2m1, 32, e8m0))}) {
    const GemmCase problem = product_with(factors, 1, 1024, 2048);
    EXPECT_LT(problem.candidates().front().workspace_bytes, 1024U * 2048 / 16) << factors.b;
  }
}

}  // namespace
}  // namespace estoc::test
