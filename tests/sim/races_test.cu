// Planted races, each beside its cure. A race must be reported on the first seed, with the lines of both its sides.
#include <estoc/tile/launch.hpp>
#include <estoc/tile/pipeline.hpp>

#include <set>

#include "sim/faults.hpp"

namespace estoc::test {
namespace {

using testing::HasSubstr;

std::set<int> marked_lines;

/// Runs one side of a race, and notes its line. It must stand on one line, and be reached before the report.
#define SIDE(...)                  \
  do {                             \
    marked_lines.insert(__LINE__); \
    __VA_ARGS__;                   \
  } while (false)

struct Storage {
  alignas(1024) f16 tile[64][64];
  float4 inbox;
  int words[64];
  arch::Barrier full;
  arch::Barrier empty;
  Pipeline<1, 1> ring;
};

struct Arguments {
  arch::TensorMap map;  // Of one tile.
  int* words;           // 64 of them.
  bool cured;
};

using Body = void (*)(Storage& shared, const Arguments& given);

__global__ void call(Body body, const __grid_constant__ Arguments given) {
  auto& shared = arch::shared_memory<Storage>();
  if (threadIdx.x == 0) shared = {};
  arch::fence_async_shared();
  __syncthreads();
  shared.ring.initialize();
  set_up(shared.full, 1);
  set_up(shared.empty, 1);
  body(shared, given);
  cluster_sync();
}

constexpr Geometry one_warp{.shared_bytes = sizeof(Storage)};
constexpr Geometry two_warps{.block = 64, .shared_bytes = sizeof(Storage)};
constexpr Geometry warpgroup{.block = 128, .shared_bytes = sizeof(Storage)};
constexpr Geometry two_blocks{.grid = 2, .cluster = 2, .shared_bytes = sizeof(Storage)};

class Race : public testing::Test {
 protected:
  /// The report also holds `phrase`. With `cured`, no seed gives one.
  template <class Launch>
  static void expect_of(const char* phrase, Launch launch) {
    marked_lines.clear();
    sim::configure({});
    ASSERT_EQ(launch(false), cudaErrorLaunchFailure);
    const std::string report = cudaGetErrorString(cudaGetLastError());
    EXPECT_THAT(report, HasSubstr(phrase));
    EXPECT_FALSE(marked_lines.empty());
    for (const int line : marked_lines) EXPECT_THAT(report, HasSubstr(" at " __FILE__ ":" + std::to_string(line)));
    for (std::uint64_t seed = 0; seed < 4; ++seed) {
      sim::configure({.seed = seed});
      ASSERT_EQ(launch(true), cudaSuccess) << sim::last_fault();
    }
  }

  void expect(const char* phrase, const Geometry& geometry, Body body) const {
    const MapSpec spec{
        .base = tile_.data(), .extents = {64, 64, 1}, .strides = {128, 0}, .box = {64, 64, 1}, .swizzle_bytes = 128};
    expect_of(phrase, [&](bool cured) {
      return try_run(call, geometry, body, Arguments{encode(spec), words(), cured});
    });
  }

  [[nodiscard]] int* words() const { return words_.data(); }

