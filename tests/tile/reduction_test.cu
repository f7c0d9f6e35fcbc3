#include <estoc/tile/cluster_reduction.hpp>
#include <estoc/tile/reduction.hpp>

#include "arch/harness.hpp"
#include "support/random.hpp"

namespace estoc::test {
namespace {

/// The function `x * scale + shift`. Composing two is associative but does not commute, so any wrong order shows.
struct Affine {
  std::uint16_t scale;
  std::uint16_t shift;
  std::uint16_t terms;
};

struct Then {
  ESTOC_HOST_DEVICE Affine operator()(Affine a, Affine b) const {
    return {static_cast<std::uint16_t>(1U * a.scale * b.scale),
            static_cast<std::uint16_t>(1U * a.shift * b.scale + b.shift),
            static_cast<std::uint16_t>(a.terms + b.terms)};
  }
};

ESTOC_HOST_DEVICE Affine input(int thread, int round) {
  return {static_cast<std::uint16_t>(thread * 334 + 3), static_cast<std::uint16_t>(thread * thread + 7 * round + 1), 1};
}

/// Round 0 is the warp's, and the other two follow each other through the same shared memory. In the last, each thread
/// gives an array.
constexpr int rounds = 3;
constexpr int array_length = 5;

template <class InWarp, class InMemory>
ESTOC_DEVICE void play_rounds(Affine* results, InWarp in_warp, InMemory in_memory) {
  const int thread = static_cast<int>(blockIdx.x * block_extent().volume()) + thread_index();
  Affine array[array_length];
  for (int i = 0; i < array_length; ++i) array[i] = input(thread, 2 + i);
  results[rounds * thread] = in_warp(input(thread, 0));
  results[rounds * thread + 1] = in_memory(input(thread, 1));
  results[rounds * thread + 2] = in_memory(array);
}

void expect_rounds(const DeviceArray<Affine>& results, const Extent& block, BlockAxis axis, int blocks) {
  const std::vector<Affine> actual = results.read();
  const auto threads = static_cast<int>(block.volume());
  const std::vector<int> line_of = tabulate<int>(blocks * threads, [&](int thread) {
    std::array<std::int64_t, 3> place{thread % block.x, thread / block.x % block.y,
                                      thread % threads / (block.x * block.y)};
    place[static_cast<int>(axis)] = 0;
    return place[0] + block.x * (place[1] + block.y * place[2]);
  });
  const auto warp_of = [&](int thread) { return thread - thread % threads % 32; };
  for (int index = 0; index < rounds * blocks * threads; ++index) {
    const int thread = index / rounds;
    const int round = index % rounds;
    Affine expected{1, 0, 0};
    for (int other = 0; other < blocks * threads; ++other) {
      if (line_of[other] != line_of[thread] || (round == 0 && warp_of(other) != warp_of(thread))) continue;
      for (int i = 0; i < (round == 2 ? array_length : 1); ++i) expected = Then{}(expected, input(other, round + i));
    }
    ASSERT_EQ(std::tuple(actual[index].scale, actual[index].shift, actual[index].terms),
              std::tuple(expected.scale, expected.shift, expected.terms))
        << "thread " << thread << " of " << blocks << " blocks of " << block.x << 'x' << block.y << 'x' << block.z
        << ", axis " << static_cast<int>(axis) << ", round " << round;
  }
}

template <int X, int Y, int Z, BlockAxis Axis, int Blocks>
struct ConstantShape {
  using InBlock = BlockReduction<Affine, Extent{X, Y, Z}, Axis>;
  std::conditional_t<Blocks == 1, InBlock, ClusterReduction<InBlock>> reduction;
};

template <int X, int Y, int Z, BlockAxis Axis, int Blocks>
__global__ void reduce_constant_shape(Affine* results) {
  auto& reduction = arch::shared_memory<ConstantShape<X, Y, Z, Axis, Blocks>>().reduction;
  play_rounds(
      results,
      [](Affine value) {
        return warp_reduce<Extent{X, Y, Z}, Axis>(value, Then{});
      },
      [&](const auto& values) {
        if constexpr (Blocks == 1) {
          return reduction.reduce(values, Then{});
        } else {
          return reduction.reduce(values, Then{}, Blocks);
        }
      });
}

template <int X, int Y, int Z, BlockAxis Axis, int Blocks = 1>
void expect_reductions(dim3 launched) {
  const DeviceArray<Affine> results(rounds * Blocks * X * Y * Z);
  run(reduce_constant_shape<X, Y, Z, Axis, Blocks>,
      {.grid = Blocks,
       .block = launched,
       .cluster = Blocks,
       .shared_bytes = sizeof(ConstantShape<X, Y, Z, Axis, Blocks>)},
      results.data());
  expect_rounds(results, {X, Y, Z}, Axis, Blocks);
}

template <int X, int Y, int Z>
void expect_reductions_along_each_axis() {
  expect_reductions<X, Y, Z, BlockAxis::x>({X, Y, Z});
  expect_reductions<X, Y, Z, BlockAxis::y>(X * Y * Z);
  expect_reductions<X, Y, Z, BlockAxis::z>({X, Y, Z});
}

TEST(Reduction, KeepsOrderInLessThanAWarp) {
  expect_reductions<1, 1, 1, BlockAxis::x>(1);
  expect_reductions_along_each_axis<2, 4, 2>();
}

TEST(Reduction, KeepsOrderAcrossWarps) {
  expect_reductions<1024, 1, 1, BlockAxis::x>(1024);
  expect_reductions_along_each_axis<64, 2, 2>();
  expect_reductions_along_each_axis<4, 16, 4>();
}

TEST(Reduction, KeepsOrderWhereExtentsAreNotPowersOfTwo) {
  expect_reductions<3, 5, 1, BlockAxis::y>(15);
  expect_reductions_along_each_axis<7, 9, 3>();
}

TEST(Reduction, KeepsOrderAcrossACluster) {
  expect_reductions<128, 1, 1, BlockAxis::x, 8>(128);
  expect_reductions<6, 11, 1, BlockAxis::y, 3>({6, 11});
}

union AnyShape {
  DynamicBlockReduction<Affine> in_block;
  ClusterReduction<DynamicBlockReduction<Affine>> in_cluster;
};

__global__ void __launch_bounds__(1024) reduce_any_shape(Affine* results, BlockAxis axis, int blocks) {
  auto& shared = arch::shared_memory<AnyShape>();
  play_rounds(
      results, [&](Affine value) { return warp_reduce(value, Then{}, block_extent(), axis); },
      [&](const auto& values) {
        return blocks == 1 ? shared.in_block.reduce(values, Then{}, block_extent(), axis)
                           : shared.in_cluster.reduce(values, Then{}, blocks, block_extent(), axis);
      });
}

TEST(Reduction, KeepsOrderInShapesKnownOnlyAtRunTime) {
  Random random(1);
  for (int number = 0; number < 300 && !HasFailure(); ++number) {
    const unsigned blocks = random.one_in(8) ? random.between(2, 5) : 1;
    std::int64_t room = blocks == 1 && random.one_in(8) ? 1024 : 200;
    const auto draw = [&](std::int64_t most) {
      std::int64_t extent = random.between(1, std::min(room, random.pick<std::int64_t>({4, 12, 40, most})));
      if (random.one_in(3)) extent = std::int64_t{1} << floor_log2(extent);
      room /= extent;
      return static_cast<unsigned>(extent);
    };
    const dim3 block{draw(1024), draw(1024), draw(64)};
    const auto axis = static_cast<BlockAxis>(number % 3);
    const Extent shape{block.x, block.y, block.z};
    const DeviceArray<Affine> results(rounds * blocks * shape.volume());
    run(reduce_any_shape, {.grid = blocks, .block = block, .cluster = blocks, .shared_bytes = sizeof(AnyShape)},
        results.data(), axis, static_cast<int>(blocks));
    expect_rounds(results, shape, axis, static_cast<int>(blocks));
  }
}

__global__ void sum_lanes(double* sums) {
  const double halves[]{0.25 * thread_index(), 0.75 * thread_index()};
  sums[thread_index()] = warp_reduce(halves, [](double a, double b) { return a + b; });
}

TEST(Reduction, SpansTheWholeWarpByDefault) {
  const DeviceArray<double> sums(96);
  run(sum_lanes, {.block = 96}, sums.data());
  EXPECT_EQ(sums.read(), tabulate<double>(96, [](int thread) { return 31 * 16 + thread / 32 * 32 * 32; }));
}

}  // namespace
}  // namespace estoc::test
