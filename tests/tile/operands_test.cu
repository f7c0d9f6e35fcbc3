// wgmma operands other than whole shared tiles: views, and A in registers.
#include <estoc/tile.hpp>

#include "arch/harness.hpp"

namespace estoc::test {
namespace {

using arch::Major;

constexpr int n = 64;

enum class Source { rounded, loaded, loaded_transposed, view, transposed_view };

/// A is rows 64 to 127, and the second half of the columns, of a larger matrix. That is stored transposed if need be.
template <class T, int K, Source From>
struct Case {
  using Element = T;
  using Value = std::conditional_t<std::is_integral_v<T>, std::int32_t, float>;
  static constexpr int k = K;
  static constexpr Source source = From;
  static constexpr bool is_transposed = From == Source::loaded_transposed || From == Source::transposed_view;

  struct Storage {
    std::conditional_t<is_transposed, SharedTile<T, 2 * K, 128>, SharedTile<T, 128, 2 * K>> a;
    SharedTile<T, n, K> b;
  };
};

template <class C>
__global__ void multiply(const int* a, const int* b, typename C::Value* out) {
  using T = typename C::Element;
  auto& shared = arch::shared_memory<typename C::Storage>();
  auto whole = [&] {
    if constexpr (C::is_transposed) {
      return transposed(shared.a);
    } else {
      return tile_of<128, 2 * C::k>(shared.a, 0, 0);
    }
  }();
  for (int i = thread_index(); i < 128 * 2 * C::k; i += warpgroup_threads) {
    const int row = i / (2 * C::k) - 64;
    const int column = i % (2 * C::k) - C::k;
    whole(row + 64, column + C::k) = static_cast<T>(row < 0 || column < 0 ? 3 : a[row * C::k + column]);
  }
  for (int i = thread_index(); i < n * C::k; i += warpgroup_threads)
    shared.b(i / C::k, i % C::k) = static_cast<T>(b[i]);
  arch::fence_async_shared();
  __syncthreads();

  const int first_row = 16 * warp_index();
  auto operand = [&] {
    if constexpr (C::source == Source::rounded) {
      Accumulator<C::k> earlier;
      for_each_element(earlier, [&](float& value, int row, int column) {
        value = static_cast<float>(a[(first_row + row) * C::k + column]) * (1 - 0x1p-14F);  // Truncation would show.
      });
      return to_register_operand<T>(earlier);
    } else if constexpr (C::source == Source::loaded) {
      return load_register_operand(tile_of<128, C::k>(whole, 0, 1), 64);
    } else if constexpr (C::source == Source::loaded_transposed) {
      return load_register_operand<Major::mn>(tile_of<C::k, 64>(shared.a, 1, 1));
    } else {
      return MmaOperand(tile_of<64, C::k>(whole, 1, 1));
    }
  }();
  Accumulator<n, typename C::Value> acc;
  start_product(acc, operand, MmaOperand(shared.b), false);
  finish_product(acc);
  for_each_element(acc, [&](auto value, int row, int column) { out[(first_row + row) * n + column] = value; });
}

template <class T, int K, Source From>
void expect_product() {
  using C = Case<T, K, From>;
  const DeviceArray<int> a(tabulate<int>(64 * K, [](int i) { return small_integer(0, i / K, i % K); }));
  const DeviceArray<int> b(tabulate<int>(n * K, [](int i) { return small_integer(1, i / K, i % K); }));
  const DeviceArray<typename C::Value> out(std::size_t{64} * n);
  run(multiply<C>, {.block = warpgroup_threads, .shared_bytes = sizeof(typename C::Storage)}, a.data(), b.data(),
      out.data());
  EXPECT_EQ(out.read(), tabulate<typename C::Value>(64 * n, [](int i) { return dot_product(i / n, i % n, K); }));
}

TEST(RegisterOperand, IsRoundedFromAnAccumulator) {
  expect_product<f16, 32, Source::rounded>();
  expect_product<e4m3, 64, Source::rounded>();
  expect_product<tf32, 16, Source::rounded>();
}

TEST(RegisterOperand, IsLoadedFromASharedTile) {
  expect_product<std::int8_t, 64, Source::loaded>();
  expect_product<bf16, 32, Source::loaded_transposed>();
}

TEST(RegisterOperand, HasTheLayoutOfTheHardware) {
  // Element j of register r in lane 4 g + q is at row g + 8 (r % 2), column e q + j + 4 e (r / 2).
  constexpr Layout layout = RegisterOperand<e4m3, 64>::layout;
  for (int lane = 0; lane < 32; ++lane) {
    for (int value = 0; value < 32; ++value) {
      const int r = value / 4;
      EXPECT_EQ(layout(lane, value), lane / 4 + 8 * (r % 2) + 16 * (4 * (lane % 4) + value % 4 + 16 * (r / 2)));
    }
  }
}

TEST(MmaOperand, IsAViewOfASharedTile) {
  expect_product<f16, 32, Source::view>();
  expect_product<bf16, 32, Source::transposed_view>();
}

}  // namespace
}  // namespace estoc::test
