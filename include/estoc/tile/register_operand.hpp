// wgmma's A operand in registers: an earlier result, such as attention's probabilities, or a tile that is used many
// times. A whole warpgroup of a one-dimensional block makes each call.
#pragma once

#include <cstdint>
#include <type_traits>

#include <estoc/arch/wgmma_registers.hpp>
#include <estoc/tile/warp.hpp>
#include <estoc/tile/warpgroup_mma.hpp>

namespace estoc {

/// A warp's 16 rows of A, `Depth` deep in K. Warp w of a warpgroup holds rows 16 w onwards of the product's 64.
template <class T, int Depth>
struct RegisterOperand {
  using Element = T;
  static constexpr int depth = Depth;
  static constexpr int extent = wgmma_rows;
  /// The elements in one register, and in one wgmma's 32 bytes of K.
  static constexpr int packed = 4 / sizeof(T);
  static constexpr int step = 8 * packed;
  static_assert(bits_of<T> >= 8 && bits_of<T> <= 32, "wgmma takes f16, bf16, tf32, FP8 or 8-bit integers");
  static_assert(Depth > 0 && Depth % step == 0, "wgmma's K must be a multiple of 32 bytes");

  /// (lane, value) to the column-major index of an element. Values count from the lowest bits of the first register.
  static constexpr Layout layout{{{4, 8}, {packed, 2, 2 * Depth / step}}, {{16 * packed, 1}, {16, 8, 8 * step}}};

  std::uint32_t registers[Depth / step][4];
};

/// Rounds an accumulator to nearest, as the A of another product: its columns become K. For f16 and bf16 each lane
/// already holds the right elements. FP8 and tf32 cost two shuffles a register.
template <class T, int Columns>
ESTOC_DEVICE RegisterOperand<T, Columns> to_register_operand(const Accumulator<Columns>& acc) {
  static_assert(!std::is_arithmetic_v<T>, "an accumulator is rounded to f16, bf16, tf32 or FP8");
  RegisterOperand<T, Columns> a;
  [[maybe_unused]] const int quad_lane = lane_index() % 4;
  ESTOC_UNROLL
  for (int i = 0; i < 4 * Columns / a.step; ++i) {
    // Register i holds row i % 2 of the lane's two, in the i / 2-th run of 16 bytes along K.
    const auto pair = [&](int eight_columns) { return &acc.values[4 * eight_columns + 2 * (i % 2)]; };
    std::uint32_t& packed = a.registers[i / 4][i % 4];
    if constexpr (sizeof(T) == 2) {
      packed = pack_pair<T>(pair(i / 2)[0], pair(i / 2)[1]);
    } else if constexpr (sizeof(T) == 1) {
      // The lane needs four neighbouring columns, which two lanes hold. Each sends its pairs from both eights.
      const float* low = pair(i / 2 * 2);
      const float* high = pair(i / 2 * 2 + 1);
      const std::uint32_t both = pack_pair<T>(low[0], low[1]) | pack_pair<T>(high[0], high[1]) << 16;
      const std::uint32_t first = __shfl_sync(~0U, both, quad_lane % 2 * 2, 4);
      const std::uint32_t second = __shfl_sync(~0U, both, quad_lane % 2 * 2 + 1, 4);
      packed = __byte_perm(first, second, quad_lane < 2 ? 0x5410 : 0x7632);
    } else {
      // The lane needs one column of a pair, and the lane that holds the pair cannot know which.
      const int holder = i / 2 % 2 * 2 + quad_lane / 2;
      const float even = __shfl_sync(~0U, pair(i / 4)[0], holder, 4);
      const float odd = __shfl_sync(~0U, pair(i / 4)[1], holder, 4);
      packed = T(quad_lane % 2 == 0 ? even : odd).bits;
    }
  }
  return a;
}

/// Loads 64 rows of A by ldmatrix, from index `first` of M on (a multiple of 8), over the whole depth of a `SharedTile`
/// or a view of one. `Major` is as for `MmaOperand`.
template <arch::Major Major = arch::Major::k, class Tile>
ESTOC_DEVICE auto load_register_operand(const Tile& tile, int first = 0) {
  using InShared = MmaOperand<Tile, Major>;
  using Result = RegisterOperand<typename Tile::Element, InShared::depth>;
  static_assert(InShared::extent >= wgmma_rows, "wgmma needs 64 rows of A");
  constexpr bool transposed = InShared::major == arch::Major::mn;
  // Lane l points at line l % 8 of the 8x8 matrix for register l / 8.
  const int line = lane_index() % 8;
  const int matrix = lane_index() / 8;
  const int m = first + warp_index() % warpgroup_warps * 16 + matrix % 2 * 8 + (transposed ? 0 : line);
  Result a;
  ESTOC_UNROLL
  for (int i = 0; i < Result::depth / Result::step; ++i) {
    const int k = i * Result::step + matrix / 2 * (Result::step / 2) + (transposed ? line : 0);
    arch::load_matrices<transposed>(a.registers[i], Major == arch::Major::k ? &tile(m, k) : &tile(k, m));
  }
  return a;
}

template <class T, int Depth>
ESTOC_DEVICE void pin(RegisterOperand<T, Depth>& a) {
  ESTOC_UNROLL
  for (int i = 0; i < 4 * Depth / a.step; ++i) arch::pin(a.registers[i / 4][i % 4]);
}

/// `start_product` with A in registers. `a` must stay alive and unchanged until a wait covers this product.
template <int Columns, class T, int Depth, class B, class Value>
ESTOC_DEVICE void start_product(Accumulator<Columns, Value>& acc, RegisterOperand<T, Depth>& a, const B& b,
                                bool accumulate) {
  if constexpr (detail::check_product<Columns, RegisterOperand<T, Depth>, B>()) {
    // Writes to these registers that sank below the fence would make ptxas serialise the wgmmas.
    pin(a);
    pin(acc);
    arch::wgmma_fence();
    ESTOC_UNROLL
    for (int i = 0; i < Depth / a.step; ++i) {
      arch::wgmma<T, typename B::Element, arch::Major::k, B::major>(acc.values, a.registers[i],
                                                                    b.descriptor(i * a.step), accumulate || i > 0);
    }
    arch::wgmma_commit();
  }
}

}  // namespace estoc
