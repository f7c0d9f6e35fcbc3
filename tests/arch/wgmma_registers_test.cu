#include <cstring>

#include <estoc/arch/wgmma_registers.hpp>

#include "arch/products.hpp"

namespace estoc::test {
namespace {

using arch::Major;

constexpr int steps = 2;
constexpr int depth_bytes = 32 * steps;
constexpr int core_bytes = 128;
constexpr int eight_rows_bytes = 8 * depth_bytes;

/// A as each thread's registers, and B as unswizzled core matrices that follow one another along K.
struct Operands {
  std::uint32_t a[128][steps][4];
  uint4 b[256 * depth_bytes / sizeof(uint4)];
};

template <class A, class B, Major MajorB, int N>
__global__ void multiply(const Operands* operands, bool keep_initial_value, SumOf<A>* out) {
  auto& b = arch::shared_memory<decltype(Operands::b)>();
  for (unsigned i = threadIdx.x; i < sizeof b / sizeof(uint4); i += blockDim.x) b[i] = operands->b[i];
  arch::fence_async_shared();
  __syncthreads();
  std::uint32_t a[steps][4];
  ESTOC_UNROLL
  for (int i = 0; i < 4 * steps; ++i) a[i / 4][i % 4] = operands->a[threadIdx.x][i / 4][i % 4];
  SumOf<A> acc[N / 2];
  for (auto& value : acc) value = initial_sum<SumOf<A>>;
  ESTOC_UNROLL
  for (int i = 0; i < 4 * steps; ++i) arch::pin(a[i / 4][i % 4]);
  pin_all(acc);
  arch::wgmma_fence();
  ESTOC_UNROLL
  for (int step = 0; step < steps; ++step) {
    const std::uint64_t at = address_field(b) + descriptor(step * 2 * core_bytes, core_bytes, eight_rows_bytes, 0);
    arch::wgmma<A, B, Major::k, MajorB>(acc, a[step], at, keep_initial_value || step > 0);
  }
  arch::wgmma_commit();
  arch::wgmma_wait<0>();
  pin_all(acc);
  write_sums(out, acc);
}

template <class T>
void put(void* base, int offset, T value) {
  std::memcpy(static_cast<char*>(base) + offset, &value, sizeof value);
}

template <class A, class B, int N, Major MajorB = Major::k>
void expect_product(bool keep_initial_value = false) {
  constexpr int size = sizeof(A);
  std::vector<Operands> host(1);
  for (int k = 0; k < depth_bytes / size; ++k) {
    const int byte = k * size;
    for (int row = 0; row < 64; ++row) {
      const int thread = row / 16 * 32 + row % 8 * 4 + byte % 16 / 4;
      put(&host[0].a[thread][byte / 32][byte % 32 / 16 * 2 + row % 16 / 8], byte % 4, factor<A>(0, row, k));
    }
    for (int n = 0; n < N; ++n) {
      const int within = MajorB == Major::k ? n % 8 * 16 + byte % 16 : k % 8 * 16 + n % 8 * size;
      put(host[0].b, n / 8 * eight_rows_bytes + byte / 16 * core_bytes + within, factor<B>(1, n, k));
    }
  }
  const DeviceArray<Operands> operands(host);
  const DeviceArray<SumOf<A>> out(std::size_t{64} * N);
  run(multiply<A, B, MajorB, N>, {.block = 128, .shared_bytes = sizeof(Operands::b)}, operands.data(),
      keep_initial_value, out.data());
  EXPECT_EQ(out.read(), (product<A, B>(64, N, depth_bytes / size, keep_initial_value))) << "N " << N;
}

TEST(WgmmaFromRegisters, Multiplies16BitTypes) {
  expect_product<f16, f16, 8>();
  expect_product<bf16, bf16, 256>();
}

TEST(WgmmaFromRegisters, ReadsAnNMajorB) { expect_product<bf16, bf16, 72, Major::mn>(); }
TEST(WgmmaFromRegisters, AddsToTheAccumulatorWhenAsked) { expect_product<f16, f16, 8>(true); }
TEST(WgmmaFromRegisters, TruncatesFloatsToTf32) { expect_product<tf32, tf32, 40>(); }

TEST(WgmmaFromRegisters, MixesFp8Types) {
  expect_product<e4m3, e5m2, 16>();
  expect_product<e5m2, e4m3, 136>();
}

TEST(WgmmaFromRegisters, MultipliesIntegersOfEitherSign) {
  expect_product<std::int8_t, std::uint8_t, 24>();
  expect_product<std::uint8_t, std::int8_t, 48>(true);
}

}  // namespace
}  // namespace estoc::test
