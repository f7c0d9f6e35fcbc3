#include <algorithm>

#include "arch/harness.hpp"

namespace estoc::test {
namespace {

constexpr unsigned all_lanes = 0xFFFFFFFF;

__global__ void number_threads(uint4* out) {
  const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  const unsigned first_in_warp = __shfl_sync(__ballot_sync(all_lanes, 1), thread, 0);
  out[block * 64 + thread] = make_uint4(block, thread, first_in_warp, arch::cluster_rank());
}

TEST(Threads, AreNumberedWithXFastest) {
  const DeviceArray<uint4> out(std::size_t{16} * 64);
  run(number_threads, {.grid = {4, 2, 2}, .block = {8, 4, 2}, .cluster = {2, 2, 1}}, out.data());
  const std::vector<uint4> seen = out.read();
  for (unsigned i = 0; i < seen.size(); ++i) {
    const unsigned block = i / 64;
    ASSERT_EQ((std::array{seen[i].x, seen[i].y, seen[i].z, seen[i].w}),
              (std::array{block, i % 64, i % 64 / 32 * 32, block % 2 + block / 4 % 2 * 2}));
  }
}

__global__ void find_addresses(std::uint32_t* out) {
  auto& bytes = arch::shared_memory<char[256]>();
  out[0] = arch::shared_address(bytes) % 1024;
  out[1] = arch::shared_address(&bytes[200]) - arch::shared_address(bytes);
}

TEST(SharedMemory, IsAlignedTo1024Bytes) {
  const DeviceArray<std::uint32_t> out(2);
  run(find_addresses, {.block = 1, .shared_bytes = 256}, out.data());
  EXPECT_EQ(out.read(), (std::vector<std::uint32_t>{0, 200}));
}

enum class Shuffle : std::uint8_t { index, up, down, butterfly };

template <class T>
ESTOC_HOST_DEVICE T value_of_lane(int lane) {
  return static_cast<T>(static_cast<T>(lane + 1) * static_cast<T>(sizeof(T) == 8 ? 0x1'0000'0003 : 3));
}

template <class T>
__global__ void shuffle(Shuffle kind, int amount, int width, T* out) {
  const int lane = static_cast<int>(threadIdx.x);
  const T own = value_of_lane<T>(lane);
  switch (kind) {
    case Shuffle::index: out[lane] = __shfl_sync(all_lanes, own, 3 * lane + amount, width); break;
    case Shuffle::up: out[lane] = __shfl_up_sync(all_lanes, own, amount, width); break;
    case Shuffle::down: out[lane] = __shfl_down_sync(all_lanes, own, amount, width); break;
    case Shuffle::butterfly: out[lane] = __shfl_xor_sync(all_lanes, own, amount, width); break;
  }
}

int source_lane(Shuffle kind, int lane, int amount, int width) {
  const int first = lane / width * width;
  switch (kind) {
    case Shuffle::index: return first + (3 * lane + amount) % width;
    case Shuffle::up: return lane - amount >= first ? lane - amount : lane;
    case Shuffle::down: return lane + amount < first + width ? lane + amount : lane;
    default: return (lane ^ amount) < first + width ? lane ^ amount : lane;
  }
}

template <class T>
void expect_shuffles() {
  const DeviceArray<T> out(32);
  for (const Shuffle kind : {Shuffle::index, Shuffle::up, Shuffle::down, Shuffle::butterfly}) {
    for (const int width : {32, 8}) {
      for (const int amount : {0, 1, 5, 16}) {
        run(shuffle<T>, {}, kind, amount, width, out.data());
        EXPECT_EQ(out.read(),
                  tabulate<T>(32, [&](int lane) { return value_of_lane<T>(source_lane(kind, lane, amount, width)); }))
            << "kind " << static_cast<int>(kind) << ", amount " << amount << ", width " << width;
      }
    }
  }
}

TEST(Shuffles, Move32Bits) {
  expect_shuffles<int>();
  expect_shuffles<float>();
}

TEST(Shuffles, Move64Bits) {
  expect_shuffles<long long>();
  expect_shuffles<double>();
}

__global__ void shuffle_in_halves(int* out) {
  const int lane = static_cast<int>(threadIdx.x);
  if (lane % 2 == 0) {
    out[lane] = __shfl_sync(0x55555555, lane, 6);
  } else {
    out[lane] = __shfl_xor_sync(0xAAAAAAAA, lane, 2);
  }
}

TEST(Shuffles, InvolveOnlyTheirMask) {
  const DeviceArray<int> out(32);
  run(shuffle_in_halves, {}, out.data());
  EXPECT_EQ(out.read(), tabulate<int>(32, [](int lane) { return lane % 2 == 0 ? 6 : lane ^ 2; }));
}

__global__ void vote(unsigned* out) {
  const unsigned lane = threadIdx.x % 32;
  const unsigned results[] = {__ballot_sync(all_lanes, lane % 4 == 1),
                              static_cast<unsigned>(__any_sync(all_lanes, lane == 9) != 0),
                              static_cast<unsigned>(__any_sync(all_lanes, lane == 32) != 0),
                              static_cast<unsigned>(__all_sync(all_lanes, lane != 9) != 0),
                              static_cast<unsigned>(__all_sync(all_lanes, lane != 32) != 0),
                              static_cast<unsigned>(__popc(__ballot_sync(all_lanes, arch::elect_one()))),
                              static_cast<unsigned>(__syncthreads_count(threadIdx.x % 3 == 0)),
                              static_cast<unsigned>(__syncthreads_or(threadIdx.x == 40) != 0),
                              static_cast<unsigned>(__syncthreads_and(threadIdx.x != 40) != 0)};
  for (int i = 0; i < 9; ++i) out[threadIdx.x * 9 + i] = results[i];
}

TEST(Votes, ReachEveryThread) {
  const DeviceArray<unsigned> out(std::size_t{96} * 9);
  run(vote, {.block = 96}, out.data());
  constexpr std::array<unsigned, 9> results{0x22222222, 1, 0, 0, 1, 1, 32, 1, 0};
  EXPECT_EQ(out.read(), tabulate<unsigned>(96 * 9, [&](int i) { return results[i % 9]; }));
}

__global__ void reduce_and_search(unsigned* out) {
  const int lane = static_cast<int>(threadIdx.x);
  const int value = lane - 5;
  const unsigned half = lane < 16 ? 0xFFFF : 0xFFFF0000;
  const unsigned results[] = {static_cast<unsigned>(__reduce_add_sync(all_lanes, value)),
                              static_cast<unsigned>(__reduce_min_sync(all_lanes, value)),
                              static_cast<unsigned>(__reduce_max_sync(all_lanes, value)),
                              __reduce_min_sync(all_lanes, static_cast<unsigned>(value)),
                              __reduce_max_sync(all_lanes, static_cast<unsigned>(value)),
                              __reduce_or_sync(half, 1U << lane) ^ half,
                              __fns(0xAAAAAAAA, 3, 1),
                              __fns(0xAAAAAAAA, 2, 3),
                              __fns(0xAAAAAAAA, 6, -2),
                              __fns(0xAAAAAAAA, 2, 0),
                              __fns(0xAAAAAAAA, 30, 2),
                              __byte_perm(0x33221100, 0x77665544, 0x0752)};
  for (int i = 0; i < 12; ++i) out[lane * 12 + i] = results[i];
}

TEST(Intrinsics, ReduceOverAWarpAndFindBits) {
  const DeviceArray<unsigned> out(std::size_t{32} * 12);
  run(reduce_and_search, {}, out.data());
  constexpr std::array<unsigned, 12> results{336, ~4U, 26, 0, ~0U, 0, 3, 7, 3, ~0U, ~0U, 0x00775522};
  EXPECT_EQ(out.read(), tabulate<unsigned>(32 * 12, [&](int i) { return results[i % 12]; }));
}

struct Tally {
  int sum = 0;
  int least = 1000;
  int greatest = -1000;
  unsigned bits = 0;
  unsigned wrapped = 0;
  int doubled_by_exchange = 0;
  float real = 0;
  unsigned long long wide = 0;
};

__global__ void count(Tally* tally, int* tickets) {
  const int thread = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  tickets[thread] = atomicAdd(&tally->sum, 1);
  atomicMin(&tally->least, thread - 7);
  atomicMax(&tally->greatest, thread - 7);
  atomicOr(&tally->bits, 1U << thread % 20);
  atomicInc(&tally->wrapped, 99U);
  atomicAdd(&tally->real, 0.5F);
  atomicAdd(&tally->wide, 1ULL << 31);
  for (int seen = 0, guess = -1; seen != guess;) {
    guess = seen;
    seen = atomicCAS(&tally->doubled_by_exchange, guess, guess + 2);
  }
}

TEST(Atomics, LoseNoUpdate) {
  const DeviceArray<Tally> tally(std::vector<Tally>(1));
  const DeviceArray<int> tickets(240);
  run(count, {.grid = 6, .block = 40}, tally.data(), tickets.data());
  const Tally result = tally.read()[0];
  EXPECT_EQ((std::array{result.sum, result.least, result.greatest, result.doubled_by_exchange}),
            (std::array{240, -7, 232, 480}));
  EXPECT_EQ((std::array{result.bits, result.wrapped}), (std::array{0xFFFFFU, 40U}));
  EXPECT_EQ(result.real, 120);
  EXPECT_EQ(result.wide, 240ULL << 31);
  std::vector<int> drawn = tickets.read();
  std::sort(drawn.begin(), drawn.end());
  EXPECT_EQ(drawn, tabulate<int>(240, [](int i) { return i; }));
}

/// Each block of one cluster, and so of blocks that run together, spins for its turn to append a digit.
__global__ void take_turns(std::uint32_t* turn, int* digits) {
  while (arch::load_acquire(turn) != blockIdx.x) {
  }
  __stcg(digits, 10 * __ldcg(digits) + static_cast<int>(blockIdx.x) + 1);
  __threadfence();
  atomicExch(turn, blockIdx.x + 1);
}

TEST(LoadAcquire, SeesWhatTheWriterPublished) {
  const DeviceArray<std::uint32_t> turn(std::vector<std::uint32_t>{0});
  const DeviceArray<int> digits(std::vector{0});
  run(take_turns, {.grid = 4, .block = 1, .cluster = 4}, turn.data(), digits.data());
  EXPECT_EQ(digits.read()[0], 1234);
}

__global__ void __launch_bounds__(384, 1) trade_registers(int* out) {
  if (threadIdx.x < 128) {
    arch::shrink_registers<40>();
    out[threadIdx.x] = 40;
  } else {
    arch::grow_registers<232>();
    out[threadIdx.x] = 232;
  }
}

TEST(Registers, MoveFromOneWarpgroupToOthers) {
  // The pool holds what the kernel was compiled for, and a smaller one would hang. The simulator reports 0.
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, trade_registers));
  ASSERT_TRUE(attributes.numRegs == 168 || attributes.numRegs == 0) << attributes.numRegs;
  const DeviceArray<int> out(384);
  run(trade_registers, {.block = 384}, out.data());
  EXPECT_EQ(out.read(), tabulate<int>(384, [](int i) { return i < 128 ? 40 : 232; }));
}

__global__ void double_and_add(int* values, int addend) {
  arch::allow_next_kernel();
  arch::prefetch_to_l2(values);
  arch::wait_for_previous_kernel();
  values[threadIdx.x] = 2 * values[threadIdx.x] + addend;
}

TEST(DependentLaunch, KeepsTheOrderOfKernels) {
  const DeviceArray<int> values(std::vector<int>(32));
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{1, 32, 0, nullptr, &early, 1};
  for (const int bit : {1, 0, 1, 1, 0, 0, 1}) check(cudaLaunchKernelEx(&config, double_and_add, values.data(), bit));
  check(finish_or_exit());
  EXPECT_EQ(values.read(), std::vector<int>(32, 0b1011001));
}

}  // namespace
}  // namespace estoc::test
