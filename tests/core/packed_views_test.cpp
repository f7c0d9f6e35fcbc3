// Views of the types that are narrower than a byte.
#include <array>
#include <set>

#include "core/bad_input.hpp"
#include "core/overlap.hpp"
#include "support/random.hpp"

namespace estoc::test::bad_input {
namespace {

using PackedViews = BadInput;

TEST_F(PackedViews, CountElementsAndSliceOnBytes) {
  const View whole = fresh(u4, {4, 10});
  const auto offset = [&](const View& part) {
    return static_cast<char*>(part.data()) - static_cast<char*>(whole.data());
  };
  EXPECT_EQ(whole.strides(), (Dims{10, 1}));
  EXPECT_EQ(offset(whole.slice(0, 3, 4).slice(1, 4, 8)), 17);
  EXPECT_EQ(offset(whole.transposed().slice(0, 2, 10).slice(1, 1, 2)), 6);
  EXPECT_EQ(fresh(s4, {5}).slice(0, 2, 5).shape(), Dims{3});

  refused(Kind::value, {"slice: the range is 3 to 8", "two u4 elements share a byte along axis 1"},
          [&] { (void)whole.slice(1, 3, 8); });
  refused(Kind::value, {"slice: the range is 0 to 7"}, [&] { (void)whole.transposed().slice(0, 0, 7); });
  refused(Kind::value, {"shape is 3x5 with strides 5x1", "two e2m1 elements share a byte"}, [&] {
    fresh(e2m1, {3, 5});
  });
}

std::set<const char*> bytes_touched(const View& view) {
  std::set<const char*> bytes;
  const int bits = size_in_bits(view.dtype());
  for (std::int64_t row = 0; row < view.shape()[0]; ++row) {
    for (std::int64_t column = 0; column < view.shape()[1]; ++column) {
      const std::int64_t first_bit = (row * view.strides()[0] + column * view.strides()[1]) * bits;
      for (int bit = 0; bit < bits; bit += 4)
        bytes.insert(static_cast<const char*>(view.data()) + ((first_bit + bit) >> 3));
    }
  }
  return bytes;
}

TEST_F(PackedViews, OverlapJustIfTheyShareAByte) {
  std::array<char, 256> memory{};
  Random random(4);
  const auto draw = [&](DType type) {
    const Dims strides{2 * random.between(-6, 6), random.one_in(4) ? 2 : 1};
    const View view(&memory.at(random.between(116, 140)), type, {random.between(1, 4), random.between(1, 7)}, strides,
                    {});
    return random.one_in(2) ? view : view.transposed();
  };
  int overlapping = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    const View first = draw(trial % 3 == 0 ? f16 : u4);
    const View second = draw(trial % 3 == 1 ? u8 : e2m1);
    const std::set<const char*> bytes = bytes_touched(first);
    const bool expected =
        std::ranges::any_of(bytes_touched(second), [&](const char* byte) { return bytes.contains(byte); });
    ASSERT_EQ(detail::overlap(first, second), expected) << "trial " << trial;
    overlapping += expected ? 1 : 0;
  }
  EXPECT_GT(overlapping, 200);
  EXPECT_LT(overlapping, 1800);
}

TEST_F(PackedViews, AreRefusedByNameWithoutScales) {
  for (const DType type : {u4, s4, e2m1}) {
    const std::string is = std::string(" is ") + name_of(type);
    const View right = fresh(f32, {6, 6});
    const View out = fresh(f32, {4, 6});
    const View narrow = fresh(type, {4, 6});
    const View vector = fresh(type, {6});
    gemm_refused(Kind::type, {"a" + is}, narrow, right, out);
    gemm_refused(Kind::type, {"b" + is}, a, fresh(type, {6, 6}), out);
    gemm_refused(Kind::type, {"d" + is}, a, right, narrow);
    gemm_refused(Kind::type, {"d" + is}, fresh(s8, {4, 6}), fresh(s8, {6, 6}), narrow);
    gemm_refused(Kind::type, {"c" + is}, a, right, out, {.c = narrow});
    gemm_refused(Kind::type, {"bias" + is}, a, right, out, {.bias = vector});
    gemm_refused(Kind::type, {"a.scales" + is}, Scaled{codes.data, fresh(type, {4, 2}), codes.block}, right, out);
    refused(Kind::type, {"a" + is}, [&] { gemm_list(std::vector<GemmItem>{{narrow, right, out}}); });
    refused(Kind::type, {is}, [&] { grouped_gemm(a, fresh(f32, {6, 6, 6}), out, Groups::ends(vector)); });
    quantize_refused(Kind::type, {"x" + is}, narrow, codes);
    refused(Kind::type, {"out" + is}, [&] { dequantize(codes, narrow); });
    refused(Kind::type, {"x" + is}, [&] { reduce(narrow, Reduction::sum, fresh(f32, {6}), {.axes = Dims{0}}); });
    refused(Kind::type, {"out" + is}, [&] { reduce(a, Reduction::sum, vector, {.axes = Dims{0}}); });
  }
}

}  // namespace
}  // namespace estoc::test::bad_input
