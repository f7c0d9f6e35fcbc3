#include <cstring>

#include "arch/products.hpp"

namespace estoc::test {
namespace {

using arch::Major;

constexpr int depth_bytes = 256;
constexpr int steps = depth_bytes / 32;

/// An operand's image in shared memory, and the descriptor of each step along K.
struct Tile {
  std::uint64_t descriptors[steps];
  alignas(16) std::uint8_t bytes[256 * depth_bytes];
};

/// Slabs as wide as the swizzle or, with none, core matrices that follow one another along K.
struct Placement {
  Major major;
  int swizzle_bytes;
  int rows;
  int element_bytes;

  static constexpr int core_bytes = 128;
  static constexpr int eight_rows_bytes = 8 * depth_bytes;

  [[nodiscard]] int slab_bytes() const {
    return swizzle_bytes * (major == Major::k ? rows : depth_bytes / element_bytes);
  }

  /// Before the swizzle.
  [[nodiscard]] int offset(int row, int k) const {
    const int line = major == Major::k ? row : k;
    const int along = (major == Major::k ? k : row) * element_bytes;
    if (swizzle_bytes != 0) return along / swizzle_bytes * slab_bytes() + line * swizzle_bytes + along % swizzle_bytes;
    return row / 8 * eight_rows_bytes + k * element_bytes / 16 * core_bytes + line % 8 * 16 + along % 16;
  }

