// Seeded random problems against the reference. ESTOC_FUZZ_CASES sets how many.
#include <algorithm>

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
    factor.scaling = {blocks.block, any_input_storage(random), blocks.origin, random.one_in(4)};
  }
  return factor;
}

/// What the tensor-core kernels are built for, which independent draws would seldom hit.
Factors common_factors(Random& random) {
  if (random.one_in(2)) {
    const DType type = random.pick({bf16, f16});
    return plain_factors(type, type);
  }
  const DType a = random.one_in(8) ? e5m2 : e4m3;
  Factors factors = blockwise_factors(a, random.one_in(8) ? e5m2 : e4m3);
  for (FactorSpec* factor : {&factors.a, &factors.b}) {
    if (random.one_in(2)) factor->scaling->storage = any_input_storage(random);
    factor->scaling->shared = random.one_in(4);
    factor->storage.padding = random.pick({0, 0, 16, 48});
  }
  if (random.one_in(4)) {
    factors.a.scaling->block[0] = random.pick<std::int64_t>({1, 64, 128, whole});
    factors.b.scaling->block[1] = random.pick<std::int64_t>({1, 32, 64, 128, 256, whole});
  }
  return factors;
}

void draw_epilogue(Random& random, GemmSpec& spec) {
  const bool exact = spec.values == Values::exact;
  const auto coefficient = [&] { return exact ? random.pick({-1.0, 0.0, 0.0625, 0.5, 1.5}) : random.uniform(-2, 2); };
  if (random.one_in(2)) spec.alpha = coefficient();
  spec.c = random.pick({Addend::none, Addend::separate, Addend::in_place});
  if (spec.c != Addend::none && random.one_in(2)) spec.beta = coefficient();
  if (random.one_in(2)) spec.c_storage = any_input_storage(random);
  if (random.one_in(2)) spec.bias = random.pick({f32, f32, f16, bf16, bf16, f64});
  if (random.one_in(3)) spec.bias_storage = any_input_storage(random);
  spec.activation = static_cast<Activation>(random.between(0, static_cast<int>(Activation::silu)));
}

GemmSpec any_problem(Random& random) {
  GemmSpec spec{any_extent(random, 300), any_extent(random, 550), any_extent(random, 1300)};
  if (random.one_in(4)) spec.batches = random.between(2, 4);
  const std::int64_t most_terms = simulated() ? 2'000'000 : 12'000'000;
  while (spec.batches * spec.m * spec.n * spec.k > most_terms) *random.pick({&spec.m, &spec.n, &spec.k}) /= 2;

  const bool common = on_gpu() ? !random.one_in(4) : random.one_in(4);
  spec.factors = common ? common_factors(random) : Factors{any_factor(random), any_factor(random)};
  spec.factors.a.shared = random.one_in(4);
  spec.factors.b.shared = random.one_in(3);
  spec.d_type = random.one_in(20) ? f64 : random.pick({f32, f16, bf16});
  if (random.one_in(2)) spec.d_storage = any_output_storage(random);
  if (random.one_in(4)) spec.values = Values::inexact;
  if (random.one_in(2)) draw_epilogue(random, spec);
  if (random.one_in(3)) spec.max_sms = static_cast<int>(random.between(1, 9));
  if (random.one_in(4)) spec.specials = static_cast<int>(random.between(1, 5));
  spec.seed = random.bits();
  return spec;
}

/// The planner's own choice, or any tuned schedule that can run.
std::string any_kernel(Random& random, const GemmCase& problem) {
  std::vector<std::string> names = problem.schedules();
  std::erase_if(names, is_reference);
  return names.empty() || random.one_in(3) ? "" : names[random.bits() % names.size()];
}

TEST_F(GemmDifferential, RandomProblemsMatchTheReference) {
  const std::int64_t cases = fuzz_cases(simulated() ? 200 : 600);
  int failures = 0;
  for (std::int64_t number = 0; number < cases && failures < 5; ++number) {
    Random random(number);
    GemmCase problem(any_problem(random));
    GemmOptions options = problem.options(any_kernel(random, problem));
    options.max_threads = static_cast<int>(random.between(0, 3));
    options.constant_b = options.kernel.empty() && random.one_in(2);
    options.batch_invariant = options.kernel.empty() && random.one_in(4);
    const testing::AssertionResult result = problem.run(options);
    EXPECT_TRUE(result) << "case " << number;
    failures += result ? 0 : 1;
  }
}

}  // namespace
}  // namespace estoc::test
