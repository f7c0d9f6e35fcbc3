// Built with AddressSanitizer. The simulator itself need not be.
#include "sim/faults.hpp"

namespace estoc::test {
namespace {

__global__ void reverse(const int* in, int* out) {
  auto& staged = arch::shared_memory<int[64]>();
  staged[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}

void expect_reversed(int size, int room) {
  const DeviceArray<int> in(tabulate<int>(size, [](int i) { return i; }));
  const DeviceArray<int> out(room);
  run(reverse, {.block = size, .shared_bytes = 256}, in.data(), out.data());
  EXPECT_EQ(out.read(), tabulate<int>(room, [&](int i) { return size - 1 - i; }));
}

TEST(Sanitizer, AcceptsACorrectKernel) { expect_reversed(64, 64); }

TEST(Sanitizer, CatchesAWriteOneElementTooFar) {
  EXPECT_DEATH(expect_reversed(64, 63), "heap-buffer-overflow.*WRITE of size 4.*reverse");
}

struct Storage {
  std::uint16_t tile[8][8];
  arch::Barrier landed;
};

__global__ void load(const __grid_constant__ arch::TensorMap map, int bytes) {
  auto& storage = arch::shared_memory<Storage>();
  set_up(storage.landed, 1);
  if (arch::elect_one()) {
    arch::barrier_arrive_expecting(storage.landed, bytes);
    arch::tma_load(storage.tile, map, {}, storage.landed);
  }
  arch::barrier_wait(storage.landed, 0);
}

cudaError_t load_eight_rows_of(std::size_t rows, int bytes = sizeof(Storage::tile)) {
  const DeviceArray<std::uint16_t> tensor(8 * rows);
  const MapSpec spec{.base = tensor.data(), .extents = {8, 8, 1}, .strides = {16, 0}, .box = {8, 8, 1}};
  return try_run(load, {.shared_bytes = sizeof(Storage)}, encode(spec), bytes);
}

TEST(Sanitizer, IsNotNeededForATensorMapLargerThanItsAllocation) {
  EXPECT_EQ(load_eight_rows_of(8), cudaSuccess);
  expect_fault([] { return load_eight_rows_of(7); }, {"tma_load reaches outside global memory", "of row 7, batch 0"});
}

TEST(Sanitizer, AcceptsStacksThatAFaultLeftBehind) {
  expect_fault([] { return load_eight_rows_of(8, 16); }, {"deadlock"});
  expect_reversed(64, 64);
}

}  // namespace
}  // namespace estoc::test
