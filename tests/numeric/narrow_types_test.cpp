#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include <estoc/detail/element.hpp>
#include <estoc/dtype.hpp>
#include <estoc/numeric/packed.hpp>

namespace estoc {
namespace {

static_assert(bits_of<u4> == 4 && bits_of<s4> == 4 && sizeof(PackedArray<s4, 32>) == 16);
static_assert(size_in_bits(DType::u4) == 4 && size_in_bits(DType::e2m1) == 4 && size_in_bits(DType::s64) == 64);
static_assert(is_sub_byte(DType::s4) && !is_sub_byte(DType::e8m0) && is_integer(DType::u4) && is_floating(DType::e2m1));
static_assert(std::is_same_v<detail::ElementType<DType::s4>, s4>);

template <class T>
void expect_conversions(int lowest, int highest) {
  for (int code = 0; code < 16; ++code) {
    const T value = T::from_bits(static_cast<std::uint8_t>(code));
    EXPECT_EQ(value.bits, code);
    EXPECT_EQ(static_cast<int>(value), code > highest ? code - 16 : code);
    EXPECT_EQ(static_cast<float>(value), static_cast<float>(static_cast<int>(value)));
  }
  for (int quarters = -80; quarters <= 80; ++quarters) {
    const double middle = quarters / 4.0;
    for (const double x : {std::nextafter(middle, -99), middle, std::nextafter(middle, 99)}) {
      EXPECT_EQ(static_cast<double>(T(x)), std::clamp<double>(std::nearbyint(x), lowest, highest)) << x;
    }
    EXPECT_EQ(T(static_cast<float>(middle)), T(middle));
    EXPECT_EQ(static_cast<int>(T(quarters)), std::clamp(quarters, lowest, highest));
  }
  EXPECT_EQ(static_cast<int>(T(NAN)), 0);
  EXPECT_EQ(static_cast<int>(T(-INFINITY)), lowest);
  EXPECT_EQ(static_cast<int>(T(UINT64_MAX)), highest);
}

TEST(Int4, ConvertsExactlyAndRoundsToEvenWithSaturation) {
  expect_conversions<u4>(0, 15);
  expect_conversions<s4>(-8, 7);
}

TEST(Int4, IsPackedWithTheEvenElementLow) {
  PackedArray<s4, 2> pair{};
  pair.set(0, s4(-2));
  pair.set(1, s4(3));
  EXPECT_EQ(pair.bytes[0], 0x3E);
  EXPECT_EQ(pair.get(0), s4(-2));
}

template <class Call>
void expect_refusal(Call call, const char* words) {
  EXPECT_THAT(call, testing::ThrowsMessage<Error>(testing::HasSubstr(words)));
}

TEST(DType, HasNoSilentDefault) {
  expect_refusal([] { return size_of(DType::u4); }, "size_of: the type is u4, but it must be a type of whole bytes");
  expect_refusal([] { return size_of(static_cast<DType>(99)); }, "the type is an unknown type");
  expect_refusal([] { return size_in_bits(static_cast<DType>(99)); }, "the type is an unknown type");
  expect_refusal([] { detail::visit_float_type(DType::e2m1, [](auto) {}); }, "the type is e2m1");
}

}  // namespace
}  // namespace estoc
