#include <estoc/arch/wgmma_sparse.hpp>
#include <estoc/tile/warpgroup_mma.hpp>

#include "arch/products.hpp"

namespace estoc::test {
namespace {

/// Two instructions deep.
template <class T, int N>
struct SparseOperands {
  static constexpr int depth = 128 / sizeof(T);
  T kept[64][depth / 2];
  T b[N][depth];
  std::uint32_t metadata[128][2];
};

template <class T, int N>
struct SparseTiles {
  SharedTile<T, 64, SparseOperands<T, N>::depth / 2> a;
  SharedTile<T, N, SparseOperands<T, N>::depth> b;
};

template <class T, int N>
__global__ void multiply_sparse(const SparseOperands<T, N>* operands, SumOf<T>* out) {
  constexpr int depth = SparseOperands<T, N>::depth;
  auto& tiles = arch::shared_memory<SparseTiles<T, N>>();
  for (auto i = static_cast<int>(threadIdx.x); i < 256 * depth; i += 128) {
    const int row = i / depth;
    const int k = i % depth;
    if (row < 64 && k < depth / 2) tiles.a(row, k) = operands->kept[row][k];
    if (row < N) tiles.b(row, k) = operands->b[row][k];
  }
  arch::fence_async_shared();
  __syncthreads();
  const std::uint32_t metadata[] = {operands->metadata[threadIdx.x][0], operands->metadata[threadIdx.x][1]};
  const MmaOperand<decltype(tiles.a)> a(tiles.a);
  const MmaOperand<decltype(tiles.b)> b(tiles.b);
  SumOf<T> acc[N / 2] = {};
  pin_all(acc);
  arch::wgmma_fence();
  ESTOC_UNROLL
  for (int step = 0; step < 2; ++step) {
    arch::wgmma_sparse<T, T>(acc, a.descriptor(step * depth / 4), b.descriptor(step * depth / 2), metadata[step],
                             step > 0);
  }
  arch::wgmma_commit();
  arch::wgmma_wait<0>();
  pin_all(acc);
  write_sums(out, acc);
}

template <class T, int N>
void expect_sparse_product() {
  constexpr int depth = SparseOperands<T, N>::depth;
  constexpr int places[6][2] = {{0, 1}, {0, 2}, {0, 3}, {1, 2}, {1, 3}, {2, 3}};
  std::vector<SparseOperands<T, N>> host(1);
  std::vector<SumOf<T>> expected(64 * N);
  for (int i = 0; i < N * depth; ++i) host[0].b[i / depth][i % depth] = factor<T>(1, i / depth, i % depth);
  for (int i = 0; i < 64 * depth / 2; ++i) {
    const int row = i / (depth / 2);
    const int slot = i % (depth / 2);
    const int place = places[(row * row + slot / 2 * 5 + slot / 14) % 6][slot % 2];
    const int k = slot / 2 * 4 + place;
    host[0].kept[row][slot] = factor<T>(0, row, k);
    for (int n = 0; n < N; ++n) expected[row * N + n] += factor_value<T>(0, row, k) * factor_value<T>(1, n, k);

    const int in_step = k % (depth / 2);
    const int lower = row % 16 / 8;
    const int quad_lane = sizeof(T) == 2 ? in_step / 16 : in_step / 32 * 2 + lower;
    const int nibble = sizeof(T) == 2 ? 4 * lower + in_step % 16 / 4 : in_step % 32 / 4;
    host[0].metadata[row / 16 * 32 + row % 8 * 4 + quad_lane][k / (depth / 2)] |= static_cast<unsigned>(place)
                                                                                  << (4 * nibble + 2 * (slot % 2));
  }
  const DeviceArray<SparseOperands<T, N>> operands(host);
  const DeviceArray<SumOf<T>> out(std::size_t{64} * N);
  run(multiply_sparse<T, N>, {.block = 128, .shared_bytes = sizeof(SparseTiles<T, N>)}, operands.data(), out.data());
  EXPECT_EQ(out.read(), expected) << "N " << N;
}

TEST(SparseWgmma, Multiplies16BitTypes) {
  expect_sparse_product<f16, 8>();
  expect_sparse_product<bf16, 72>();
}

TEST(SparseWgmma, Multiplies8BitTypes) {
  expect_sparse_product<e4m3, 16>();
  expect_sparse_product<std::int8_t, 48>();
}

}  // namespace
}  // namespace estoc::test
