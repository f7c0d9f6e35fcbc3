// Small arithmetic, constants, ratios and fast division.
#include <gtest/gtest.h>

#include <limits>
#include <random>
#include <sstream>
#include <type_traits>
#include <vector>

#include "estoc/numeric/arithmetic.hpp"
#include "estoc/numeric/fast_divisor.hpp"
#include "estoc/numeric/ratio.hpp"

namespace estoc {
namespace {

static_assert(ceil_div(0, 8) == 0 && ceil_div(8, 8) == 1 && ceil_div(9, 8) == 2 && round_up(9, 8) == 16);
static_assert(ceil_div(INT32_MAX, 2) == 1 << 30);
static_assert(min(3, std::int64_t{1} << 40) == 3 && max(3, std::int64_t{1} << 40) == std::int64_t{1} << 40);
static_assert(gcd(12, -18) == 6 && gcd(0, 5) == 5 && gcd(0, 0) == 0);
static_assert(floor_log2(1) == 0 && floor_log2(255) == 7 && is_power_of_two(64) && !is_power_of_two(0));

/// Checks the type, which is what shows that a result is still a constant.
template <std::int64_t N, std::int64_t D = 1, class T>
constexpr bool is(T /*number*/) {
  return std::is_same_v<T, Ratio<N, D>>;
}

constexpr Ratio<1, 2> half;
constexpr Ratio<-3, 4> minus_three_quarters;

static_assert(is<10>(constant<7> + constant<3>) && is<4>(constant<7> - constant<3>) && is<-7>(-constant<7>));
static_assert(is<21>(constant<7> * constant<3>) && is<-2>(constant<-7> / constant<3>) &&
              is<-1>(constant<-7> % constant<3>));
static_assert(is<3>(ceil_div(constant<7>, constant<3>)) && is<9>(round_up(constant<7>, constant<3>)));
static_assert(is<3>(min(constant<7>, constant<3>)) && is<1, 2>(max(half, minus_three_quarters)));
static_assert(std::is_same_v<decltype(constant<7> * 2), int> && constant<7> * 2 == 14 && constant<7> < 8);
static_assert(constant<INT64_MAX> - 1 == INT64_MAX - 1 && ceil_div(7, constant<2>) == 4 && min(constant<2>, 7) == 2);

static_assert(is<3, 4>(ratio(constant<6>, constant<8>)) && is<6, 8>(unreduced_ratio(constant<6>, constant<8>)));
static_assert(is<-3, 4>(ratio(constant<6>, constant<-8>)) && is<6, 8>(unreduced_ratio(constant<-6>, constant<-8>)));
static_assert(is<2>(ratio(constant<8>, constant<4>)) && is<2>(lowest_terms(Ratio<-8, -4>{})));
static_assert(is<-2, 3>(ratio(half, minus_three_quarters)) && is<-4, 6>(unreduced_ratio(half, minus_three_quarters)));
static_assert(is<1, 4>(ratio(std::alignment_of<char>{}, std::integral_constant<int, 4>{})));
static_assert(Ratio<1, -2>::numerator == -1 && Ratio<1, -2>::denominator == 2);

static_assert(is<-1, 4>(half + minus_three_quarters) && is<5, 4>(half - minus_three_quarters) && is<1>(half + half));
static_assert(is<-3, 8>(half * minus_three_quarters) && is<3>(constant<6> * half) && is<12>(constant<6> / half));
static_assert(is<3, 4>(abs(minus_three_quarters)) && is<5>(abs(constant<5>)));
static_assert(is<1, 4>(gcd(half, minus_three_quarters)) && is<6>(gcd(constant<12>, constant<18>)));
static_assert(is<3>(log2(constant<8>)) && is<3>(log2(constant<15>)) && is<0>(log2(constant<1>)));
static_assert(is<-3>(log2(Ratio<1, 8>{})) && is<-2>(log2(Ratio<3, 8>{})) && is<-1>(log2(half)));
static_assert(half == Ratio<4, 8>{} && half != constant<0> && minus_three_quarters < half && half >= half);
static_assert(0 < half && half < 1 && Ratio<4, 2>{} == 2 && minus_three_quarters < 0U && half <= 1 && 1 > half);
// The factors overflow 64 bits, but the result does not.
static_assert(is<1>(Ratio<INT64_MAX, 3>{} * Ratio<3, INT64_MAX>{}));

static_assert(7 * half == 3 && -7 * half == -3 && minus_three_quarters * 7 == -5 && 7 / minus_three_quarters == -9);
static_assert(7 + minus_three_quarters == 6 && half - 7 == -6 && Ratio<15, 2>{} / 2 == 3);
static_assert(std::is_same_v<decltype(std::int16_t{7} * half), std::int16_t>);

template <class Integer, std::int64_t N, std::int64_t D>
void expect_exact_products() {
  std::mt19937_64 engine(1);
  std::vector<Integer> values = {0, 1, std::numeric_limits<Integer>::max(), std::numeric_limits<Integer>::min()};
  for (int trial = 0; trial < 1000; ++trial) values.push_back(static_cast<Integer>(engine()) >> (trial % 30));
  for (const Integer value : values) {
    ASSERT_EQ((value * Ratio<N, D>{}), static_cast<Integer>(__int128_t{value} * N / D)) << value;
  }
}

TEST(Ratio, ScalesAnIntegerWithoutOverflowingOnTheWay) {
  expect_exact_products<int, 3, 4>();
  expect_exact_products<int, -999'999, 1'000'000>();
  expect_exact_products<unsigned, 7, 8>();
  expect_exact_products<std::int64_t, -3, 4>();
  expect_exact_products<std::int64_t, INT64_MAX - 1, INT64_MAX>();
  expect_exact_products<std::uint64_t, 5, 6>();
}

TEST(Ratio, Prints) {
  std::ostringstream text;
  text << minus_three_quarters << ' ' << constant<8> << ' ' << Ratio<6, -8>{};
  EXPECT_EQ(text.str(), "-3/4 8 -6/8");
}

template <class Word>
void expect_exact_division() {
  constexpr Word top = std::numeric_limits<Word>::max();
  std::mt19937_64 engine(2);
  std::vector<Word> numbers = {top, top - 1};
  for (int bit = 0; bit < std::numeric_limits<Word>::digits; ++bit) {
    const Word power = Word{1} << bit;
    numbers.insert(numbers.end(), {power - 1, power, power + 1, static_cast<Word>(engine()) >> bit});
  }
  for (const Word divisor : numbers) {
    if (divisor == 0) continue;
    const FastDivisor<Word> fast(divisor);
    ASSERT_EQ(fast.divisor(), divisor);
    for (const Word number : numbers) {
      // An inexact multiplier fails first on either side of a multiple.
      const Word multiple = number / divisor * divisor;
      for (const Word dividend : {number, multiple, multiple - 1}) {
        const Division<Word> result = fast.divmod(dividend);
        ASSERT_EQ(result.quotient, dividend / divisor) << dividend << " / " << divisor;
        ASSERT_EQ(result.remainder, dividend % divisor) << dividend << " % " << divisor;
      }
    }
  }
}

TEST(FastDivisor, IsExactIn32Bits) { expect_exact_division<std::uint32_t>(); }
TEST(FastDivisor, IsExactIn64Bits) { expect_exact_division<std::uint64_t>(); }

TEST(FastDivisor, DividesTheLargestWordBySeven) {
  const auto [quotient, remainder] = FastDivisor<std::uint64_t>(7).divmod(UINT64_MAX);
  EXPECT_EQ(quotient, 2635249153387078802U);
  EXPECT_EQ(remainder, 1U);
}

TEST(FastDivisor, DividesByOneByDefaultAndRefusesZero) {
  static_assert(std::is_trivially_copyable_v<FastDivisor<std::uint32_t>>);
  EXPECT_EQ(FastDivisor<std::uint32_t>().divide(UINT32_MAX), UINT32_MAX);
  EXPECT_THROW(FastDivisor<std::uint32_t>(0), Error);
}

}  // namespace
}  // namespace estoc
