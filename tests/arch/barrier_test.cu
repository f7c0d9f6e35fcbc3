#include "arch/harness.hpp"

namespace estoc::test {
namespace {

constexpr int rounds = 5;

struct Storage {
  float4 inbox[32];
  int slots[128];
  arch::Barrier full;
  arch::Barrier empty;
};

/// The middle warp exits at once, and the other two trade values.
__global__ void trade_in_block(int* out) {
  if (threadIdx.x / 32 == 1) return;
  auto& storage = arch::shared_memory<Storage>();
  storage.slots[threadIdx.x] = static_cast<int>(threadIdx.x);
  __syncthreads();
  out[threadIdx.x] = storage.slots[threadIdx.x ^ 64];
}

TEST(BlockBarrier, DoesNotWaitForExitedWarps) {
  const DeviceArray<int> out(96);
  run(trade_in_block, {.block = 96, .shared_bytes = sizeof(Storage)}, out.data());
  EXPECT_EQ(out.read(), tabulate<int>(96, [](int i) { return i / 32 == 1 ? -1 : i ^ 64; }));
}

__global__ void trade_in_warp(int* out) {
  auto& storage = arch::shared_memory<Storage>();
  storage.slots[threadIdx.x] = static_cast<int>(threadIdx.x);
  __syncwarp();
  out[threadIdx.x] = storage.slots[31 - threadIdx.x];
}

TEST(WarpBarrier, PublishesToTheOtherLanes) {
  const DeviceArray<int> out(32);
  run(trade_in_warp, {.shared_bytes = sizeof(Storage)}, out.data());
  EXPECT_EQ(out.read(), tabulate<int>(32, [](int i) { return 31 - i; }));
}

/// What a consumer has after appending one digit a round: 1 to 5, plus its index each time.
int digits_for(int index) { return 12345 + 11111 * index; }

/// In each of two pairs of warps, with barriers of its own, one produces and one consumes.
__global__ void hand_over_by_name(int* out) {
  auto& storage = arch::shared_memory<Storage>();
  const int pair = static_cast<int>(threadIdx.x / 64);
  const int index = static_cast<int>(pair * 32 + threadIdx.x % 32);
  const int full = 1 + pair;
  const int empty = 14 + pair;
  int digits = 0;
  for (int round = 1; round <= rounds; ++round) {
    if (threadIdx.x % 64 < 32) {
      storage.slots[index] = round + index;
      arch::named_barrier_arrive(full, 64);
      arch::named_barrier_sync(empty, 64);
    } else {
      arch::named_barrier_sync(full, 64);
      out[index] = digits = 10 * digits + storage.slots[index];
      arch::named_barrier_arrive(empty, 64);
    }
  }
}

TEST(NamedBarriers, PairAProducerWithAConsumer) {
  const DeviceArray<int> out(64);
  run(hand_over_by_name, {.block = 128, .shared_bytes = sizeof(Storage)}, out.data());
  EXPECT_EQ(out.read(), tabulate<int>(64, digits_for));
}

/// One warp produces for two. Its first wait is on parity 1 of a fresh barrier, which passes.
__global__ void hand_over_by_phase(int* out) {
  auto& storage = arch::shared_memory<Storage>();
  set_up(storage.full, 32);
  set_up(storage.empty, 64);
  const int thread = static_cast<int>(threadIdx.x);
  int digits = 0;
  for (int round = 0; round < rounds; ++round) {
    if (thread >= 64) {
      arch::barrier_wait(storage.empty, (round & 1) ^ 1);
      for (int index = thread - 64; index < 64; index += 32) storage.slots[index] = round + 1 + index;
      arch::barrier_arrive(storage.full);
    } else {
      arch::barrier_wait(storage.full, round & 1);
      out[thread] = digits = 10 * digits + storage.slots[thread];
      arch::barrier_arrive(storage.empty);
    }
  }
}

TEST(Mbarrier, AlternatesItsPhases) {
  const DeviceArray<int> out(64);
  run(hand_over_by_phase, {.block = 96, .shared_bytes = sizeof(Storage)}, out.data());
  EXPECT_EQ(out.read(), tabulate<int>(64, digits_for));
}

ESTOC_HOST_DEVICE float4 message(int block, int lane, int round) {
  return {static_cast<float>(block), static_cast<float>(lane), static_cast<float>(round), -1};
}

void expect_messages(const DeviceArray<float4>& out, int blocks, int cluster, int distance) {
  const std::vector<float4> seen = out.read();
  for (int i = 0; i < static_cast<int>(seen.size()); ++i) {
    const int block = i / 32 % blocks;
    const float4 sent = message(block / cluster * cluster + (block + distance) % cluster, i % 32, i / 32 / blocks);
    ASSERT_EQ((std::array{seen[i].x, seen[i].y, seen[i].z, seen[i].w}), (std::array{sent.x, sent.y, sent.z, sent.w}));
  }
}

/// The second warp exits at once, and is not waited for.
__global__ void read_next_block(int cluster, float4* out) {
  if (threadIdx.x >= 32) return;
  auto& storage = arch::shared_memory<Storage>();
  const int lane = static_cast<int>(threadIdx.x);
  for (int round = 0; round < rounds; ++round) {
    storage.inbox[lane] = message(static_cast<int>(blockIdx.x), lane, round);
    cluster_sync();
    out[(round * gridDim.x + blockIdx.x) * 32 + lane] =
        arch::load_from_peer(storage.inbox[lane], (arch::cluster_rank() + 1) % cluster);
    cluster_sync();
  }
  arch::cluster_arrive_relaxed();
  arch::cluster_wait();
}

TEST(Cluster, ReadsAPeerBetweenBarriers) {
  for (const int cluster : {2, 3, 8}) {
    const int blocks = 2 * cluster;
    const DeviceArray<float4> out(std::size_t{32} * rounds * blocks);
    run(read_next_block, {.grid = blocks, .block = 64, .cluster = cluster, .shared_bytes = sizeof(Storage)}, cluster,
        out.data());
    expect_messages(out, blocks, cluster, 1);
  }
}

/// Round a ring of four, each block sends to the next, and tells the one before when its inbox is free again.
__global__ void send_to_next_block(float4* out) {
  auto& storage = arch::shared_memory<Storage>();
  set_up(storage.full, 1);
  set_up(storage.empty, 32);
  const int lane = static_cast<int>(threadIdx.x);
  const int rank = arch::cluster_rank();
  for (int round = 0; round < rounds; ++round) {
    arch::store_to_peer(storage.inbox[lane], (rank + 1) % 4, message(static_cast<int>(blockIdx.x), lane, round),
                        storage.full);
    if (arch::elect_one()) arch::barrier_arrive_expecting(storage.full, sizeof storage.inbox);
    arch::barrier_wait(storage.full, round & 1);
    out[(round * gridDim.x + blockIdx.x) * 32 + lane] = storage.inbox[lane];
    // The last round has no reply, so a block may exit while its own message is on the way.
    if (round == rounds - 1) break;
    arch::barrier_arrive_on_peer(storage.empty, (rank + 3) % 4);
    arch::barrier_wait(storage.empty, round & 1);
  }
}

TEST(Cluster, StoresToAPeerAndArrivesOnItsBarrier) {
  const DeviceArray<float4> out(std::size_t{32} * rounds * 8);
  run(send_to_next_block, {.grid = 8, .cluster = 4, .shared_bytes = sizeof(Storage)}, out.data());
  expect_messages(out, 8, 4, 3);
}

}  // namespace
}  // namespace estoc::test
