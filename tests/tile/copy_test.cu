#include <estoc/tile.hpp>

#include "tile/guarded_matrix.hpp"

namespace estoc::test {
namespace {

/// From 1 to 251, which every type here holds exactly.
int number(int row, int column) { return 1 + (row * 67 + column) % 251; }

/// Matrices that meet a 32x64 tile in every way: vectors that fit, that cross the edge, and that cannot be used.
std::vector<Placement> placements(bool transposed) {
  std::vector<Placement> all = {{32, 64, 64},    {40, 80, 96},  {19, 48, 64},     {19, 45, 48}, {1, 1, 16},
                                {0, 64, 64},     {32, 0, 64},   {32, 64, 65},     {32, 64, 66}, {32, 64, 64, 1, 1},
                                {19, 45, 1, 32}, {19, 45, -48}, {19, 45, 128, -2}};
  if (transposed) {
    all.insert(all.end(), {{32, 64, 1, 32}, {16, 45, 1, 32}, {32, 64, 1, 33}, {32, 64, 1, 32, 2}});
  }
  return all;
}

enum class Route { registers, async, pipeline };

template <class T, Route R, int W, bool Down = false>
struct Case {
  using Element = T;
  static constexpr Route route = R;
  static constexpr int width = W;
  static constexpr bool down = Down;
  using Owners = std::conditional_t<Down, Partition<32, 64, column_major(4, 16), column_major(8, 1)>,
                                    Partition<32, 64, row_major(16, 4), row_major(1, W)>>;
  using Tile = std::conditional_t<Down, Tensor<T, column_major(32, 64)>, SharedTile<T, 32, 64>>;

  struct Storage {
    Tile tile;
    Pipeline<2, 2> pipeline;
  };
};

template <class C>
__global__ void through_shared(GlobalMatrix<const typename C::Element> in, GlobalMatrix<typename C::Element> out,
                               typename C::Element* seen) {
  using Owners = typename C::Owners;
  auto& shared = arch::shared_memory<typename C::Storage>();
  if constexpr (C::route == Route::registers) {
    copy_tile<Owners, C::width>(shared.tile, tile_of<32, 64>(in, 0, 0));
    __syncthreads();
  } else if constexpr (C::route == Route::async) {
    copy_tile_async<Owners, C::width>(shared.tile, tile_of<32, 64>(in, 0, 0));
    arch::copy_async_commit();
    arch::copy_async_wait<0>();
    __syncthreads();
  } else {
    shared.pipeline.initialize(Owners::threads);
    Pipeline<2, 2>::Producer producer(shared.pipeline);
    const int stage = producer.acquire();
    copy_tile_async<Owners, C::width>(shared.tile, tile_of<32, 64>(in, 0, 0));
    producer.expect_copies(stage);
    Pipeline<2, 2>::Consumer(shared.pipeline).wait();
  }
  for (int i = thread_index(); i < 32 * 64; i += Owners::threads) seen[i] = shared.tile(i / 64, i % 64);
  copy_tile<Owners, C::width>(tile_of<32, 64>(out, 0, 0), shared.tile);
}

template <class C>
void expect_round_trips() {
  using T = typename C::Element;
  for (const Placement& where : placements(C::down)) {
    const GuardedMatrix<T> in(where, number);
    const Placement clipped{std::min(where.rows, 32), std::min(where.columns, 64), where.row_stride,
                            where.column_stride, where.shift};
    const GuardedMatrix<T> out(clipped);
    const GuardedMatrix<T> seen({32, 64, 64});
    run(through_shared<C>, {.block = 64, .shared_bytes = sizeof(typename C::Storage)}, in.view(), out.view(),
        seen.view().data);
    EXPECT_TRUE(seen.holds([&](int row, int column) {
      return row < where.rows && column < where.columns ? number(row, column) : 0;
    })) << where;
    EXPECT_TRUE(out.holds(number));
  }
}

TEST(TiledCopy, GoesThroughRegisters) {
  expect_round_trips<Case<float, Route::registers, 1>>();
  expect_round_trips<Case<float, Route::registers, 4>>();
  expect_round_trips<Case<bf16, Route::registers, 4>>();
  expect_round_trips<Case<std::uint8_t, Route::registers, 2>>();
  expect_round_trips<Case<double, Route::registers, 2, true>>();
}

TEST(TiledCopy, GoesByCpAsyncAndFillsWithZeros) {
  expect_round_trips<Case<float, Route::async, 1>>();
  expect_round_trips<Case<std::uint8_t, Route::async, 16>>();
  expect_round_trips<Case<f16, Route::async, 4, true>>();
  expect_round_trips<Case<bf16, Route::pipeline, 8>>();
}

/// Each warp has a tile of its own, in a block that is not flat.
__global__ void convert_with_fill(GlobalMatrix<const bf16> in, GlobalMatrix<float> out) {
  Fragment<float, Partition<8, 32, row_major(8, 4), row_major(1, 4)>> mine;
  const int warp = thread_index() / warp_threads;
  load_fragment<4>(mine, tile_of<8, 32>(in, warp / 2, warp % 2), -7);
  store_fragment<2>(tile_of<8, 32>(out, warp / 2, warp % 2), mine);
}

TEST(TiledCopy, ConvertsAndFills) {
  for (const Placement& where : placements(false)) {
    const GuardedMatrix<bf16> in(where, number);
    const GuardedMatrix<float> out({32, 64, 64});
    run(convert_with_fill, {.block = {16, 4, 4}}, in.view(), out.view());
    EXPECT_TRUE(out.holds([&](int row, int column) {
      return row < where.rows && column < where.columns ? number(row, column) : -7;
    })) << where;
  }
}

/// In by quarters of a swizzled tile, out through its transpose, and by way of a view that starts at `shift`.
__global__ void through_views(GlobalMatrix<const float> in, GlobalMatrix<float> out, int shift) {
  using Quarter = Partition<16, 32, row_major(4, 8), row_major(1, 4)>;
  using Turned = Partition<64, 32, column_major(16, 8), column_major(4, 1)>;
  auto& tiles = arch::shared_memory<SharedTile<float, 32, 64>[3]>();
  const int warp = warp_index();
  copy_tile<Quarter, 4>(tile_of<16, 32>(tiles[0], warp / 2, warp % 2), tile_of<16, 32>(in, warp / 2, warp % 2));
  __syncthreads();
  const TensorView<float, column_major(64, 32)> shifted(tiles[1].elements + shift);
  copy_tile<Turned, 4>(shifted, transposed(tiles[0]));
  copy_tile<Turned, 4>(tile_of<64, 32>(out, 0, 0), shifted);
}

TEST(TiledCopy, TakesViews) {
  for (const int shift : {0, 1, 2}) {
    const GuardedMatrix<float> in({30, 61, 64}, number);
    const GuardedMatrix<float> out({61, 30, 1, 64});
    run(through_views, {.block = 128, .shared_bytes = 3 * sizeof(SharedTile<float, 32, 64>)}, in.view(), out.view(),
        shift);
    EXPECT_TRUE(out.holds([](int row, int column) { return number(column, row); }));
  }
}

}  // namespace
}  // namespace estoc::test
