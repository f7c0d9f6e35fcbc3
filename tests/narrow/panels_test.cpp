// Weights that are multiplied as a wider copy, and are too large for that to be made all at once.
#include <algorithm>
#include <set>

#include "narrow/weights.hpp"
#include "support/errors.hpp"

namespace estoc::test {
namespace {

using enum DType;
using Panels = DeviceTest;

/// A panel of 16-bit values has at most this many features, in a spec from `on_one_sm`.
constexpr std::int64_t panel_features = 512;

GemmSpec on_one_sm(GemmSpec spec) {
  spec.k = on_gpu() ? 512 : 4096;
  spec.max_sms = 1;
  return spec;
}

std::size_t panel_bytes() { return static_cast<std::size_t>(2 * panel_features * on_one_sm({}).k); }

bool in_panels(const std::string& name) { return name.find("/panels") != std::string::npos; }

/// The CPU widens FP8 in its vector code, with no copy.
std::vector<Factors> copied_weights() {
  if (!on_gpu()) return {sparse_factors(bf16)};
  return {sparse_factors(bf16), narrow_factors(bf16, e4m3, whole, f32)};
}

/// Runs the cheapest candidate in panels of each schedule, in a workspace of just the size that it asks for.
void expect_right_in_panels(const GemmSpec& spec) {
  GemmCase problem(spec);
  std::set<std::string> endings;
  for (const Candidate& candidate : problem.candidates()) {
    const std::string& name = candidate.name;
    if (!candidate.refusal.empty() || !in_panels(name) || is_reference(name)) continue;
    if (!endings.insert(name.substr(name.find('/'))).second) continue;
    Array memory(u8, {static_cast<std::int64_t>(candidate.workspace_bytes + workspace_alignment)});
    auto* const start = static_cast<std::byte*>(memory.view().data());
    const std::size_t padding = -reinterpret_cast<std::uintptr_t>(start) % workspace_alignment;
    GemmOptions options = problem.options(name);
    options.workspace = std::span(start, padding + candidate.workspace_bytes);
    EXPECT_TRUE(problem.run(options)) << name;
    memory.download();
    EXPECT_TRUE(memory.guards_intact()) << name;
  }
  EXPECT_FALSE(endings.empty()) << spec;
}

/// What the planner's choice needs. Batch invariance rules out the kernels that need no copy.
std::size_t scratch_of(const GemmSpec& spec) {
  const GemmCase problem(spec);
  GemmOptions options = problem.options();
  options.batch_invariant = true;
  const Candidate chosen = problem.candidates(options).front();
  EXPECT_TRUE(in_panels(chosen.name) && !is_reference(chosen.name)) << chosen.name;
  return chosen.workspace_bytes;
}

TEST_F(Panels, ScratchMemoryDoesNotGrowWithTheWeight) {
  for (const Factors& factors : copied_weights()) {
    const GemmSpec spec = on_one_sm({.m = 3, .n = 2 * panel_features, .factors = factors});
    GemmSpec wider = spec;
    wider.n *= 2;
    GemmSpec deeper = spec;
    deeper.k *= 2;
    GemmSpec batch = spec;
    batch.n = panel_features / 4;
    batch.batches = 12;
    GemmSpec masked = grouped(batch, GroupKind::counts, std::vector<std::int32_t>(12, 2));
    GemmSpec experts = grouped(spec, GroupKind::ends, {2, 1});
    for (const GemmSpec& one : {spec, wider, deeper, batch, masked, experts}) {
      EXPECT_EQ(scratch_of(one), panel_bytes()) << one;
    }
  }
}

TEST_F(Panels, TakeTheirOwnPartsOfBiasAndC) {
  for (const Factors& factors : copied_weights()) {
    GemmSpec spec = on_one_sm({.m = 5, .n = 2 * panel_features + 1, .factors = factors, .d_type = f32});
    spec.c = Addend::in_place;
    spec.bias = bf16;
    spec.alpha = 0.5;
    spec.activation = Activation::relu;
    expect_right_in_panels(spec);
    spec.n = panel_features + 88;
    spec.c = Addend::separate;
    spec.d_storage = by_columns;
    expect_right_in_panels(spec);
  }
}

TEST_F(Panels, MayCutBlocksOfScales) {
  Factors sparse = sparse_factors(e4m3);
  sparse.b.scaling = {.block = {whole, 1}};
  expect_right_in_panels(on_one_sm({.m = 5, .n = 2 * panel_features + 40, .factors = sparse}));
  if (!on_gpu()) return;
  Factors blocks = narrow_factors(f16, e4m3, 128, e8m0);
  blocks.b.scaling->block[1] = 96;
  blocks.b.scaling->origin[1] = 70;
  expect_right_in_panels(on_one_sm({.m = 5, .n = 3 * panel_features, .factors = blocks}));
}

TEST_F(Panels, MaySplitK) {
  if (!on_gpu()) GTEST_SKIP() << "the CPU's kernels have no schedules";
  const GemmSpec spec{.m = 3, .n = 504, .k = 8192, .factors = narrow_factors(bf16, e4m3, whole, f32), .max_sms = 8};
  const auto is_sliced = [](const std::string& name) {
    return in_panels(name) && name.find("/slices") != std::string::npos;
  };
  EXPECT_TRUE(std::ranges::any_of(GemmCase(spec).schedules(), is_sliced));
  expect_right_in_panels(spec);
}

TEST_F(Panels, ServeBatchesAndGroups) {
  for (const Factors& factors : copied_weights()) {
    const GemmSpec narrow = on_one_sm({.m = 3, .n = 200, .factors = factors, .batches = 5, .c = Addend::separate});
    GemmSpec wide = on_one_sm({.m = 3, .n = panel_features + 8, .factors = factors, .batches = 2});
    GemmSpec shared = wide;
    shared.factors.b.shared = true;
    GemmSpec experts = on_one_sm({.n = 296, .factors = factors, .bias = f32, .bias_per_group = true});
    for (const GemmSpec& spec :
         {narrow, wide, shared, grouped(experts, GroupKind::counts, {2, 0, 5}, 1),
          grouped(experts, GroupKind::ends, {2, 0, 5}, 1), grouped(experts, GroupKind::group_ids, {3, 2})}) {
      expect_right_in_panels(spec);
    }
  }
}

TEST_F(Panels, ServeSwigluAnFp8OutputAndQuantizeA) {
  for (const Factors& factors : copied_weights()) {
    GemmSpec spec = on_one_sm({.m = 3, .n = panel_features + 128, .factors = factors, .bias = f32});
    spec.d_type = e4m3;
    expect_right_in_panels(spec);
    spec.d_type = bf16;
    spec.activation = Activation::swiglu;
    expect_right_in_panels(spec);
    EXPECT_EQ(scratch_of(spec), panel_bytes() * (on_gpu() ? 8 : 5) / 8 + 3 * spec.n * sizeof(float));
  }
  Factors quantized = sparse_factors(e4m3);
  quantized.a.type = bf16;
  quantized.math = Math::ieee;
  quantized.quantize_a = {1, 128};
  expect_right_in_panels(suited_to_types(on_one_sm({.m = 3, .n = 2 * panel_features + 8, .factors = quantized})));
}

TEST_F(Panels, ServeASparseWeightAsAAndAcrossItsSparseAxis) {
  GemmCase problem(on_one_sm({.m = 3, .n = panel_features + 24, .factors = sparse_factors(f16), .d_type = f32}));
  const GemmOptions options = problem.options();
  const Prepacked weight = sparsify(problem.b.values.view().transposed());
  const View x = problem.a.values.view();
  const View y = problem.d.view();
  EXPECT_TRUE(in_panels(gemm_candidates(weight, x.transposed(), y.transposed(), options).front().name));
  problem.reset_output();
  gemm(weight, x.transposed(), y.transposed(), options);
  EXPECT_TRUE(problem.check());

  // Rows of the identity pick the weight's own, as in the gradient of a layer's input.
  const std::int64_t features = problem.spec.n;
  Array picks(f16, {2, features});
  Array rows(f32, {2, problem.spec.k});
  picks.fill([&](Index at) { return at.column == at.row * (features - 1) ? 1 : 0; });
  const auto picked = [&](Index at) { return problem.b.values.get({0, at.column, at.row * (features - 1)}); };
  EXPECT_TRUE(in_panels(gemm_candidates(picks.view(), weight, rows.view(), options).front().name));
  gemm(picks.view(), weight, rows.view(), options);
  EXPECT_TRUE(holds(rows, picked));
}

TEST_F(Panels, GiveTheBitsOfAWholeCopyWhichANameStillChooses) {
  if (!on_gpu()) GTEST_SKIP() << "the CPU makes no copy of an FP8 weight";
  GemmCase problem(on_one_sm({.m = 5,
                              .n = panel_features + 64,
                              .factors = narrow_factors(bf16, e4m3, whole, f32),
                              .d_type = f32,
                              .values = Values::inexact}));
  GemmOptions options = problem.options();
  options.batch_invariant = true;
  const std::string chosen = problem.candidates(options).front().name;
  ASSERT_TRUE(chosen.ends_with("/panels")) << chosen;
  const auto result = [&](const std::string& kernel) {
    options.kernel = kernel;
    EXPECT_TRUE(problem.run(options)) << kernel;
    std::vector<double> values;
    problem.d.for_each([&](Index at) { values.push_back(problem.d.get(at)); });
    return values;
  };
  const std::vector<double> by_panels = result(chosen);
  EXPECT_EQ(result(chosen.substr(0, chosen.find('/'))), by_panels);
  EXPECT_GT(GemmPlan(problem.a.operand(), problem.b.operand(), problem.output(), options).choice().workspace_bytes,
            panel_bytes());
}

TEST_F(Panels, AWorkspaceTooSmallForOneIsRefused) {
  const GemmCase problem(on_one_sm({.m = 1, .n = 2 * panel_features, .factors = sparse_factors(bf16)}));
  GemmOptions options = problem.options();
  options.batch_invariant = true;
  options.workspace = std::span<std::byte>();
  const std::string need = "a sparse operand needs " + std::to_string(panel_bytes());
  EXPECT_TRUE(throws(Error::Kind::value, {"workspace has 0 aligned bytes", need}, [&] { problem.call(options); }));
}

}  // namespace
}  // namespace estoc::test
