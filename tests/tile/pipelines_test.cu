#include <estoc/tile/initialize_pipelines.hpp>
#include <estoc/tile/message_pipeline.hpp>
#include <estoc/tile/tile_queue.hpp>

#include "arch/harness.hpp"

namespace estoc::test {
namespace {

constexpr int consumer_warps = 2;

template <int Blocks>
struct Rings {
  MessagePipeline<std::uint32_t, 1, consumer_warps> tiles;
  MessagePipeline<std::uint32_t, 3, consumer_warps, Blocks> squares;
};

/// Sends each number below `count` through one ring and its square through the other. Each consumer adds up products.
template <int Blocks>
__global__ void send_messages(std::uint32_t count, std::uint32_t* out) {
  auto& rings = arch::shared_memory<Rings<Blocks>>();
  initialize_pipelines(rings.tiles, rings.squares);
  if (warp_index() < consumer_warps) {
    typename decltype(rings.tiles)::Consumer tiles(rings.tiles);
    typename decltype(rings.squares)::Consumer squares(rings.squares);
    std::uint32_t total = 0;
    for (std::uint32_t i = 0; i < count; ++i) {
      const int stage = squares.wait();
      total += tiles.message(tiles.wait()) * squares.message(stage);
      tiles.release(0);
      squares.release(stage);
    }
    out[blockIdx.x * consumer_warps * warp_threads + threadIdx.x] = total;
  } else if (arch::elect_one()) {
    typename decltype(rings.tiles)::Producer tiles(rings.tiles);
    typename decltype(rings.squares)::Producer squares(rings.squares);
    for (std::uint32_t i = 0; i < count; ++i) {
      squares.post(squares.acquire(), i * i);
      tiles.post(tiles.acquire(), i);
    }
    squares.finish();
  }
}

template <int Blocks>
void expect_sum_of_cubes() {
  constexpr int consumers = 2 * consumer_warps * warp_threads;
  const DeviceArray<std::uint32_t> out(consumers);
  run(send_messages<Blocks>, {.grid = 2, .block = 96, .cluster = Blocks, .shared_bytes = sizeof(Rings<Blocks>)}, 20U,
      out.data());
  EXPECT_EQ(out.read(), std::vector<std::uint32_t>(consumers, 190 * 190));
}

TEST(MessagePipeline, DeliversInOrderThroughRingsThatShareABarrier) {
  expect_sum_of_cubes<1>();
  expect_sum_of_cubes<2>();
}

__global__ void count_visits(TileQueue queue, int* visits) {
  for (std::uint32_t tile = TileQueue::first(); queue.contains(tile); tile = queue.next()) atomicAdd(&visits[tile], 1);
}

TEST(TileQueue, HandsOutEachTileOnceAndResetsItself) {
  const DeviceArray<std::uint32_t> counter(std::vector<std::uint32_t>{0});
  for (const int size : {0, 1, 5, 7, 8, 100}) {
    const DeviceArray<int> visits(std::vector<int>(120));
    run(count_visits, {.grid = 7, .block = 1}, TileQueue{counter.data(), static_cast<std::uint32_t>(size)},
        visits.data());
    EXPECT_EQ(visits.read(), tabulate<int>(120, [&](int tile) { return tile < size; })) << size;
    EXPECT_EQ(counter.read()[0], 0U) << size;
  }
}

}  // namespace
}  // namespace estoc::test
