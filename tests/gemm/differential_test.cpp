// Seeded random problems, each checked in every element. `fuzz_cases` says how to choose how many.
#include <algorithm>
#include <map>

#include "support/activations.hpp"
#include "support/draw.hpp"
#include "support/gemm_case.hpp"

namespace estoc::test {
namespace {

using enum DType;
using GemmDifferential = DeviceTest;

FactorSpec any_factor(Random& random) {
  FactorSpec factor{random.pick({f32, f32, f16, bf16, e4m3, e4m3, e5m2}), any_input_storage(random)};
  if (random.one_in(20)) factor.type = f64;
  if (random.one_in(2)) {
    const Blocks blocks = any_blocks(random);
    factor.scaling = {blocks.block, any_input_storage(random), blocks.origin, random.one_in(4),
                      random.one_in(5) ? e8m0 : f32};
  }
  return factor;
}

/// Where one of eight tensor-parallel shards starts inside its block.
std::int64_t shard_origin(Random& random, std::int64_t block) {
  const std::int64_t width = random.pick({96, 192, 576});
  return width * random.between(1, 7) % block;
}

void vary_blocks(Random& random, Scaling& a, Scaling& b) {
  a.block[0] = random.pick<std::int64_t>({1, 1, 64, 128, whole});
  b.block[1] = random.pick<std::int64_t>({1, 32, 64, 128, 256, whole});
  a.block[1] = b.block[0] = random.pick<std::int64_t>({128, 128, 128, 64, 32, whole});
  if (random.one_in(4)) a.origin[1] = b.origin[0] = shard_origin(random, a.block[1]);
  if (random.one_in(4)) b.origin[1] = shard_origin(random, b.block[1]);
  if (random.one_in(8)) a.origin[0] = shard_origin(random, a.block[0]);
  if (random.one_in(6)) a.type = b.type = e8m0;
}

Factors scaled_factors(Random& random) {
  const DType a = random.one_in(8) ? e5m2 : e4m3;
  Factors factors = blockwise_factors(a, random.one_in(8) ? e5m2 : e4m3);
  if (random.one_in(12)) factors.a.type = factors.b.type = random.pick({bf16, f16});
  for (FactorSpec* factor : {&factors.a, &factors.b}) {
    if (random.one_in(2)) factor->scaling->storage = any_input_storage(random);
    factor->scaling->shared = random.one_in(4);
    factor->storage.padding = random.pick({0, 0, 16, 48});
  }
  if (random.one_in(2)) vary_blocks(random, *factors.a.scaling, *factors.b.scaling);
  if (random.one_in(12)) random.pick({&factors.a, &factors.b})->scaling.reset();
  return factors;
}

/// What the tensor-core kernels are built for, which independent draws would seldom hit.
Factors common_factors(Random& random) {
  Factors factors = scaled_factors(random);
  if (random.one_in(2)) {
    const DType type = random.pick({bf16, bf16, bf16, f16, f16, f32, f32, f64, e4m3, s8, s8});
    factors = plain_factors(type, type);
    if (type == f32 && random.one_in(2)) factors.math = Math::tf32;
  }
  for (FactorSpec* factor : {&factors.a, &factors.b}) {
    if (factor->type == s8 && random.one_in(2)) factor->type = u8;
    if (!factor->scaling && random.one_in(3)) factor->storage = random.pick({Storage{}, by_columns});
    if (random.one_in(8)) factor->storage = any_input_storage(random);
  }
  return factors;
}

Factors any_factors(Random& random) {
  Factors factors = common_factors(random);
  if (random.one_in(on_gpu() ? 6 : 2)) factors = {any_factor(random), any_factor(random)};
  if (random.one_in(10)) factors.math = Math::tf32;
  factors.a.shared = random.one_in(4);
  factors.b.shared = random.one_in(3);
  return factors;
}

/// A weight in one of the formats that checkpoints have.
Factors any_checkpoint(Random& random, DType a) {
  const DType wide = random.pick({f16, bf16, f32});
  const std::int64_t group = random.pick<std::int64_t>({16, 32, 64, 128, 128, 128, 256, whole});
  switch (random.between(0, 6)) {
    case 0: return narrow_factors(a, e2m1, 32, e8m0);
    case 1: return narrow_factors(a, e2m1, 16, e4m3);
    case 2: return narrow_factors(a, random.pick({s8, u8, e4m3}), random.one_in(4) ? group : 128, wide);
    default: return narrow_factors(a, random.pick({u4, a == e4m3 ? s4 : u4, s4}), group, wide);
  }
}

void vary_weight(Random& random, FactorSpec& weight) {
  Scaling& scaling = *weight.scaling;
  if (random.one_in(8)) scaling.block = {random.pick({6, 48, 100}), random.pick({1, 1, 3, 128})};
  if (random.one_in(4))
    scaling.origin[0] = random.one_in(4) ? scaling.block[0] / 3 : shard_origin(random, scaling.block[0]);
  if (random.one_in(6)) scaling.tensor_scale = random.pick({TensorScale::per_matrix, TensorScale::per_column});
  if (weight.type == u4 && random.one_in(3)) scaling.zeros = u4;
  if ((weight.type == s4 || weight.type == s8) && random.one_in(4)) scaling.zeros = random.one_in(2) ? weight.type : s8;
  scaling.scattered = scaling.origin[0] == 0 && scaling.block[1] == 1 && random.one_in(8);
  scaling.shared = random.one_in(5);
  if (random.one_in(2)) scaling.storage = any_input_storage(random);
  if (random.one_in(6)) weight.storage = any_input_storage(random);
}

Factors any_narrow_factors(Random& random) {
  Factors factors = any_checkpoint(random, random.pick({bf16, bf16, bf16, f16, f16, f32, e4m3, s8}));
  vary_weight(random, factors.b);
  if (size_of(factors.a.type) == 1) factors.a.scaling = {.block = {1, random.one_in(3) ? 128 : whole}};
  if (random.one_in(8)) factors.a.storage = any_input_storage(random);
  factors.a.shared = random.one_in(4);
  factors.b.shared = random.one_in(3);
  factors.b.prepacked = random.one_in(2);
  return factors;
}

Factors any_factors_to_quantize(Random& random) {
  Factors factors = random.one_in(6) ? any_checkpoint(random, bf16) : scaled_factors(random);
  factors.a = {random.pick({bf16, bf16, f16, f32}), random.one_in(6) ? any_input_storage(random) : Storage{}};
  factors.a.shared = random.one_in(4);
  factors.b.shared = random.one_in(3);
  factors.quantize_a = random.one_in(4) ? any_blocks(random).block : std::array<std::int64_t, 2>{1, 128};
  return factors;
}

Factors any_sparse_factors(Random& random) {
  Factors factors = sparse_factors(random.pick({bf16, bf16, f16, e4m3, s8}));
  if (random.one_in(4)) factors.b.scaling = {.block = {whole, random.pick<std::int64_t>({1, 1, 20, whole})}};
  if (random.one_in(8) && factors.b.type != s8) factors.a.type = random.pick({bf16, f32, e4m3});
  if (factors.a.type == e4m3 && random.one_in(3)) factors.a.scaling = {.block = {random.one_in(2) ? 1 : whole, whole}};
  if (random.one_in(5)) factors.math = Math::ieee;
  if (random.one_in(8)) factors.a.storage = any_input_storage(random);
  if (random.one_in(3)) factors.b.storage = any_output_storage(random);
  factors.a.shared = random.one_in(4);
  factors.b.shared = random.one_in(3);
  return factors;
}

using DrawFactors = Factors (*)(Random&);

/// What the items of a list share.
GemmSpec any_options(Random& random, DrawFactors draw) {
  GemmSpec spec{.factors = draw(random)};
  if (random.one_in(4)) spec.values = Values::inexact;
  if (random.one_in(3)) spec.max_sms = static_cast<int>(random.between(1, 9));
  if (random.one_in(2)) {
    const bool exact = spec.values == Values::exact;
    const auto coefficient = [&] { return exact ? random.pick({-1.0, 0.0, 0.0625, 0.5, 1.5}) : random.uniform(-2, 2); };
    if (random.one_in(2)) spec.alpha = coefficient();
    if (random.one_in(3)) spec.beta = coefficient();
    spec.activation = static_cast<Activation>(random.between(0, static_cast<int>(Activation::silu)));
  }
  if (random.one_in(6)) {
    spec.activation = gates.at(random.bits() % gates.size());
    spec.interleaved = random.one_in(3);
  }
  return spec;
}

void draw_output(Random& random, GemmSpec& spec) {
  const bool gated = is_gated(spec.activation);
  spec.d_type = random.one_in(spec.factors.a.type == f64 ? 2 : 20) ? f64 : random.pick({f32, f16, bf16});
  if (random.one_in(gated ? 2 : 8)) spec.d_type = random.pick({e4m3, e4m3, e4m3, e5m2});
  if (random.one_in(gated || is_fp8(spec.d_type) ? 4 : 2)) spec.d_storage = any_output_storage(random);
  if (random.one_in(2)) spec.d_scale_storage = any_output_storage(random);
  if (spec.beta || random.one_in(4)) spec.c = random.pick({Addend::separate, Addend::in_place});
  if (random.one_in(2)) spec.c_storage = any_input_storage(random);
  spec.c_type = random.pick({f32, f16, bf16});
  if (random.one_in(4)) spec.bias = random.pick({f32, f32, f16, bf16, bf16, f64});
  if (random.one_in(3)) spec.bias_storage = any_input_storage(random);
}

/// One axis is long, be it the batch or K, and the others are tiny.
void make_thin(Random& random, GemmSpec& spec) {
  spec.batches = 1;
  for (std::int64_t* extent : {&spec.m, &spec.n, &spec.k}) *extent = random.between(1, random.pick({2, 6, 20}));
  *random.pick({&spec.m, &spec.n, &spec.k, &spec.k}) = random.between(100, 6000);
  if (random.one_in(5))
    std::tie(spec.batches, spec.m, spec.n, spec.k) =
        std::tuple(random.between(5, 90), 1 + spec.m % 17, 1 + spec.n % 17, 1 + spec.k % 200);
}

/// The shape, the output and the values.
GemmSpec any_problem(Random& random, GemmSpec spec, std::int64_t most_terms) {
  draw_output(random, spec);
  spec.m = any_extent(random, 300);
  spec.n = any_extent(random, 550);
  spec.k = any_extent(random, 1300);
  if (random.one_in(4)) spec.batches = random.between(2, 4);
  if (random.one_in(4)) make_thin(random, spec);
  // The widths at which a kernel can fuse what mixes columns.
  const bool fusable = (is_gated(spec.activation) || is_fp8(spec.d_type)) && !random.one_in(3);
  if (fusable) spec.n = random.pick({32, 96, 256, 256, 288, 512});
  while (spec.batches * spec.m * spec.n * spec.k > most_terms) {
    *random.pick({&spec.m, fusable ? &spec.k : &spec.n, &spec.k}) /= 2;
  }
  if (random.one_in(4)) spec.specials = static_cast<int>(random.between(1, 5));
  spec.seed = random.bits();
  return suited_to_types(spec);
}

void make_fast(Factors& factors) {
  factors.math = Math::fast;
  if (factors.a.scaling) factors.a.scaling->block[1] = whole;
  if (factors.b.scaling) factors.b.scaling->block[0] = whole;
}

/// Shares out the problem's rows, or its K.
GemmSpec with_any_groups(Random& random, GemmSpec spec) {
  const GroupKind kind = random.pick({GroupKind::ends, GroupKind::group_ids, GroupKind::counts, GroupKind::k_ends});
  const std::int64_t groups = random.between(1, spec.n * std::max(spec.m, spec.k) < 4000 ? 40 : 5);
  const std::vector<std::int32_t> sizes = any_sizes(random, groups, kind == GroupKind::k_ends ? spec.k : spec.m);
  spec = grouped(spec, kind, sizes, random.one_in(2) ? 0 : any_extent(random, 150));
  if (spec.along_k() && random.one_in(3)) spec.groups->numbers.back() = static_cast<std::int32_t>(spec.k);
  if (random.one_in(4)) spec.groups->storage = any_output_storage(random);
  if (random.one_in(3)) spec.groups->expected_rows = any_extent(random, 300);
  spec.bias_per_group = random.one_in(2);
  return spec;
}

PickSpec any_pick(Random& random, std::int64_t product_rows) {
  return {.rows = random.one_in(2) ? product_rows + random.between(0, 9) : any_extent(random, 300),
          .type = random.pick({s32, s64}),
          .storage = random.one_in(3) ? any_output_storage(random) : Storage{},
          .garbage = on_gpu() && random.one_in(2)};
}

/// Gives a problem of one matrix of rows a gather, a scatter or both.
void pick_any_rows(Random& random, GemmSpec& spec) {
  if (!spec.groups) spec.batches = 1;
  const std::int64_t which = random.between(0, 3);
  if (which != 0) spec.a_rows = any_pick(random, spec.m);
  if (which <= 1) spec.d_rows = any_pick(random, spec.m);
}

/// The planner's own choice, or any schedule of any tuned entry that can run.
std::string any_kernel(Random& random, const GemmCase& problem) {
  std::map<std::string, std::vector<std::string>> entries;
  for (const std::string& name : problem.schedules()) {
    if (!is_reference(name)) entries[name.substr(0, name.find('/'))].push_back(name);
  }
  if (entries.empty() || random.one_in(3)) return "";
  const std::vector<std::string>& names =
      std::next(entries.begin(), random.between(0, std::ssize(entries) - 1))->second;
  return random.one_in(2) ? names.front() : names[random.bits() % names.size()];
}

testing::AssertionResult run_any_list(Random& random, GemmSpec shared, std::int64_t most_terms) {
  const std::int64_t items = random.between(1, 7);
  shared = suited_to_types(shared);
  const bool integers = shared.factors.are_whole_numbers();
  const bool may_mix = !shared.factors.quantize_a && shared.factors.math != Math::fast;
  std::deque<GemmCase> cases;
  while (std::ssize(cases) < items) {
    // The options suit only one of the two classes of types.
    const Factors others = any_factors(random);
    if (random.one_in(3) && others.are_whole_numbers() == integers && may_mix)
      shared.factors = {others.a, others.b, shared.factors.math};
    cases.emplace_back(any_problem(random, shared, most_terms / items));
  }
  return run_list(cases);
}

testing::AssertionResult run_any_case(Random random, DrawFactors draw) {
  const std::int64_t most_terms = simulated() ? 2'000'000 : 12'000'000;
  const GemmSpec shared = any_options(random, draw);
  if (random.one_in(16)) return run_any_list(random, shared, most_terms);
  GemmSpec spec = any_problem(random, shared, most_terms);
  if (is_fp8(spec.factors.a.type) && random.one_in(6)) make_fast(spec.factors);
  if (random.one_in(3)) spec = with_any_groups(random, spec);
  if (auto& block = spec.factors.quantize_a; block && spec.groups) {
    (*block)[0] = 1;
    if (spec.along_k()) block.reset();
  }
  if (spec.along_k()) spec.factors.b.prepacked = spec.factors.b.sparse = false;
  if ((!spec.groups || spec.shares_rows()) && random.one_in(4)) pick_any_rows(random, spec);
  GemmCase problem(spec);
  GemmOptions options = problem.options(any_kernel(random, problem));
  options.max_threads = static_cast<int>(random.between(0, 3));
  options.constant_b = random.one_in(3);
  options.batch_invariant = options.kernel.empty() && random.one_in(4);
  return problem.run(options);
}

void run_cases(std::int64_t usual, DrawFactors draw) {
  int failures = 0;
  for (const std::int64_t number : fuzz_cases(usual)) {
    const testing::AssertionResult result = run_any_case(Random(number), draw);
    EXPECT_TRUE(result) << "case " << number;
    if (!result && ++failures == 5) break;
  }
}

TEST_F(GemmDifferential, RandomProblemsAreRightInEveryElement) { run_cases(simulated() ? 400 : 900, any_factors); }

TEST_F(GemmDifferential, NarrowWeightsAreRightInEveryElement) {
  run_cases(simulated() ? 150 : 500, any_narrow_factors);
}

TEST_F(GemmDifferential, SparseWeightsAreRightInEveryElement) { run_cases(simulated() ? 80 : 200, any_sparse_factors); }

TEST_F(GemmDifferential, QuantizeAIsRightInEveryElement) { run_cases(simulated() ? 60 : 200, any_factors_to_quantize); }

}  // namespace
}  // namespace estoc::test
