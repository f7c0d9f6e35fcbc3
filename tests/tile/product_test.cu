// Products of shared tiles, by mma.sync and by wgmma, with either axis of each operand contiguous.
#include <estoc/tile.hpp>

#include "tile/guarded_matrix.hpp"

namespace estoc::test {
namespace {

using arch::Major;

template <class T, bool Warpgroup, int N, int K, Major MajorA, Major MajorB>
struct Case {
  using Element = T;
  static constexpr bool warpgroup = Warpgroup;
  static constexpr int n = N;
  static constexpr int k = K;
  static constexpr Major major_a = MajorA;
  static constexpr Major major_b = MajorB;

  struct Storage {
    std::conditional_t<MajorA == Major::k, SharedTile<T, 64, K>, SharedTile<T, K, 64>> a;
    std::conditional_t<MajorB == Major::k, SharedTile<T, N, K>, SharedTile<T, K, N>> b;
  };
};

template <Major Order, class Tile>
ESTOC_DEVICE void load_operand(Tile& tile, GlobalMatrix<const typename Tile::Element> matrix) {
  copy_tile<Partition<Tile::rows, Tile::columns, row_major(16, 8), row_major(1, 2)>, 2>(
      tile, tile_of<Tile::rows, Tile::columns>(Order == Major::k ? matrix : transposed(matrix), 0, 0));
}

/// `d = a @ b^T + c`.
template <class C>
__global__ void multiply(GlobalMatrix<const typename C::Element> a, GlobalMatrix<const typename C::Element> b,
                         GlobalMatrix<const float> c, GlobalMatrix<float> d) {
  auto& shared = arch::shared_memory<typename C::Storage>();
  load_operand<C::major_a>(shared.a, a);
  load_operand<C::major_b>(shared.b, b);
  arch::fence_async_shared();
  __syncthreads();

  const int warp = warp_index();
  Accumulator<C::n> sum;
  load_fragment<2>(sum, tile_of<16, C::n>(c, warp, 0));
  if constexpr (C::warpgroup) {
    pin(sum);
    start_product(sum, MmaOperand<decltype(shared.a), C::major_a>(shared.a),
                  MmaOperand<decltype(shared.b), C::major_b>(shared.b), true);
    finish_product(sum);
  } else {
    for (int k = 0; k < C::k; k += mma_depth) {
      add_product(sum, load_fragment_a<C::major_a>(shared.a, 16 * warp, k),
                  load_fragment_b<C::n, C::major_b>(shared.b, 0, k));
    }
  }
  store_fragment<2>(tile_of<16, C::n>(d, warp, 0), sum);
}

template <class C>
void expect_products() {
  using T = typename C::Element;
  const auto operand = [](int number) { return [=](int row, int k) { return small_integer(number, row, k); }; };
  for (const int missing : {0, 3, 6}) {
    const int m = 64 - 7 * missing;
    const int n = C::n - missing;
    const int k = C::k - missing;
    const GuardedMatrix<T> a({m, k, C::k}, operand(0));
    const GuardedMatrix<T> b({n, k, C::k}, operand(1));
    // Never zero, so that no sum's sign depends on the order of its terms.
    const auto addend = [](int row, int column) { return small_integer(2, row, column) + 0.5; };
    const GuardedMatrix<float> c({m, n, n}, addend);
    const GuardedMatrix<float> d({m, n, C::n + 2});
    run(multiply<C>, {.block = warpgroup_threads, .shared_bytes = sizeof(typename C::Storage)}, a.view(), b.view(),
        c.view(), d.view());
    EXPECT_TRUE(d.holds([&](int row, int column) { return dot_product(row, column, k) + addend(row, column); }));
  }
}

TEST(WarpMma, MultipliesTilesOfEachSwizzle) {
  expect_products<Case<bf16, false, 16, 16, Major::k, Major::k>>();
  expect_products<Case<f16, false, 48, 128, Major::k, Major::k>>();
}

TEST(WarpMma, MultipliesTransposedTiles) {
  expect_products<Case<bf16, false, 48, 32, Major::k, Major::mn>>();
  expect_products<Case<f16, false, 32, 48, Major::mn, Major::k>>();
}

TEST(WarpgroupMma, MultipliesTilesOfEachSwizzle) {
  expect_products<Case<bf16, true, 16, 16, Major::k, Major::k>>();
  expect_products<Case<f16, true, 48, 128, Major::k, Major::k>>();
  expect_products<Case<e4m3, true, 32, 64, Major::k, Major::k>>();
}

TEST(WarpgroupMma, MultipliesTransposedTiles) {
  expect_products<Case<bf16, true, 128, 32, Major::k, Major::mn>>();
  expect_products<Case<f16, true, 32, 64, Major::mn, Major::mn>>();
}

}  // namespace
}  // namespace estoc::test
