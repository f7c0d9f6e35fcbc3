#include "arch/harness.hpp"

namespace estoc::test {
namespace {

struct Storage {
  alignas(16) std::uint8_t bytes[2][32 * 16];
  alignas(16) std::uint16_t rows[32][8];
  arch::Barrier landed;
};

std::vector<std::uint8_t> nonzero_bytes(int size) {
  return tabulate<std::uint8_t>(size, [](int i) { return 1 + i % 251; });
}

/// The first group is whole. In the second, lane l has l % (Bytes + 1) valid bytes.
template <int Bytes>
__global__ void copy_in_groups(const std::uint8_t* in, std::uint8_t* out) {
  auto& storage = arch::shared_memory<Storage>();
  const int lane = static_cast<int>(threadIdx.x);
  const int own = lane * Bytes;
  arch::copy_async<Bytes>(&storage.bytes[0][own], &in[own]);
  arch::copy_async_commit();
  arch::copy_async<Bytes>(&storage.bytes[1][own], &in[32 * Bytes + own], lane % (Bytes + 1));
  arch::copy_async_commit();
  arch::copy_async_wait<1>();
  for (int i = own; i < own + Bytes; ++i) out[i] = storage.bytes[0][i];
  arch::copy_async_wait<0>();
  for (int i = own; i < own + Bytes; ++i) out[32 * Bytes + i] = storage.bytes[1][i];
}

template <int Bytes>
void expect_groups() {
  std::vector<std::uint8_t> expected = nonzero_bytes(64 * Bytes);
  const DeviceArray<std::uint8_t> in(expected);
  const DeviceArray<std::uint8_t> out(expected.size());
  run(copy_in_groups<Bytes>, {.shared_bytes = sizeof(Storage)}, in.data(), out.data());
  for (int i = 0; i < 32 * Bytes; ++i) {
    if (i % Bytes >= i / Bytes % (Bytes + 1)) expected[32 * Bytes + i] = 0;
  }
  EXPECT_EQ(out.read(), expected) << Bytes << " bytes";
}

TEST(CopyAsync, FillsWithZerosAndFinishesGroupsInOrder) {
  expect_groups<4>();
  expect_groups<8>();
  expect_groups<16>();
}

/// One warp copies, and another reads.
__global__ void copy_for_another_warp(const std::uint8_t* in, std::uint8_t* out) {
  auto& storage = arch::shared_memory<Storage>();
  set_up(storage.landed, 32);
  const unsigned lane = threadIdx.x % 32;
  if (threadIdx.x < 32) {
    for (unsigned i = 4 * lane; i < 512; i += 128) arch::copy_async<4>(&storage.bytes[0][i], &in[i]);
    arch::barrier_arrive_after_copies(storage.landed);
  } else {
    arch::barrier_wait(storage.landed, 0);
    for (unsigned i = lane; i < 512; i += 32) out[i] = storage.bytes[0][i];
  }
}

TEST(CopyAsync, ArrivesOnABarrierWhenItHasLanded) {
  const DeviceArray<std::uint8_t> in(nonzero_bytes(512));
  const DeviceArray<std::uint8_t> out(512);
  run(copy_for_another_warp, {.block = 64, .shared_bytes = sizeof(Storage)}, in.data(), out.data());
  EXPECT_EQ(out.read(), nonzero_bytes(512));
}

/// The rows of the matrices are scattered, since each lane gives its own address.
ESTOC_HOST_DEVICE int row_of_lane(int lane) { return (5 * lane + 3) % 32; }

/// Where element `i` of the warp's registers, eight to a lane, lies in `Storage::rows`.
int place_of(int i, bool transposed) {
  const int lane = i / 8;
  const int matrix = i % 8 / 2;
  const int across = 2 * (lane % 4) + i % 2;
  return transposed ? 8 * row_of_lane(8 * matrix + across) + lane / 4 : 8 * row_of_lane(8 * matrix + lane / 4) + across;
}

template <bool Transposed>
__global__ void load_matrices(std::uint16_t* out) {
  auto& storage = arch::shared_memory<Storage>();
  const int lane = static_cast<int>(threadIdx.x);
  for (int i = 0; i < 8; ++i) storage.rows[lane][i] = static_cast<std::uint16_t>(8 * lane + i);
  __syncwarp();
  std::uint32_t matrices[4];
  arch::load_matrices<Transposed>(matrices, storage.rows[row_of_lane(lane)]);
  for (int i = 0; i < 8; ++i) out[8 * lane + i] = static_cast<std::uint16_t>(matrices[i / 2] >> 16 * (i % 2));
}

TEST(LoadMatrices, GivesEachLaneTwoElementsOfARowOrColumn) {
  const DeviceArray<std::uint16_t> out(256);
  for (const bool transposed : {false, true}) {
    run(transposed ? load_matrices<true> : load_matrices<false>, {.shared_bytes = sizeof(Storage)}, out.data());
    EXPECT_EQ(out.read(), tabulate<std::uint16_t>(256, [&](int i) { return place_of(i, transposed); })) << transposed;
  }
}

template <bool Transposed>
__global__ void store_matrices(std::uint16_t* out) {
  auto& storage = arch::shared_memory<Storage>();
  const int lane = static_cast<int>(threadIdx.x);
  std::uint32_t matrices[4];
  for (int i = 0; i < 4; ++i) matrices[i] = (8 * lane + 2 * i) | (8 * lane + 2 * i + 1) << 16;
  arch::store_matrices<Transposed>(storage.rows[row_of_lane(lane)], matrices);
  __syncwarp();
  for (int i = 0; i < 8; ++i) out[8 * lane + i] = storage.rows[lane][i];
}

TEST(StoreMatrices, TakesFromEachLaneTwoElementsOfARowOrColumn) {
  const DeviceArray<std::uint16_t> out(256);
  for (const bool transposed : {false, true}) {
    run(transposed ? store_matrices<true> : store_matrices<false>, {.shared_bytes = sizeof(Storage)}, out.data());
    std::vector<std::uint16_t> expected(256);
    for (int i = 0; i < 256; ++i) expected[place_of(i, transposed)] = static_cast<std::uint16_t>(i);
    EXPECT_EQ(out.read(), expected) << transposed;
  }
}

}  // namespace
}  // namespace estoc::test
