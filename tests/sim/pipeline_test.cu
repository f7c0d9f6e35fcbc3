// A whole warp-specialised GEMM that is right, until one mistake at a time is planted in it.
#include "sim/faults.hpp"

namespace estoc::test {
namespace {

enum class Mistake : std::uint8_t {
  none,
  wrong_parity,
  too_many_bytes,
  too_few_bytes,
  no_wait_for_load,
  early_release,
  wrong_swizzle,
  no_wait_for_product,
  no_fence,
  no_wait_for_store,
  early_exit,
};

// A cluster of two blocks computes 128x64. Each has its own 64 rows of A, and loads half of B for both.
constexpr int blocks = 2;
constexpr int tile = 64;
constexpr int stages = 2;
constexpr int steps = 5;
constexpr int consumer_warps = 4;

struct Stage {
  f16 a[tile][tile];
  f16 b[tile][tile];
};

struct Storage {
  Stage ring[stages];
  float result[tile][tile];
  arch::Barrier full[stages];
  arch::Barrier empty[stages];
};

struct Maps {
  arch::TensorMap a;
  arch::TensorMap b;
  arch::TensorMap d;
};

ESTOC_DEVICE void produce(Storage& storage, const Maps& maps, Mistake mistake) {
  const int rank = arch::cluster_rank();
  const int error = mistake == Mistake::too_many_bytes ? 16 : mistake == Mistake::too_few_bytes ? -16 : 0;
  for (int step = 0; step < steps; ++step) {
    const int slot = step % stages;
    arch::barrier_wait(storage.empty[slot], (step / stages & 1) ^ (mistake == Mistake::wrong_parity ? 0 : 1));
    if (!arch::elect_one()) continue;
    Stage& stage = storage.ring[slot];
    const int half = rank * tile / blocks;
    arch::barrier_arrive_expecting(storage.full[slot], static_cast<int>(sizeof stage) + error);
    arch::tma_load(stage.a, maps.a, {step * tile, rank * tile}, storage.full[slot]);
    arch::tma_load_multicast(stage.b[half], maps.b, {step * tile, half}, storage.full[slot], 0b11);
  }
}

ESTOC_DEVICE void multiply(Storage& storage, float (&sum)[tile / 2], Mistake mistake) {
  const int lane = static_cast<int>(threadIdx.x % 32);
  const auto release = [&](int step) {
    if (lane < blocks) arch::barrier_arrive_on_peer(storage.empty[step % stages], lane);
  };
  const std::uint64_t layout = descriptor(0, 0, 1024, mistake == Mistake::wrong_swizzle ? 64 : 128);
  arch::wgmma_fence();
  for (int step = 0; step < steps; ++step) {
    const Stage& stage = storage.ring[step % stages];
    // Without its wait, a consumer is in time for the first round of loads but not for the second.
    if (mistake != Mistake::no_wait_for_load || step < stages) {
      arch::barrier_wait(storage.full[step % stages], step / stages & 1);
    }
    for (int k = 0; k < tile; k += 16) {
      arch::wgmma<f16, f16>(sum, layout + address_field(&stage.a[0][k]), layout + address_field(&stage.b[0][k]),
                            step + k > 0);
    }
    arch::wgmma_commit();
    if (mistake == Mistake::early_release) release(step);
    arch::wgmma_wait<1>();
    if (mistake != Mistake::early_release && step > 0) release(step - 1);
  }
  if (mistake != Mistake::no_wait_for_product) arch::wgmma_wait<0>();
  if (mistake != Mistake::early_release) release(steps - 1);
}

ESTOC_DEVICE void write_out(Storage& storage, const float (&sum)[tile / 2], const Maps& maps, Mistake mistake) {
  const unsigned thread = threadIdx.x;
  for (int r = 0; r < tile / 2; ++r) {
    storage.result[16 * (thread / 32) + thread % 32 / 4 + 8 * (r / 2 % 2)][8 * (r / 4) + 2 * (thread % 4) + r % 2] =
        sum[r];
  }
  if (mistake != Mistake::no_fence) arch::fence_async_shared();
  arch::named_barrier_sync(1, 32 * consumer_warps);
  if (thread != 0) return;
  arch::tma_store(maps.d, {0, arch::cluster_rank() * tile}, storage.result);
  arch::tma_store_commit();
  if (mistake != Mistake::no_wait_for_store) arch::tma_store_wait_read<0>();
}

__global__ void gemm(const __grid_constant__ Maps maps, Mistake mistake) {
  auto& storage = arch::shared_memory<Storage>();
  for (int slot = 0; slot < stages; ++slot) {
    set_up(storage.full[slot], 1);
    set_up(storage.empty[slot], blocks * consumer_warps);
  }
  const unsigned warp = threadIdx.x / 32;
  if (warp < consumer_warps) {
    float sum[tile / 2] = {};
    multiply(storage, sum, mistake);
    write_out(storage, sum, maps, mistake);
  } else if (warp == consumer_warps) {
    produce(storage, maps, mistake);
  } else {
    return;
  }
  if (mistake != Mistake::early_exit) cluster_sync();
}

class Pipeline : public testing::Test {
 protected:
  static constexpr int depth = steps * tile;
  static constexpr int rows = blocks * tile;

