#include <estoc/tile/reduction.hpp>

#include "arch/harness.hpp"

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

/// Round 0 is the warp's, and the other two follow each other through the same shared memory.
template <int X, int Y, int Z, BlockAxis Axis>
__global__ void reduce(Affine* results) {
  constexpr Extent block{X, Y, Z};
  auto& reduction = arch::shared_memory<BlockReduction<Affine, block, Axis>>();
  const int thread = thread_index();
  results[3 * thread] = warp_reduce<block, Axis>(input(thread, 0), Then{});
  for (int round = 1; round < 3; ++round) results[3 * thread + round] = reduction.reduce(input(thread, round), Then{});
}

template <int X, int Y, int Z, BlockAxis Axis>
void expect_reductions(dim3 launched) {
  constexpr Extent block{X, Y, Z};
  const DeviceArray<Affine> results(3 * block.volume());
  run(reduce<X, Y, Z, Axis>, {.block = launched, .shared_bytes = sizeof(BlockReduction<Affine, block, Axis>)},
      results.data());
  const std::vector<Affine> actual = results.read();

  const auto line_of = [](int thread) {
    std::array<int, 3> place{thread % X, thread / X % Y, thread / (X * Y)};
    place[static_cast<int>(Axis)] = 0;
    return place;
  };
  for (int index = 0; index < 3 * block.volume(); ++index) {
    const int thread = index / 3;
    const int round = index % 3;
    Affine expected{1, 0, 0};
    for (int other = 0; other < block.volume(); ++other) {
      const bool is_in_reach = round > 0 || other / 32 == thread / 32;
      if (is_in_reach && line_of(other) == line_of(thread)) expected = Then{}(expected, input(other, round));
    }
    ASSERT_EQ(std::tuple(actual[index].scale, actual[index].shift, actual[index].terms),
              std::tuple(expected.scale, expected.shift, expected.terms))
        << "thread " << thread << " of " << X << 'x' << Y << 'x' << Z << ", axis " << static_cast<int>(Axis)
        << ", round " << round;
  }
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
  expect_reductions_along_each_axis<2, 4, 16>();
}

__global__ void sum_lanes(double* sums) {
  sums[thread_index()] = warp_reduce(1.0 * thread_index(), [](double a, double b) { return a + b; });
}

TEST(Reduction, SpansTheWholeWarpByDefault) {
  const DeviceArray<double> sums(96);
  run(sum_lanes, {.block = 96}, sums.data());
  EXPECT_EQ(sums.read(), tabulate<double>(96, [](int thread) { return 31 * 16 + thread / 32 * 32 * 32; }));
}

}  // namespace
}  // namespace estoc::test
