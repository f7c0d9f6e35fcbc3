// Other tests trust the reference's product, so here it is held to the definition.
#include "support/draw.hpp"
#include "support/gemm_case.hpp"

namespace estoc::test {
namespace {

using enum DType;

double dequantized(const Factor& factor, const FactorSpec& spec, Index at) {
  if (!spec.scaling) return factor.values.get(at);
  const Scaling& scaling = *spec.scaling;
  return factor.values.get(at) * factor.scales->get({at.batch, (at.row + scaling.origin[0]) / scaling.block[0],
                                                     (at.column + scaling.origin[1]) / scaling.block[1]});
}

TEST(Reference, IsTheSumOfDequantisedProducts) {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    Random random(seed);
    GemmSpec spec{random.between(1, 70), random.between(1, 70), random.between(0, 40)};
    spec.batches = random.between(1, 2);
    spec.d_type = f64;
    spec.d_storage = any_output_storage(random);
    for (FactorSpec* factor : {&spec.factors.a, &spec.factors.b}) {
      *factor = {random.pick({f64, f32, f16, bf16, e4m3, e5m2}), any_input_storage(random), {}, random.one_in(3)};
      const Blocks blocks = any_blocks(random);
      if (!random.one_in(3))
        factor->scaling = {blocks.block, any_input_storage(random), blocks.origin, random.one_in(3)};
    }
    GemmCase problem(spec);
    gemm(problem.a.operand(), problem.b.operand(), problem.d.view(), {.kernel = "reference_gemm_cpu"});
    ASSERT_TRUE(holds(problem.d, [&](Index at) {
      double sum = 0;
      for (std::int64_t k = 0; k < spec.k; ++k) {
        sum += dequantized(problem.a, spec.factors.a, {at.batch, at.row, k}) *
               dequantized(problem.b, spec.factors.b, {at.batch, k, at.column});
      }
      return sum;
    })) << spec;
  }
}

TEST(Reference, SumsInFp64) {
  GemmCase problem({.m = 1, .n = 1, .k = 3, .d_type = f32});
  problem.a.values.fill([](Index at) { return at.column == 1 ? 1 : 0x1p40 * static_cast<double>(1 - at.column); });
  problem.b.values.fill(1);
  gemm(problem.a.operand(), problem.b.operand(), problem.d.view(), {.kernel = "reference_gemm_cpu"});
  EXPECT_TRUE(holds(problem.d, 1));
}

TEST(Harness, NoticesAWrongElementAnUnwrittenOneAndAStrayWrite) {
  for (const Values values : {Values::exact, Values::inexact}) {
    GemmCase problem({.m = 5, .n = 7, .k = 30, .d_type = f32, .values = values});
    EXPECT_FALSE(problem.check());
    ASSERT_TRUE(problem.run());
    problem.d.set({0, 4, 6}, problem.d.get({0, 4, 6}) + 0.001);
    problem.d.upload();
    EXPECT_FALSE(problem.check());
    ASSERT_TRUE(problem.run());
    static_cast<float*>(problem.d.view().data())[7] = 0;
    EXPECT_FALSE(problem.check());
  }
}

}  // namespace
}  // namespace estoc::test