  [[nodiscard]] cudaError_t launch(Mistake mistake) const {
    const auto operand = [](f16* base, cuuint64_t extent, cuuint32_t box_rows) {
      return encode({.base = base,
                     .extents = {depth, extent, 1},
                     .strides = {sizeof(f16) * depth, 0},
                     .box = {tile, box_rows, 1},
                     .swizzle_bytes = 128});
    };
    const Maps maps{operand(a_.data(), rows, tile), operand(b_.data(), tile, tile / blocks),
                    encode({.base = d_.data(),
                            .type = CU_TENSOR_MAP_DATA_TYPE_FLOAT32,
                            .extents = {tile, rows, 1},
                            .strides = {sizeof(float) * tile, 0},
                            .box = {tile, tile, 1}})};
    check(cudaMemset(d_.data(), 0xFF, sizeof(float) * rows * tile));
    return try_run(gemm, {.grid = blocks, .block = 256, .cluster = blocks, .shared_bytes = sizeof(Storage)}, maps,
                   mistake);
  }

  void expect_explained(Mistake mistake, std::initializer_list<const char*> phrases) const {
    expect_fault([&] { return launch(mistake); }, phrases);
  }

  [[nodiscard]] std::vector<float> result() const { return d_.read(); }

 private:
  static std::vector<f16> matrix(int operand, int extent) {
    return tabulate<f16>(extent * depth, [&](int i) { return small_integer(operand, i / depth, i % depth); });
  }

  DeviceArray<f16> a_{matrix(0, rows)};
  DeviceArray<f16> b_{matrix(1, tile)};
  DeviceArray<float> d_{std::size_t{rows} * tile};
};

TEST_F(Pipeline, IsRightInEveryOrder) {
  const auto expected = tabulate<float>(rows * tile, [](int i) { return dot_product(i / tile, i % tile, depth); });
  for (std::uint64_t seed = 0; seed < 5 * seeds; ++seed) {
    sim::configure({.seed = seed});
    check(launch(Mistake::none));
    ASSERT_EQ(result(), expected) << "seed " << seed;
  }
}

TEST_F(Pipeline, WrongParityDeadlocks) {
  expect_explained(Mistake::wrong_parity,
                   {"deadlock", "block (1,0,0) of rank 1:",
                    "threads 0-127 wait for parity 0 of the mbarrier at shared offset 49152 (in phase 0, with 1 of 1 "
                    "arrivals and 0 bytes outstanding)",
                    "threads 128-159 wait for parity 0 of the mbarrier at shared offset 49168 (in phase 0, with 8 of 8 "
                    "arrivals and 0 bytes outstanding)"});
}

TEST_F(Pipeline, WrongByteCountDeadlocks) {
  expect_explained(Mistake::too_many_bytes, {"deadlock", "0 of 1 arrivals and 16 bytes outstanding"});
  expect_explained(Mistake::too_few_bytes, {"deadlock", "0 of 1 arrivals and -16 bytes outstanding"});
}

TEST_F(Pipeline, MissingWaitForALoadIsCaught) {
  // The wgmma and the load overlap, whichever of them comes second.
  expect_explained(Mistake::no_wait_for_load, {"wgmma", "shared offset"});
}

TEST_F(Pipeline, EarlyReleaseIsCaught) {
  expect_explained(Mistake::early_release, {"tma_load", "overwrites shared offset", "while a wgmma still reads it"});
}

TEST_F(Pipeline, WrongSwizzleIsCaught) {
  expect_explained(Mistake::wrong_swizzle, {"with a 64-byte swizzle, but tma_load wrote it with a 128-byte swizzle"});
}

TEST_F(Pipeline, MissingWaitForTheProductIsCaught) {
  expect_explained(Mistake::no_wait_for_product, {"exits with a wgmma in flight"});
}

TEST_F(Pipeline, MissingFenceIsCaught) {
  expect_explained(Mistake::no_fence, {"thread 0: tma_store reads shared offset 32768", "no fence_async_shared"});
}

TEST_F(Pipeline, MissingWaitForTheStoreIsCaught) {
  expect_explained(Mistake::no_wait_for_store, {"exits while its tma_store still reads shared memory"});
}

TEST_F(Pipeline, EarlyExitIsCaughtInSomeOrders) {
  int caught = 0;
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    sim::configure({.seed = seed});
    if (launch(Mistake::early_exit) == cudaSuccess) continue;
    EXPECT_THAT(sim::last_fault(), testing::ContainsRegex("barrier_arrive_on_peer reaches block .* which has exited"));
    ++caught;
  }
  EXPECT_GT(caught, 0);
}

}  // namespace
}  // namespace estoc::test
