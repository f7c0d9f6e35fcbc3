// One small kernel for each rule, which it breaks.
#include "sim/faults.hpp"

#include <cmath>

#include <estoc/arch/wgmma_sparse.hpp>
#include <estoc/tile/accumulator.hpp>

namespace estoc::test {
namespace {

struct Storage {
  f16 tile[64][64];
  float4 inbox;
  arch::Barrier barrier;
};

constexpr Geometry one_warp{.shared_bytes = sizeof(Storage)};
constexpr Geometry warpgroup{.block = 128, .shared_bytes = sizeof(Storage)};
constexpr Geometry two_blocks{.grid = 2, .cluster = 2, .shared_bytes = sizeof(Storage)};

struct Arguments {
  arch::TensorMap map;  // Of one tile.
  float* floats;        // 32 zeros.
};

using Body = void (*)(Storage& storage, const Arguments& arguments);

__global__ void call(Body body, const __grid_constant__ Arguments arguments) {
  auto& storage = arch::shared_memory<Storage>();
  set_up(storage.barrier, 1);
  body(storage, arguments);
}

class Fault : public testing::Test {
 protected:
  [[nodiscard]] cudaError_t launch(const Geometry& geometry, Body body) const {
    const MapSpec spec{
        .base = tile_.data(), .extents = {64, 64, 1}, .strides = {128, 0}, .box = {64, 64, 1}, .swizzle_bytes = 128};
    return try_run(call, geometry, body, Arguments{encode(spec), floats_.data()});
  }

  void expect(std::initializer_list<const char*> phrases, const Geometry& geometry, Body body) const {
    expect_fault([&] { return launch(geometry, body); }, phrases);
  }

  /// For the mistakes of ordinary reads, which show only in what they read.
  void expect_poison(const Geometry& geometry, Body body) const {
    for (std::uint64_t seed = 0; seed < seeds; ++seed) {
      sim::configure({.seed = seed});
      check(cudaMemset(floats_.data(), 0, 32 * sizeof(float)));
      check(launch(geometry, body));
      ASSERT_TRUE(std::isnan(floats_.read()[0])) << "seed " << seed;
    }
  }