 private:
  DeviceArray<f16> tile_{std::vector<f16>(std::size_t{64} * 64)};
  DeviceArray<int> words_{std::vector<int>(64)};
};

constexpr const char* unordered = "no barrier orders them";

std::uint64_t descriptor_of(const Storage& shared) { return address_field(shared.tile) + descriptor(0, 0, 1024, 128); }

TEST_F(Race, ManyThreadsAddToOneWord) {
  expect(unordered, two_warps, [](Storage& shared, const Arguments& given) {
    if (given.cured) return static_cast<void>(atomicAdd(shared.words, 1));
    SIDE(shared.words[0] += 1);
  });
}

TEST_F(Race, GoesUnseenWhileTheInstrumentationIsOff) {
  const Body racy = [](Storage& shared, const Arguments& /*given*/) { shared.words[0] += 1; };
  for (const bool instrumented : {false, true}) {
    sim::configure({.instrumented = instrumented});
    EXPECT_EQ(try_run(call, two_warps, racy, Arguments{}), instrumented ? cudaErrorLaunchFailure : cudaSuccess);
    cudaGetLastError();
  }
}

TEST_F(Race, ABroadcastBetweenWarpsHasNoBarrier) {
  expect(unordered, two_warps, [](Storage& shared, const Arguments& given) {
    if (threadIdx.x == 0) SIDE(shared.words[0] = 7);
    if (given.cured) __syncthreads();
    if (threadIdx.x == 40) SIDE(given.words[0] = shared.words[0]);
  });
}

TEST_F(Race, ABufferIsReusedWhileAnotherWarpReadsIt) {
  expect(unordered, two_warps, [](Storage& shared, const Arguments& given) {
    for (int round = 0; round < 2; ++round) {
      SIDE(shared.words[threadIdx.x] = round);
      __syncthreads();
      SIDE(given.words[threadIdx.x] = shared.words[63 - threadIdx.x]);
      if (given.cured) __syncthreads();
    }
  });
}

TEST_F(Race, AShuffleDoesNotOrderItsLanesAccesses) {
  expect(unordered, one_warp, [](Storage& shared, const Arguments& given) {
    SIDE(shared.words[threadIdx.x] = 1);
    given.cured ? __syncwarp() : static_cast<void>(__shfl_sync(~0U, 0, 0));
    SIDE(given.words[threadIdx.x] = shared.words[threadIdx.x ^ 1]);
  });
}

TEST_F(Race, NeighbouringBytesAreApartButAMemcpyOverThemIsNot) {
  expect(unordered, one_warp, [](Storage& shared, const Arguments& given) {
    auto* const bytes = reinterpret_cast<char*>(shared.words);
    SIDE(memcpy(bytes + std::size_t{3} * threadIdx.x, given.words, given.cured ? 3 : 4));
  });
}

TEST_F(Race, AnAtomicMeetsAnOrdinaryRead) {
  expect(unordered, two_warps, [](Storage& shared, const Arguments& given) {
    if (threadIdx.x < 32) SIDE(atomicAdd(shared.words, 1));
    if (given.cured) __syncthreads();
    if (threadIdx.x == 32) SIDE(given.words[0] = shared.words[0]);
  });
}

TEST_F(Race, AWriteFollowsTheArrivalThatShouldPublishIt) {
  expect(unordered, two_warps, [](Storage& shared, const Arguments& given) {
    if (threadIdx.x == 0) {
      if (!given.cured) arch::barrier_arrive(shared.full);
      SIDE(shared.words[0] = 1);
      if (given.cured) arch::barrier_arrive(shared.full);
    } else if (threadIdx.x == 32) {
      arch::barrier_wait(shared.full, 0);
      SIDE(given.words[0] = shared.words[0]);
    }
  });
}

TEST_F(Race, OneLaneArrivesForLanesThatItHasNotMet) {
  expect(unordered, two_warps, [](Storage& shared, const Arguments& given) {
    if (threadIdx.x < 32) {
      SIDE(shared.words[threadIdx.x] = 1);
      if (given.cured) __syncwarp();
      if (threadIdx.x == 0) arch::barrier_arrive(shared.full);
    } else {
      arch::barrier_wait(shared.full, 0);
      SIDE(given.words[threadIdx.x] = shared.words[threadIdx.x - 32]);
    }
  });
}

TEST_F(Race, TheReaderOnlyArrivesOnANamedBarrier) {
  expect(unordered, two_warps, [](Storage& shared, const Arguments& given) {
    if (threadIdx.x == 0) SIDE(shared.words[0] = 1);
    threadIdx.x < 32 || given.cured ? arch::named_barrier_sync(1, 64) : arch::named_barrier_arrive(1, 64);
    if (threadIdx.x == 32) SIDE(given.words[0] = shared.words[0]);
  });
}

TEST_F(Race, ARelaxedArrivalDoesNotPublishToAPeer) {
  expect(unordered, two_blocks, [](Storage& shared, const Arguments& given) {
    if (threadIdx.x == 0) SIDE(shared.inbox.x = 1);
    given.cured ? arch::cluster_arrive() : arch::cluster_arrive_relaxed();
    arch::cluster_wait();
    if (threadIdx.x == 0) SIDE(arch::load_from_peer(shared.inbox, 1 - arch::cluster_rank()));
  });
}

TEST_F(Race, APeerStoresWhereTheOwnerStillReads) {
  expect("data race on shared offset 8192 of block (0,0,0)", two_blocks, [](Storage& shared, const Arguments& given) {
    const bool owns = arch::cluster_rank() == 0;
    if (threadIdx.x == 0 && owns) SIDE(given.words[0] = static_cast<int>(shared.inbox.x));
    if (given.cured) cluster_sync();
    if (threadIdx.x != 0) return;
    if (!owns) SIDE(arch::store_to_peer(shared.inbox, 0, {}, shared.full));
    if (owns) arch::barrier_arrive_expecting(shared.full, sizeof(float4));
    if (owns) arch::barrier_wait(shared.full, 0);
  });
}

TEST_F(Race, AThreadWaitsOnlyForItsOwnCopies) {
  expect("data race", two_warps, [](Storage& shared, const Arguments& given) {
    SIDE(arch::copy_async<4>(&shared.words[threadIdx.x], given.words));
    arch::copy_async_commit();
    if (!given.cured) __syncthreads();
    arch::copy_async_wait<0>();
    if (given.cured) __syncthreads();
    SIDE(shared.tile[0][threadIdx.x].bits = static_cast<std::uint16_t>(shared.words[63 - threadIdx.x]));
  });
}

TEST_F(Race, OneWarpReadsALoadThatOnlyAnotherHasWaitedFor) {
  expect("data race", two_warps, [](Storage& shared, const Arguments& given) {
    if (threadIdx.x == 0) {
      arch::barrier_arrive_expecting(shared.full, sizeof shared.tile);
      SIDE(arch::tma_load(shared.tile, given.map, {}, shared.full));
    }
    if (threadIdx.x < 32 || given.cured) arch::barrier_wait(shared.full, 0);
    if (threadIdx.x == 32) SIDE(given.words[0] = shared.tile[3][5].bits);
  });
}

TEST_F(Race, AnotherThreadsFenceDoesNotCoverAWrite) {
  expect("no fence_async_shared comes between them", two_warps, [](Storage& shared, const Arguments& given) {
    if (threadIdx.x == 32) SIDE(shared.tile[0][0].bits = 1);
    if (threadIdx.x == (given.cured ? 32 : 0)) arch::fence_async_shared();
    __syncthreads();
    if (threadIdx.x != 0) return;
    SIDE(arch::tma_store(given.map, {}, shared.tile));
    arch::tma_store_commit();
    arch::tma_store_wait_read<0>();
  });
}

TEST_F(Race, OnlyTheIssuerKnowsThatAStoreHasRead) {
  expect("the tma_store may still be reading: its thread must call tma_store_wait_read first", two_warps,
         [](Storage& shared, const Arguments& given) {
           if (threadIdx.x == 0) SIDE(arch::tma_store(given.map, {}, shared.tile));
           arch::tma_store_commit();
           if (!given.cured) __syncthreads();
           arch::tma_store_wait_read<0>();
           if (given.cured) __syncthreads();
           if (threadIdx.x == 32) SIDE(shared.tile[0][0].bits = 0);
         });
}

TEST_F(Race, AWarpOverwritesWhatAnotherWarpsWgmmaReads) {
  expect("data race", warpgroup, [](Storage& shared, const Arguments& given) {
    float sum[4] = {};
    const std::uint64_t tile = descriptor_of(shared);
    arch::wgmma_fence();
    SIDE(arch::wgmma<f16, f16>(sum, tile, tile, false));
    arch::wgmma_commit();
    arch::wgmma_wait<0>();
    if (given.cured) __syncthreads();
    if (threadIdx.x == 0) SIDE(shared.tile[0][0].bits = 0);
  });
}

/// The library's FP8 mainloop once had this race, with its scales.
TEST_F(Race, AReleaseOvertakesALoad) {
  expect("the arrival that frees the buffer can overtake that load", two_warps,
         [](Storage& shared, const Arguments& given) {
           Pipeline<1, 1>::Producer producer(shared.ring);
           Pipeline<1, 1>::Consumer consumer(shared.ring);
           for (int round = 0; round < 2; ++round) {
             if (threadIdx.x == 32) {
               arch::Barrier& landed = producer.expect_bytes(producer.acquire(), sizeof shared.tile);
               SIDE(arch::tma_load(shared.tile, given.map, {}, landed));
             } else if (threadIdx.x < 32) {
               const int stage = consumer.wait();
               int scale = 0;
               SIDE(scale = shared.tile[0][threadIdx.x].bits);
               given.cured ? consumer.release(stage, scale >= given.words[63]) : consumer.release(stage);
               given.words[threadIdx.x] = scale;
             }
           }
         });
}

TEST_F(Race, ALaterWgmmaHasNoFence) {
  expect("since the last wgmma_fence", warpgroup, [](Storage& shared, const Arguments& given) {
    float sum[4] = {};
    const std::uint64_t tile = descriptor_of(shared);
    for (int step = 0; step < 2; ++step) {
      if (step == 0 || given.cured) arch::wgmma_fence();
      SIDE(arch::wgmma<f16, f16>(sum, tile, tile, true));
      arch::wgmma_commit();
      arch::wgmma_wait<0>();
      sum[1] *= 2;
    }
  });
}

TEST_F(Race, ADeadlockNamesEachWaitersLineAndTheBox) {
  expect("had a box of 64 rows of 128 bytes", two_warps, [](Storage& shared, const Arguments& given) {
    if (threadIdx.x == 0) {
      arch::barrier_arrive_expecting(shared.full, (given.cured ? 1 : 2) * sizeof shared.tile);
      arch::tma_load(shared.tile, given.map, {}, shared.full);
    }
    if (threadIdx.x < 32) SIDE(arch::barrier_wait(shared.full, 0));
    SIDE(__syncthreads());
  });
}

TEST_F(Race, AWriteOvertakesTheWarpsOwnWgmma) {
  expect("the wgmma may still be reading: its warp must call wgmma_wait first", warpgroup,
         [](Storage& shared, const Arguments& given) {
           float sum[4] = {};
           const std::uint64_t tile = descriptor_of(shared);
           arch::wgmma_fence();
           SIDE(arch::wgmma<f16, f16>(sum, tile, tile, false));
           arch::wgmma_commit();
           if (given.cured) arch::wgmma_wait<0>();
           __syncthreads();
           if (threadIdx.x == 0) SIDE(shared.tile[0][0].bits = 0);
           arch::wgmma_wait<0>();
         });
}

/// Other faults that only an instrumented kernel can place.
using Placed = Race;

TEST_F(Placed, AnExitNamesTheStoreThatItLeaves) {
  expect("exits while its tma_store still reads", one_warp, [](Storage& shared, const Arguments& given) {
    if (threadIdx.x == 0) SIDE(arch::tma_store(given.map, {}, shared.tile));
    arch::tma_store_commit();
    if (given.cured) arch::tma_store_wait_read<0>();
  });
}

template <int Index, bool Writes>
void reach_outside(Storage& shared, const Arguments& given) {
  if (threadIdx.x != 40) return;
  int* const word = reinterpret_cast<int*>(&shared) + (given.cured ? 0 : Index);
  SIDE(Writes ? * word = 1 : given.words[0] = *word);
}

TEST_F(Placed, AnAccessOutsideSharedMemoryNamesItsThread) {
  constexpr int end = sizeof(Storage) / sizeof(int);
  expect("thread 40: store reaches outside shared memory: 4 bytes at offset 9216", two_warps, reach_outside<end, true>);
  expect("thread 40: load reaches outside shared memory: 4 bytes at offset -4", two_warps, reach_outside<-1, false>);
  expect("thread 40: store reaches outside shared memory: 4 bytes at offset 60000000", two_warps,
         reach_outside<15'000'000, true>);
}

TEST_F(Placed, AVectorIsMisaligned) {
  expect("float4' must be aligned to 16 bytes, but is at shared offset 8216", one_warp,
         [](Storage& shared, const Arguments& given) {
           auto* const vector = reinterpret_cast<float4*>(&shared.words[given.cured ? 4 : 2]);
           if (threadIdx.x == 0) SIDE(*vector = make_float4(1, 2, 3, 4));
         });
  expect("float2' must be aligned to 8 bytes, but is at global address", one_warp,
         [](Storage& shared, const Arguments& given) {
           const auto* const vector = reinterpret_cast<const float2*>(&given.words[given.cured ? 2 : 1]);
           if (threadIdx.x == 0) SIDE(*reinterpret_cast<float2*>(shared.words) = __ldg(vector));
         });
}

TEST_F(Placed, AStructNeedsOnlyItsOwnAlignment) {
  const Body body = [](Storage& shared, const Arguments& /*given*/) {
    struct TwoDoubles {
      double first, second;
    };
    auto* const pairs = reinterpret_cast<TwoDoubles*>(&shared.words[2]);
    if (threadIdx.x == 0) pairs[0] = pairs[1];
  };
  sim::configure({});
  EXPECT_EQ(try_run(call, one_warp, body, Arguments{}), cudaSuccess) << sim::last_fault();
}

__global__ void write_first_read_second(int* words) { words[0] = words[1]; }
constexpr int line_of_previous_kernel = __LINE__ - 1;

/// The second warp learns of the wait from the first.
__global__ void follow(int* words, int index, bool writes, bool waits) {
  if (waits && threadIdx.x == 0) arch::wait_for_previous_kernel();
  __syncthreads();
  if (threadIdx.x == 32) SIDE(words[writes ? index : 2] = words[writes ? 2 : index]);
}

TEST_F(Race, ADependentKernelTouchesMemoryBeforeItsWait) {
  const auto after_previous = [&](int index, bool writes, bool waits, bool dependent = true) {
    marked_lines.insert(line_of_previous_kernel);
    launch(write_first_read_second, {}, words());
    const detail::LaunchConfig next({.block = {64}, .dependent = dependent});
    return cudaLaunchKernelEx(&next.config, follow, words(), index, writes, waits);
  };
  expect_of("write by the previous kernel", [&](bool cured) { return after_previous(0, false, cured); });
  expect_of("read by the previous kernel", [&](bool cured) { return after_previous(1, true, cured); });
  // Both kernels may read a weight, and an ordinary launch needs no wait.
  EXPECT_EQ(after_previous(1, false, false), cudaSuccess);
  EXPECT_EQ(after_previous(0, false, false, false), cudaSuccess);
}

}  // namespace
}  // namespace estoc::test
