#include <cmath>

#include <estoc/arch/pairs.hpp>

#include "arch/harness.hpp"

namespace estoc::test {
namespace {

struct Results {
  float exp2, reciprocal, max, min;
};

ESTOC_HOST_DEVICE Results evaluate(float x) {
  return {arch::approximate_exp2(x), arch::approximate_reciprocal(x), arch::max_or_nan(x, 1), arch::min_or_nan(1, x)};
}

__global__ void evaluate_each(const float* inputs, Results* out) { out[threadIdx.x] = evaluate(inputs[threadIdx.x]); }

void expect_near(float actual, double exact) {
  if (std::abs(exact) < 0x1p-126) exact = 0;
  if (std::abs(exact) >= 0x1p128 || std::isnan(exact)) {
    EXPECT_TRUE(std::isnan(exact) ? std::isnan(actual) : std::isinf(actual) && (actual > 0) == (exact > 0)) << actual;
  } else {
    EXPECT_NEAR(actual, exact, std::abs(exact) * 0x1p-22);
  }
}

TEST(Math, IsAccurateAndFlushesSubnormalsInKernelsAndOnTheHost) {
  const std::vector<float> inputs = {0, 0.3F, -7.7F, 100.1F, -125.5F, -130, 200, 0x1p-127F, 0x1p127F, -INFINITY, NAN};
  const DeviceArray<float> in(inputs);
  const DeviceArray<Results> out(inputs.size());
  run(evaluate_each, {.block = static_cast<unsigned>(inputs.size())}, in.data(), out.data());
  const std::vector<Results> results = out.read();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const double x = inputs[i];
    SCOPED_TRACE(x);
    for (const Results& result : {results[i], evaluate(inputs[i])}) {
      expect_near(result.exp2, std::exp2(x));
      expect_near(result.reciprocal, std::abs(x) < 0x1p-126 ? INFINITY : 1 / x);
      EXPECT_TRUE(std::isnan(x) ? std::isnan(result.max) : result.max == std::fmax(x, 1.0));
      EXPECT_TRUE(std::isnan(x) ? std::isnan(result.min) : result.min == std::fmin(x, 1.0));
    }
  }
}

template <class T>
__global__ void multiply_add_once(std::uint32_t a, std::uint32_t b, std::uint32_t c, std::uint32_t* out) {
  *out = arch::multiply_add_pairs<T>(a, b, c);
}

template <class T>
void expect_multiply_add_pairs() {
  // The low half needs the product's lowest bit, which rounding it first would lose. The high one is subnormal.
  const auto ulp = static_cast<float>(Limits<T>::epsilon());
  const auto least = static_cast<float>(Limits<T>::denorm_min());
  const DeviceArray<std::uint32_t> out(1);
  run(multiply_add_once<T>, {}, pack_pair<T>(1 + ulp, least), pack_pair<T>(1 + ulp, -6),
      pack_pair<T>(-1 - 2 * ulp, least), out.data());
  EXPECT_EQ(out.read()[0], pack_pair<T>(ulp * ulp, -5 * least));
}

TEST(Math, PairsAreRoundedOnceAndKeepSubnormals) {
  expect_multiply_add_pairs<f16>();
  expect_multiply_add_pairs<bf16>();
}

__global__ void repeat_halves(std::uint32_t pair, std::uint32_t* out) {
  out[0] = arch::repeat_half(pair, 0);
  out[1] = arch::repeat_half(pair, 1);
}

TEST(Math, EitherHalfOfAPairIsRepeated) {
  const DeviceArray<std::uint32_t> out(2);
  run(repeat_halves, {}, 0x8001fe02U, out.data());
  EXPECT_EQ(out.read(), (std::vector<std::uint32_t>{0xfe02fe02, 0x80018001}));
}

}  // namespace
}  // namespace estoc::test
