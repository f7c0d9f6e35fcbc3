#include <cuda/std/mdspan>

#include <array>

#include <estoc/gemm.hpp>
#include <estoc/mdspan.hpp>

#include "support/errors.hpp"

namespace estoc::test {
namespace {

template <class T, class Layout = cuda::std::layout_right>
using Matrix = cuda::std::mdspan<T, cuda::std::dextents<int, 2>, Layout>;

TEST(Mdspan, MultipliesInEachLayout) {
  const float a[] = {1, 2, 3, 4, 5, 6};
  const bf16 b[] = {bf16(1.0F), bf16(0.0F), bf16(1.0F), bf16(0.0F), bf16(2.0F), bf16(0.0F)};
  std::array<double, 6> d{};
  const cuda::std::layout_stride::mapping padded(cuda::std::dextents<int, 2>(2, 2), cuda::std::array{3, 1});
  gemm(view_of(Matrix<const float>(a, 2, 3)), view_of(Matrix<const bf16, cuda::std::layout_left>(b, 3, 2)),
       view_of(cuda::std::mdspan(d.data(), padded)));
  EXPECT_EQ(d, (std::array<double, 6>{4, 4, 0, 10, 10, 0}));
}

TEST(Mdspan, KeepsConstnessAndTakesADevice) {
  std::int8_t codes[4] = {};
  EXPECT_TRUE(view_of(Matrix<std::int8_t>(codes, 2, 2)).writable());
  const View view = view_of(Matrix<const std::int8_t>(codes, 2, 2), Device::cuda(1));
  EXPECT_FALSE(view.writable());
  EXPECT_EQ(view.dtype(), DType::s8);
  EXPECT_EQ(view.device(), Device::cuda(1));
  EXPECT_EQ(view_of(cuda::std::mdspan<std::int8_t, cuda::std::extents<int>>(codes)).rank(), 0);
}

TEST(Mdspan, TakesAnotherTypeOfTheSameSize) {
  std::uint16_t bits[4] = {};
  const Matrix<std::uint16_t> span(bits, 2, 2);
  EXPECT_EQ(view_of(span, DType::f16).dtype(), DType::f16);
  EXPECT_TRUE(throws(Error::Kind::type, {"dtype is f32", "2 bytes"}, [&] { view_of(span, DType::f32); }));
}

}  // namespace
}  // namespace estoc::test
