#include "arch/products.hpp"

namespace estoc::test {
namespace {

/// A row of either operand fills eight of these.
template <class T>
using Register = std::conditional_t<std::is_same_v<T, double>, double, std::uint32_t>;

template <class A, class B>
__global__ void multiply_fragments(const A* a, const B* b, SumOf<A>* out) {
  const auto held = [](const void* matrix, unsigned first_row, unsigned half) {
    return static_cast<const Register<A>*>(matrix)[(first_row + threadIdx.x / 4) * 8 + 4 * half + threadIdx.x % 4];
  };
  const Register<A> left[] = {held(a, 0, 0), held(a, 8, 0), held(a, 0, 1), held(a, 8, 1)};
  const Register<A> right[] = {held(b, 0, 0), held(b, 0, 1)};
  SumOf<A> sum[4];
  for (auto& value : sum) value = initial_sum<SumOf<A>>;
  pin_all(sum);
  if constexpr (std::is_same_v<A, double>) {
    arch::mma_f64(sum, left, right);
  } else if constexpr (sizeof(A) == 2) {
    arch::mma_m16n8k16<A>(sum, left, right);
  } else {
    arch::mma<A, B>(sum, left, right);
  }
  write_sums(out, sum);
}

template <class A, class B = A>
void expect_fragment_product() {
  constexpr int depth = 8 * sizeof(Register<A>) / sizeof(A);
  const DeviceArray<A> a(tabulate<A>(16 * depth, [](int i) { return factor<A>(0, i / depth, i % depth); }));
  const DeviceArray<B> b(tabulate<B>(8 * depth, [](int i) { return factor<B>(1, i / depth, i % depth); }));
  const DeviceArray<SumOf<A>> out(std::size_t{16} * 8);
  run(multiply_fragments<A, B>, {}, a.data(), b.data(), out.data());
  EXPECT_EQ(out.read(), (product<A, B>(16, 8, depth, true)));
}

TEST(Mma, MultipliesF16) { expect_fragment_product<f16>(); }
TEST(Mma, MultipliesBf16) { expect_fragment_product<bf16>(); }
TEST(Mma, TruncatesFloatsToTf32) { expect_fragment_product<tf32>(); }
TEST(Mma, MultipliesDoubles) { expect_fragment_product<double>(); }

TEST(Mma, MultipliesAnyTwoFp8Types) {
  expect_fragment_product<e4m3, e4m3>();
  expect_fragment_product<e4m3, e5m2>();
  expect_fragment_product<e5m2, e4m3>();
  expect_fragment_product<e5m2, e5m2>();
}

TEST(Mma, MultipliesIntegersOfEitherSignIntoSumsThatWrap) {
  expect_fragment_product<std::int8_t, std::int8_t>();
  expect_fragment_product<std::int8_t, std::uint8_t>();
  expect_fragment_product<std::uint8_t, std::int8_t>();
  expect_fragment_product<std::uint8_t, std::uint8_t>();
}

}  // namespace
}  // namespace estoc::test
