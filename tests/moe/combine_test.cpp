// combine, to the last bit.
#include <cmath>

#include "support/draw.hpp"
#include "support/picked_rows.hpp"

namespace estoc::test {
namespace {

using enum DType;
using Combine = DeviceTest;

/// One token's sum of rows that each hold one of `terms`, taken in this order.
testing::AssertionResult sum_is(double sum, const std::vector<double>& terms, DType type) {
  const std::int64_t k = std::ssize(terms);
  Array positions(s32, {1, k});
  positions.fill([&](Index at) { return static_cast<double>(k - 1 - at.column); });
  // A GPU reads the one in vectors, and the other an element at a time.
  for (const std::int64_t columns : {16, 3}) {
    Array rows(type, {k, columns});
    rows.fill([&](Index at) { return terms[k - 1 - at.row]; });
    Array y(type, {1, columns});
    combine(rows.view(), positions.view(), y.view());
    if (testing::AssertionResult result = holds(y, sum); !result) return result;
  }
  return testing::AssertionSuccess();
}

TEST_F(Combine, AddsInTheOrderOfTheSlots) {
  // In FP32, each 1 is lost beside the large term, but two together would not be.
  constexpr double large = 0x1p24;
  for (const DType type : {f32, bf16}) {
    EXPECT_TRUE(sum_is(0, {large, 1, 1, -large}, type));
    EXPECT_TRUE(sum_is(2, {1, 1, large, -large}, type));
    EXPECT_TRUE(sum_is(2, {large, 1, 1, 1, 1, 1, 1, 1, 1, 1, -large, 1, 1}, type));
  }
}

TEST_F(Combine, RoundsOnce) {
  // A running sum of the output's type would lose each 1, or overflow.
  EXPECT_TRUE(sum_is(266, {256, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1}, bf16));
  EXPECT_TRUE(sum_is(2050, {2048, 1, 1}, f16));
  EXPECT_TRUE(sum_is(60'000, {60'000, 60'000, -60'000}, f16));
}

/// Each product is exact in FP32, so the bits of the sum depend only on its order. Rows that no position names are NaN,
/// and so are the weights of positions that name no row.
testing::AssertionResult combines_any(Random random) {
  const auto any_type = [&] { return random.pick({f32, f16, bf16}); };
  const auto any_storage = [&] { return random.one_in(3) ? any_output_storage(random) : Storage{}; };
  const auto any_number = [&] {
    return std::ldexp(random.between(-255, 255), static_cast<int>(random.between(-14, -4)));
  };
  const std::int64_t tokens = any_extent(random, 64);
  const std::int64_t k = random.between(0, 11);
  const std::int64_t columns = random.one_in(8) ? 8 * random.between(128, 300) : any_extent(random, 130);
  Array rows(any_type(), {any_extent(random, 70), columns}, any_storage());
  Array positions(random.pick({s32, s64}), {tokens, k}, any_storage());
  Array weights(any_type(), {tokens, k}, any_storage());
  Array y(any_type(), {tokens, columns}, any_storage());
  std::vector<bool> named(rows.rows());
  std::vector<std::int64_t> picked(positions.size(), -1);
  positions.fill([&](Index at) {
    if (named.empty() || random.one_in(5)) {
      return static_cast<double>(on_gpu() && random.one_in(2) ? any_stray_number(random, positions.type(), rows.rows())
                                                              : -1);
    }
    const std::int64_t row = picked[positions.position(at)] = random.between(0, rows.rows() - 1);
    named[row] = true;
    return static_cast<double>(row);
  });
  rows.fill([&](Index at) { return named[at.row] ? any_number() : std::nan(""); });
  weights.fill([&](Index at) { return picked[positions.position(at)] < 0 ? std::nan("") : any_number(); });

  CombineOptions options{.max_threads = random.pick({0, 1}), .max_sms = random.pick({0, 1})};
  if (!random.one_in(4)) options.weights = weights.view();
  combine(rows.view(), positions.view(), y.view(), options);
  return holds(y, [&](Index at) {
    float sum = 0;
    for (Index slot{.row = at.row}; slot.column < k; ++slot.column) {
      const std::int64_t row = picked[positions.position(slot)];
      if (row >= 0)
        sum += static_cast<float>((options.weights ? weights.get(slot) : 1) * rows.get({0, row, at.column}));
    }
    return sum;
  });
}

TEST_F(Combine, RandomSumsAreRightInEveryBit) {
  for (const std::int64_t number : fuzz_cases(simulated() ? 100 : 300)) {
    ASSERT_TRUE(combines_any(Random(number))) << "case " << number;
  }
}

}  // namespace
}  // namespace estoc::test