 private:
  DeviceArray<f16> tile_{std::vector<f16>(std::size_t{64} * 64)};
  DeviceArray<float> floats_{std::vector<float>(32)};
};

void start_load(Storage& storage, const Arguments& arguments, arch::BoxOrigin at = {}) {
  if (threadIdx.x != 0) return;
  arch::barrier_arrive_expecting(storage.barrier, sizeof storage.tile);
  arch::tma_load(storage.tile, arguments.map, at, storage.barrier);
}

void load(Storage& storage, const Arguments& arguments) {
  start_load(storage, arguments);
  arch::barrier_wait(storage.barrier, 0);
}

void start_product(const Storage& storage, float (&sum)[4], int stride_bytes = 1024) {
  const std::uint64_t tile = address_field(storage.tile) + descriptor(0, 0, stride_bytes, 128);
  arch::wgmma_fence();
  arch::wgmma<f16, f16>(sum, tile, tile, false);
  arch::wgmma_commit();
}

TEST_F(Fault, SharedMemoryStartsPoisoned) {
  expect_poison(one_warp, [](Storage& storage, const Arguments& arguments) { arguments.floats[0] = storage.inbox.x; });
}

#if defined(__clang__)  // Only its local variables are poisoned.
__global__ void add_to_an_accumulator(float* out, bool clears) {
  Accumulator<8> acc;
  if (clears) acc.clear();
  const std::uint32_t zeros_a[4] = {};
  const std::uint32_t zeros_b[2] = {};
  arch::mma<f16, f16>(acc.values, zeros_a, zeros_b);
  out[threadIdx.x] = acc.values[0];
}

TEST_F(Fault, AnAccumulatorStartsPoisoned) {
  const DeviceArray<float> out(32);
  run(add_to_an_accumulator, {}, out.data(), true);
  EXPECT_EQ(out.read()[0], 0);
  run(add_to_an_accumulator, {}, out.data(), false);
  for (const float sum : out.read()) EXPECT_TRUE(std::isnan(sum)) << sum;
}
#endif

TEST_F(Fault, ShuffleFromALaneThatHasExitedSeesPoison) {
  expect_poison(one_warp, [](Storage&, const Arguments& arguments) {
    if (threadIdx.x < 16) arguments.floats[threadIdx.x] = __shfl_xor_sync(~0U, 1.0F, 16);
  });
}

TEST_F(Fault, ReadBeforeTheWaitForALoadSeesPoison) {
  expect_poison(one_warp, [](Storage& storage, const Arguments& arguments) {
    load(storage, arguments);
    __syncthreads();
    start_load(storage, arguments);
    __syncthreads();
    arguments.floats[0] = static_cast<float>(storage.tile[3][5]);
    arch::barrier_wait(storage.barrier, 1);
  });
}

TEST_F(Fault, ReadBeforeTheWaitForACopySeesPoison) {
  expect_poison({.block = 1, .shared_bytes = sizeof(Storage)}, [](Storage& storage, const Arguments& arguments) {
    storage.inbox = {};
    arch::copy_async<16>(&storage.inbox, arguments.floats);
    arch::copy_async_commit();
    arch::copy_async_wait<1>();
    arguments.floats[0] = storage.inbox.x;
  });
}

TEST_F(Fault, ReadOfAnAccumulatorInFlightSeesPoison) {
  expect_poison(warpgroup, [](Storage& storage, const Arguments& arguments) {
    load(storage, arguments);
    float sum[4] = {};
    start_product(storage, sum);
    arguments.floats[0] = sum[0];
    arch::wgmma_wait<0>();
  });
}

TEST_F(Fault, WriteToAnAccumulatorInFlight) {
  expect({"an accumulator was written while its wgmma was in flight"}, warpgroup,
         [](Storage& storage, const Arguments& arguments) {
           load(storage, arguments);
           float sum[4] = {};
           start_product(storage, sum);
           sum[2] = 0;
           arch::wgmma_wait<0>();
         });
}

TEST_F(Fault, WgmmaBeforeTheWaitForItsLoad) {
  expect({"wgmma reads shared offset", "while a copy to it is in flight"}, warpgroup,
         [](Storage& storage, const Arguments& arguments) {
           start_load(storage, arguments);
           __syncthreads();
           float sum[4] = {};
           start_product(storage, sum);
           arch::wgmma_wait<0>();
         });
}

TEST_F(Fault, OrdinaryWriteToAnOperandInFlight) {
  expect({"shared offset 0 was overwritten while a wgmma still read it"}, warpgroup,
         [](Storage& storage, const Arguments& arguments) {
           load(storage, arguments);
           float sum[4] = {};
           start_product(storage, sum);
           __syncthreads();
           storage.tile[0][0] = f16(1);
           arch::wgmma_wait<0>();
         });
}

TEST_F(Fault, OverwrittenSourceOfAStore) {
  expect({"shared offset 128 was overwritten while a tma_store still read it"}, one_warp,
         [](Storage& storage, const Arguments& arguments) {
           load(storage, arguments);
           if (threadIdx.x != 0) return;
           arch::tma_store(arguments.map, {}, storage.tile);
           arch::tma_store_commit();
           storage.tile[1][0] = f16(1);
           arch::tma_store_wait_read<0>();
         });
}

TEST_F(Fault, FenceBeforeTheWrite) {
  expect({"tma_store reads shared offset 0", "no fence_async_shared"}, one_warp,
         [](Storage& storage, const Arguments& arguments) {
           arch::fence_async_shared();
           arch::store_matrices(storage.tile[threadIdx.x], {1, 2, 3, 4});
           if (arch::elect_one()) arch::tma_store(arguments.map, {}, storage.tile);
         });
}

TEST_F(Fault, OrdinaryWriteOutsideSharedMemory) {
  expect({"wrote outside shared memory: at offset 8224, but the block has 8224 bytes"}, one_warp,
         [](Storage& storage, const Arguments&) { (&storage)[1].tile[0][threadIdx.x] = f16(0); });
}

TEST_F(Fault, InstructionOutsideSharedMemory) {
  expect({"tma_load reaches outside shared memory: 8192 bytes at offset 128"}, one_warp,
         [](Storage& storage, const Arguments& arguments) {
           arch::tma_load(storage.tile[1], arguments.map, {}, storage.barrier);
         });
  expect({"wgmma reaches outside shared memory"}, warpgroup, [](Storage& storage, const Arguments&) {
    float sum[4] = {};
    start_product(storage, sum, 16384);
    arch::wgmma_wait<0>();
  });
  expect({"copy_async was given", "which is outside shared memory"}, one_warp,
         [](Storage&, const Arguments& arguments) { arch::copy_async<4>(arguments.floats, arguments.floats); });
  expect({"it takes 8224 bytes, but dynamicSmemBytes is 8000"}, {.shared_bytes = 8000}, nullptr);
}

TEST_F(Fault, MisalignedCopies) {
  expect({"tma_load starts at column 3 of 2-byte elements"}, one_warp,
         [](Storage& storage, const Arguments& arguments) { start_load(storage, arguments, {.column = 3}); });
  expect({"tma_store was given shared offset 16, which is not aligned to 128 bytes"}, one_warp,
         [](Storage& storage, const Arguments& arguments) { arch::tma_store(arguments.map, {}, &storage.tile[0][8]); });
  expect(
      {"copy_async was given global address", "not aligned to 16 bytes"}, one_warp,
      [](Storage& storage, const Arguments& arguments) { arch::copy_async<16>(storage.tile, arguments.floats + 1); });
}

TEST_F(Fault, ExitWithALoadInFlight) {
  expect({"the block exits while a copy to its shared memory is in flight"}, one_warp,
         [](Storage& storage, const Arguments& arguments) { start_load(storage, arguments); });
}

TEST_F(Fault, ExitWhileAPeerCanStillReachTheBlock) {
  expect({"barrier_arrive_on_peer reaches block (0,0,0) of rank 0, which has exited"}, two_blocks,
         [](Storage& storage, const Arguments&) {
           if (arch::cluster_rank() == 1 && threadIdx.x == 0) arch::barrier_arrive_on_peer(storage.barrier, 0);
         });
  expect({"load_from_peer reaches block (0,0,0) of rank 0, which has exited"}, two_blocks,
         [](Storage& storage, const Arguments&) {
           if (arch::cluster_rank() == 1) arch::load_from_peer(storage.inbox, 0);
         });
}

TEST_F(Fault, RankOutsideTheCluster) {
  expect({"names rank 2, but the cluster's size is 2"}, two_blocks,
         [](Storage& storage, const Arguments&) { arch::barrier_arrive_on_peer(storage.barrier, 2); });
}

TEST_F(Fault, OverwrittenBarrier) {
  expect({"barrier_wait uses the mbarrier at shared offset 8208", "not initialised yet or has been overwritten"},
         one_warp, [](Storage& storage, const Arguments&) {
           storage.barrier = {};
           arch::barrier_wait(storage.barrier, 1);
         });
}

TEST_F(Fault, EveryLaneArrivesWhereOneShould) {
  expect({"one arrival too many on the mbarrier at shared offset 8208"}, one_warp,
         [](Storage& storage, const Arguments&) { arch::barrier_arrive_expecting(storage.barrier, 16); });
}

TEST_F(Fault, WarpsAtDifferentBarriers) {
  expect({"threads 0-31 wait for named barrier 3: 32 of 64 threads have arrived",
          "threads 32-63 wait for the cluster barrier: 32 of 128 threads have arrived",
          "threads 64-127 wait for __syncthreads: 64 of 128 threads have arrived"},
         warpgroup, [](Storage&, const Arguments&) {
           if (threadIdx.x < 32) arch::named_barrier_sync(3, 64);
           if (threadIdx.x < 64) cluster_sync();
           __syncthreads();
         });
}

TEST_F(Fault, LanesAtDifferentInstructions) {
  expect({"threads 0-3 wait for lanes 0xfffffff0 of the warp to reach a shuffle"}, one_warp,
         [](Storage&, const Arguments&) {
           if (threadIdx.x < 4) __shfl_sync(~0U, 1, 0);
           __syncthreads();
         });
}

TEST_F(Fault, RegisterBudgetBeyondThePool) {
  // 32 + 2 * 240 is 512, but the block started with 3 * 168.
  expect({"deadlock", "registers, to grow from 168 to 240 a thread"}, {.block = 384, .shared_bytes = sizeof(Storage)},
         [](Storage&, const Arguments&) {
           if (threadIdx.x < 128) return arch::shrink_registers<32>();
           arch::grow_registers<240>();
         });
}

TEST_F(Fault, SpinOnAFlagThatNobodySets) {
  const cudaError_t error =
      launch({.block = 1, .shared_bytes = sizeof(Storage)}, [](Storage&, const Arguments& arguments) {
        while (arch::load_acquire(reinterpret_cast<const std::uint32_t*>(arguments.floats)) == 0) {
        }
      });
  EXPECT_THAT(cudaGetErrorString(error), testing::HasSubstr("thread 0 waits for a change in memory, spinning"));
}

TEST_F(Fault, Trap) {
  expect({"block (0,0,0), thread 7: the kernel called __trap"}, one_warp, [](Storage&, const Arguments&) {
    if (threadIdx.x == 7) __trap();
  });
}

TEST_F(Fault, RegistersOfAOverwrittenInFlight) {
  expect({"register 2 of A in lane 5 was overwritten while its wgmma was in flight"}, warpgroup,
         [](Storage& storage, const Arguments&) {
           float acc[4];
           std::uint32_t a[4] = {};
           arch::wgmma_fence();
           arch::wgmma<f16, f16>(acc, a, address_field(storage.tile) + descriptor(0, 0, 1024, 128), false);
           arch::wgmma_commit();
           if (threadIdx.x == 37) a[2] = 1;
           arch::wgmma_wait<0>();
         });
}

template <int SwizzleBytes>
ESTOC_DEVICE void multiply_sparse(Storage& storage, const Arguments& /*arguments*/) {
  float acc[4];
  const std::uint64_t tile = address_field(storage.tile) + descriptor(0, 0, 8 * SwizzleBytes, SwizzleBytes);
  arch::wgmma_fence();
  arch::wgmma_sparse<f16, f16>(acc, tile, tile, threadIdx.x == 37 ? 0x4444'4544 : 0x4444'4444, false);
  arch::wgmma_commit();
  arch::wgmma_wait<0>();
}

TEST_F(Fault, SparseMetadataThatNamesOnePlaceTwice) {
  expect({"metadata in lane 5", "the two places in nibble 2 must differ"}, warpgroup, multiply_sparse<128>);
}

TEST_F(Fault, SparseBInNarrowRows) {
  expect({"reads 64 bytes of each row of B, but its swizzle is 32"}, warpgroup, multiply_sparse<32>);
}

TEST_F(Fault, CoordinatesOfAnotherRank) {
  expect({"tma_load was given 4 coordinates, so it takes a tensor map of rank 4, not 3"}, one_warp,
         [](Storage& storage, const Arguments& arguments) {
           arch::tma_load(storage.tile, arguments.map, arch::Coord<4>{}, storage.barrier);
         });
}

}  // namespace
}  // namespace estoc::test
