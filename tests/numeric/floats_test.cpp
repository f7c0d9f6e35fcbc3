#include "estoc/numeric/floats.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "estoc/numeric/packed.hpp"
#include "support/vectors.hpp"

namespace estoc {
namespace {

using ::testing::ElementsAre;

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

template <class T>
constexpr bool has_limits(double lowest, double denorm_min, double min, double epsilon, double max) {
  using L = Limits<T>;
  return std::is_trivial_v<T> && static_cast<double>(L::lowest()) == lowest &&
         static_cast<double>(L::denorm_min()) == denorm_min && static_cast<double>(L::min()) == min &&
         static_cast<double>(L::epsilon()) == epsilon && static_cast<double>(L::max()) == max;
}

static_assert(has_limits<tf32>(-0x1.ffcp127, 0x1p-136, 0x1p-126, 0x1p-10, 0x1.ffcp127));
static_assert(has_limits<f16>(-65504, 0x1p-24, 0x1p-14, 0x1p-10, 65504));
static_assert(has_limits<bf16>(-0x1.fep127, 0x1p-133, 0x1p-126, 0x1p-7, 0x1.fep127));
static_assert(has_limits<e5m2>(-57344, 0x1p-16, 0x1p-14, 0.25, 57344));
static_assert(has_limits<e4m3>(-448, 0x1p-9, 0x1p-6, 0.125, 448));
static_assert(has_limits<e3m2>(-28, 0.0625, 0.25, 0.25, 28));
static_assert(has_limits<e2m3>(-7.5, 0.125, 1, 0.125, 7.5));
static_assert(has_limits<e2m1>(-6, 0.5, 1, 0.5, 6));
static_assert(has_limits<e8m0>(0x1p-127, 0x1p-127, 0x1p-127, 1, 0x1p127));

static_assert(tf32(1.0F).bits == 0x3F800000 && bits_of<tf32> == 32 && bits_of<e2m3> == 6 && bits_of<float> == 32);
static_assert(f16(0.0F) == -f16(0.0F) && e4m3(-1) < e4m3(0.5F) && e4m3(f16(465)) == e4m3(448));
static_assert(pack_pair<bf16>(1.0F, -2.0F) == 0xC0003F80 && pack_pair<e2m1>(1.0F, -6.0F) == 0xF2);
static_assert(sizeof(PackedArray<e2m1, 32>) == 16 && sizeof(PackedArray<e3m2, 5>) == 4);

/// Calls `function` with a value of the type called `name`.
template <class Function>
void with_format(const std::string& name, Function function) {
  if (name == "f16") return function(f16{});
  if (name == "bf16") return function(bf16{});
  if (name == "e5m2") return function(e5m2{});
  if (name == "e4m3") return function(e4m3{});
  if (name == "e3m2") return function(e3m2{});
  if (name == "e2m3") return function(e2m3{});
  if (name == "e2m1") return function(e2m1{});
  if (name == "e8m0") return function(e8m0{});
  FAIL() << "unknown format " << name;
}

template <class T>
T from_code(std::uint64_t code) {
  return T::from_bits(static_cast<typename T::Storage>(code << T::Format::padding_bits));
}

using FloatVectors = test::VectorTest;

TEST_F(FloatVectors, EveryCodeDecodes) {
  for (const Row& row : read_rows("decode.tsv")) {
    with_format(row.at(0), [&]<class T>(T /*type*/) {
      const auto actual = static_cast<float>(from_code<T>(std::stoul(row.at(1), nullptr, 16)));
      const auto expected = static_cast<float>(std::stod(row.at(2)));
      const bool same = std::bit_cast<std::uint32_t>(actual) == std::bit_cast<std::uint32_t>(expected);
      EXPECT_TRUE(std::isnan(expected) ? std::isnan(actual) : same) << row[0] << ' ' << row[1] << " gave " << actual;
    });
  }
}

TEST_F(FloatVectors, EveryFloatEncodes) {
  for (const Row& row : read_rows("encode.tsv")) {
    with_format(row.at(0), [&]<class T>(T /*type*/) {
      const auto input = std::bit_cast<float>(static_cast<std::uint32_t>(std::stoul(row.at(1), nullptr, 16)));
      for (const T actual : {T(input), T(static_cast<double>(input))}) {
        const bool right = row.at(2) == "nan" ? std::isnan(static_cast<float>(actual))
                                              : actual.bits == std::stoul(row[2], nullptr, 16);
        EXPECT_TRUE(right) << row[0] << ' ' << row[1] << " gave " << +actual.bits;
      }
    });
  }
}

template <class T>
class EveryFormat : public ::testing::Test {};
using Formats = ::testing::Types<tf32, f16, bf16, e5m2, e4m3, e3m2, e2m3, e2m1, e8m0>;
TYPED_TEST_SUITE(EveryFormat, Formats);

/// The magnitude of a code by the textbook formula, as if the format had no infinity or NaN.
template <class Format>
double magnitude_of(std::uint32_t code) {
  const int exponent = static_cast<int>(code >> Format::mantissa_bits);
  const double fraction = std::ldexp(code % (1U << Format::mantissa_bits), -Format::mantissa_bits);
  if (exponent == 0 && Format::is_signed) return std::ldexp(fraction, 1 - Format::bias);
  return std::ldexp(1 + fraction, exponent - Format::bias);
}

/// Checks that `value` and the numbers of its type on either side of it round to `codes`, in both signs.
template <class T, class Source>
bool rounds_to(Source value, const std::uint32_t (&codes)[3]) {
  const Source inputs[] = {std::nextafter(value, Source{0}), value, std::nextafter(value, Source{infinity})};
  for (int i = 0; i < 3; ++i) {
    if (T(inputs[i]).bits != from_code<T>(codes[i]).bits) return false;
    if (T(-inputs[i]).bits != from_code<T>(codes[i] | T::Format::sign_mask).bits) return false;
  }
  return true;
}

TYPED_TEST(EveryFormat, EveryValueAndMidpointRoundsToNearestEven) {
  using T = TypeParam;
  using Format = typename T::Format;
  for (std::uint32_t code = 0; code <= Format::largest_code; ++code) {
    const double value = magnitude_of<Format>(code);
    ASSERT_EQ(static_cast<double>(from_code<T>(code)), value) << code;
    ASSERT_TRUE(rounds_to<T>(static_cast<float>(value), {code, code, code})) << code;

    const double midpoint = (value + magnitude_of<Format>(code + 1)) / 2;
    const std::uint32_t above = code == Format::largest_code && bits_of<T> <= 8 ? code : code + 1;
    const std::uint32_t codes[] = {code, code % 2 == 0 ? code : above, above};
    ASSERT_TRUE(rounds_to<T>(static_cast<float>(midpoint), codes)) << code;
    // Going through float would round the neighbours onto the midpoint.
    ASSERT_TRUE(rounds_to<T>(midpoint, codes)) << code;
  }
}

TYPED_TEST(EveryFormat, TheEndsOfTheRangeSaturateOrOverflow) {
  using T = TypeParam;
  const double top = bits_of<T> <= 8 ? static_cast<double>(Limits<T>::max()) : infinity;
  EXPECT_EQ(static_cast<double>(T(infinity)), top);
  EXPECT_EQ(static_cast<double>(T(1e300)), top);
  EXPECT_EQ(T(1e-300).bits, 0);
  EXPECT_EQ(T(0).bits, 0);
  if constexpr (Limits<T>::has_nan) {
    EXPECT_EQ(T(-not_a_number).bits, Limits<T>::nan().bits);
    EXPECT_TRUE(std::isnan(static_cast<float>(Limits<T>::nan())));
  } else {
    EXPECT_EQ(T(not_a_number).bits, Limits<T>::max().bits);
  }
}

TYPED_TEST(EveryFormat, PackedElementsKeepTheirNeighbours) {
  using T = TypeParam;
  constexpr int count = 37;
  constexpr std::uint8_t guard = 0xA5;
  std::mt19937 engine(1);
  std::vector<std::uint8_t> bytes(packed_bytes<T>(count) + 2, guard);
  std::vector<T> expected(count);
  for (int i = 0; i < count; ++i) expected[i] = load_packed<T>(&bytes[1], i);
  for (int trial = 0; trial < 500; ++trial) {
    const auto index = static_cast<int>(engine() % count);
    expected[index] = from_code<T>(engine() % (1U << T::Format::code_bits));
    store_packed(&bytes[1], index, expected[index]);
    for (int i = 0; i < count; ++i) ASSERT_EQ(load_packed<T>(&bytes[1], i).bits, expected[i].bits) << i;
  }
  EXPECT_EQ(bytes.front(), guard);
  EXPECT_EQ(bytes.back(), guard);
}

TEST(Packed, TheFirstElementTakesTheLowestBits) {
  PackedArray<e2m1, 2> nibbles{};
  nibbles.set(0, e2m1::from_bits(0x1));
  nibbles.set(1, e2m1::from_bits(0xE));
  EXPECT_THAT(nibbles.bytes, ElementsAre(0xE1));

  const PackedArray<e2m3, 4> sixes{{0x81, 0x30, 0xFC}};
  EXPECT_THAT((std::vector<int>{sixes.get(0).bits, sixes.get(1).bits, sixes.get(2).bits, sixes.get(3).bits}),
              ElementsAre(1, 2, 3, 63));
}

TEST(Floats, E4m3Saturates) {
  for (const float input : {448.0F, 464.0F, 465.0F, 1000.0F}) EXPECT_EQ(static_cast<float>(e4m3(input)), 448.0F);
  EXPECT_EQ(static_cast<float>(e4m3(-1000.0F)), -448.0F);
  EXPECT_TRUE(std::isnan(static_cast<float>(e4m3(not_a_number))));
}

TEST(Floats, IntegersRoundOnce) {
  EXPECT_EQ(static_cast<float>(bf16(259)), 260.0F);
  EXPECT_EQ(static_cast<float>(bf16(257)), 256.0F);
  EXPECT_EQ(static_cast<float>(bf16(std::int16_t{-259})), -260.0F);
  // One above a midpoint, where a float, or for the larger a double, cannot hold the difference.
  EXPECT_EQ(static_cast<double>(bf16((257 << 22) + 1)), 258 * 0x1p22);
  constexpr std::int64_t midpoint = std::int64_t{257} << 54;
  EXPECT_EQ(static_cast<double>(bf16(midpoint)), 256 * 0x1p54);
  EXPECT_EQ(static_cast<double>(bf16(midpoint + 1)), 258 * 0x1p54);
  EXPECT_EQ(static_cast<double>(bf16(-midpoint - 1)), -258 * 0x1p54);
  EXPECT_EQ(static_cast<double>(bf16(1 - (std::int64_t{259} << 54))), -258 * 0x1p54);
  EXPECT_EQ(static_cast<double>(bf16(UINT64_MAX)), 0x1p64);
  EXPECT_EQ(static_cast<double>(bf16(INT64_MIN)), -0x1p63);
}

}  // namespace
}  // namespace estoc