  [[nodiscard]] std::uint64_t step_descriptor(int step) const {
    const int start = offset(0, step * 32 / element_bytes);
    if (swizzle_bytes == 0) return descriptor(start, core_bytes, eight_rows_bytes, 0);
    return descriptor(start, major == Major::k ? 0 : slab_bytes(), 8 * swizzle_bytes, swizzle_bytes);
  }
};

template <class T>
void fill(Tile& tile, int operand, Major major, int swizzle_bytes, int rows) {
  const Placement placement{major, swizzle_bytes, rows, sizeof(T)};
  for (int row = 0; row < rows; ++row) {
    for (int k = 0; k < depth_bytes / placement.element_bytes; ++k) {
      const T value = factor<T>(operand, row, k);
      std::memcpy(&tile.bytes[swizzle(placement.offset(row, k), swizzle_bytes)], &value, sizeof value);
    }
  }
  for (int step = 0; step < steps; ++step) tile.descriptors[step] = placement.step_descriptor(step);
}

struct Storage {
  uint4 tiles[2][sizeof(Tile::bytes) / sizeof(uint4)];
};

ESTOC_DEVICE Storage& stage(const Tile* tiles) {
  auto& storage = arch::shared_memory<Storage>();
  for (int operand = 0; operand < 2; ++operand) {
    for (unsigned i = threadIdx.x; i < sizeof(Tile::bytes) / sizeof(uint4); i += blockDim.x) {
      storage.tiles[operand][i] = reinterpret_cast<const uint4*>(tiles[operand].bytes)[i];
    }
  }
  arch::fence_async_shared();
  __syncthreads();
  return storage;
}

template <class A, class B, Major MajorA, Major MajorB, int N>
__global__ void multiply(const Tile* tiles, bool keep_initial_sum, SumOf<A>* out) {
  const Storage& storage = stage(tiles);
  SumOf<A> sum[N / 2];
  for (auto& value : sum) value = initial_sum<SumOf<A>>;
  pin_all(sum);
  arch::wgmma_fence();
  ESTOC_UNROLL
  for (int step = 0; step < steps; ++step) {
    arch::wgmma<A, B, MajorA, MajorB>(sum, address_field(storage.tiles[0]) + tiles[0].descriptors[step],
                                      address_field(storage.tiles[1]) + tiles[1].descriptors[step],
                                      keep_initial_sum || step > 0);
  }
  arch::wgmma_commit();
  arch::wgmma_wait<0>();
  pin_all(sum);
  write_sums(out, sum);
}

template <class A, class B, int N, Major MajorA = Major::k, Major MajorB = Major::k>
void expect_product(int swizzle_a, int swizzle_b, bool keep_initial_sum = false) {
  std::vector<Tile> tiles(2);
  fill<A>(tiles[0], 0, MajorA, swizzle_a, 64);
  fill<B>(tiles[1], 1, MajorB, swizzle_b, N);
  const DeviceArray<Tile> operands(tiles);
  const DeviceArray<SumOf<A>> out(std::size_t{64} * N);
  run(multiply<A, B, MajorA, MajorB, N>, {.block = 128, .shared_bytes = sizeof(Storage)}, operands.data(),
      keep_initial_sum, out.data());
  EXPECT_EQ(out.read(), (product<A, B>(64, N, depth_bytes / sizeof(A), keep_initial_sum)))
      << "N " << N << ", swizzles " << swizzle_a << " and " << swizzle_b;
}

template <class A, class B, int N, Major MajorA = Major::k, Major MajorB = Major::k>
void expect_product_with_each_swizzle() {
  for (const int swizzle_a : {0, 32, 64, 128}) {
    for (const int swizzle_b : {0, 32, 64, 128}) expect_product<A, B, N, MajorA, MajorB>(swizzle_a, swizzle_b);
  }
}

TEST(Wgmma, ReadsKMajorOperands) { expect_product_with_each_swizzle<f16, f16, 72>(); }
TEST(Wgmma, ReadsAnMMajorA) { expect_product_with_each_swizzle<bf16, bf16, 40, Major::mn, Major::k>(); }
TEST(Wgmma, ReadsAnNMajorB) { expect_product_with_each_swizzle<bf16, bf16, 136, Major::k, Major::mn>(); }
TEST(Wgmma, ReadsTwoTransposedOperands) { expect_product_with_each_swizzle<f16, f16, 256, Major::mn, Major::mn>(); }
TEST(Wgmma, ReadsFp8Operands) { expect_product_with_each_swizzle<e4m3, e4m3, 128>(); }

TEST(Wgmma, MixesFp8Types) {
  expect_product<e4m3, e5m2, 8>(128, 128);
  expect_product<e5m2, e4m3, 24>(128, 128);
  expect_product<e5m2, e5m2, 256>(128, 128);
}

TEST(Wgmma, TruncatesFloatsToTf32) { expect_product_with_each_swizzle<tf32, tf32, 72>(); }

TEST(Wgmma, MultipliesIntegersOfEitherSign) {
  expect_product_with_each_swizzle<std::int8_t, std::int8_t, 256>();
  expect_product<std::int8_t, std::uint8_t, 8>(128, 128);
  expect_product<std::uint8_t, std::int8_t, 24>(128, 128);
  expect_product<std::uint8_t, std::uint8_t, 48>(128, 128);
}

TEST(Wgmma, WrapsIntegerSums) { expect_product<std::uint8_t, std::uint8_t, 48>(128, 128, true); }
TEST(Wgmma, AddsToTheAccumulatorWhenAsked) { expect_product<f16, f16, 72>(128, 128, true); }

/// The first half of K goes to `early`, which is read while the whole of K is in flight on `late`, a group a step.
__global__ void overlap_groups(const Tile* tiles, float* out) {
  const Storage& storage = stage(tiles);
  const auto issue = [&](float(&sum)[16], int step) {
    arch::wgmma<bf16, bf16>(sum, address_field(storage.tiles[0]) + tiles[0].descriptors[step],
                            address_field(storage.tiles[1]) + tiles[1].descriptors[step], step > 0);
  };
  float early[16] = {};
  float late[16] = {};
  pin_all(early);
  pin_all(late);
  arch::wgmma_fence();
  ESTOC_UNROLL
  for (int step = 0; step < steps / 2; ++step) issue(early, step);
  arch::wgmma_commit();
  ESTOC_UNROLL
  for (int step = 0; step < steps; ++step) {
    issue(late, step);
    arch::wgmma_commit();
    arch::wgmma_wait<1>();
  }
  float* own = out + std::size_t{threadIdx.x / 128} * 2 * 64 * 32;
  pin_all(early);
  write_sums(own, early);
  arch::wgmma_wait<0>();
  pin_all(late);
  write_sums(own + std::ptrdiff_t{64} * 32, late);
}

TEST(Wgmma, FinishesGroupsInOrderInEachWarpgroup) {
  std::vector<Tile> tiles(2);
  fill<bf16>(tiles[0], 0, Major::k, 128, 64);
  fill<bf16>(tiles[1], 1, Major::k, 128, 32);
  const DeviceArray<Tile> operands(tiles);
  const DeviceArray<float> out(std::size_t{4} * 64 * 32);
  run(overlap_groups, {.block = 256, .shared_bytes = sizeof(Storage)}, operands.data(), out.data());
  std::vector<float> expected;
  for (const int depth : {64, 128, 64, 128}) {
    for (const float value : product<bf16, bf16>(64, 32, depth, false)) expected.push_back(value);
  }
  EXPECT_EQ(out.read(), expected);
}

}  // namespace
}  // namespace estoc::test
