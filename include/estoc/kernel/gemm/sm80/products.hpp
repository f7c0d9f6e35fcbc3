// One warp's product over a step of a stage, for each kind of unit. All leave their accumulators as mma.sync does, so
// they share an epilogue.
#pragma once

#include <cstdint>
#include <type_traits>

#include <estoc/kernel/gemm/outer_product.hpp>
#include <estoc/kernel/gemm/sm80/config.hpp>
#include <estoc/tile/warp_mma.hpp>

namespace estoc::detail {

/// Two of a register's four FP8 numbers as f16, by integer instructions. e4m3 comes out 2^8 times too small.
template <class Narrow>
ESTOC_DEVICE std::uint32_t widen_pair(std::uint32_t four, int pair) {
  const std::uint32_t high_bytes = __byte_perm(four, 0, pair == 0 ? 0x1404 : 0x3424);
  if constexpr (std::is_same_v<Narrow, e5m2>) return high_bytes;
  const std::uint32_t magnitudes = high_bytes >> 1 & 0x3f803f80;
  // Only the largest code, which is NaN, carries into the exponent's top bit.
  return (high_bytes & 0x80008000) | magnitudes | ((magnitudes + 0x00800080) & 0x40004000);
}

/// mma.sync takes every type but f64 in the same registers, 32 bytes of K at a time.
template <class Shared>
class TensorCoreProduct {
  static constexpr Sm80GemmConfig config = Shared::config;
  using A = typename Shared::ATile::Element;
  using B = typename Shared::BTile::Element;
  using Acc = typename Shared::Acc;
  static constexpr int count = Shared::accs;
  static constexpr bool widens = config.widens;
  static_assert(config.b_major == arch::Major::k || config.warp_n() <= 64, "a warp's columns must lie in one slab");

 public:
  static constexpr int step_depth = mma_depth_of<A>;
  /// What the results must be multiplied by, to make up for `widen_pair`.
  static constexpr float shortfall =
      widens ? (config.a == DType::e4m3 ? 256 : 1) * (config.b == DType::e4m3 ? 256 : 1) : 1;

  struct Fragments {
    FragmentA<A> a[count];
    FragmentB<B, Acc::columns> b;
  };

  ESTOC_DEVICE TensorCoreProduct(int row, int column) : loader_(row, column) {}

  ESTOC_DEVICE void read(Fragments& fragments, const typename Shared::Stage& stage, int k) const {
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i) loader_.load(fragments.a[i], stage.a, i * Acc::rows, k);
    loader_.load(fragments.b, stage.b, k);
  }

  ESTOC_DEVICE static void add(Acc (&acc)[count], const Fragments& fragments) {
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i) {
      if constexpr (widens) {
        add_widened(acc[i], fragments.a[i], fragments.b);
      } else {
        add_product(acc[i], fragments.a[i], fragments.b);
      }
    }
  }

  ESTOC_DEVICE void add(Acc (&acc)[count], const typename Shared::Stage& stage, int k) const {
    Fragments fragments;
    read(fragments, stage, k);
    add(acc, fragments);
  }

 private:
  /// Two f16 products take K in another order than one of FP8 does, but in the same order for both operands.
  ESTOC_DEVICE static void add_widened(Acc& acc, const FragmentA<A>& a, const FragmentB<B, Acc::columns>& b) {
    ESTOC_UNROLL
    for (int pair = 0; pair < 2; ++pair) {
      FragmentA<f16> wide_a;
      FragmentB<f16, Acc::columns> wide_b;
      ESTOC_UNROLL
      for (int i = 0; i < 4; ++i) wide_a.pairs[i] = widen_pair<A>(a.pairs[i], pair);
      ESTOC_UNROLL
      for (int i = 0; i < Acc::columns / 4; ++i)
        wide_b.pairs[i / 4][i % 4] = widen_pair<B>(b.pairs[i / 4][i % 4], pair);
      add_product(acc, wide_a, wide_b);
    }
  }

  FragmentLoader<typename Shared::ATile, typename Shared::BTile, arch::Major::k, config.b_major> loader_;
};

template <class Shared>
class DoubleProduct {
  using Acc = typename Shared::Acc;
  using BCursor = TileCursor<typename Shared::BTile>;
  static constexpr bool k_major_b = Shared::config.b_major == arch::Major::k;

 public:
  static constexpr int step_depth = 8;

  /// Each lane has four elements of every row to itself, and odd lanes take each pair backwards, so no two share a
  /// bank.
  ESTOC_DEVICE DoubleProduct(int row, int column)
      : a_(row + lane_index() / 4, first_k()), b_{b_cursor(column, 0), b_cursor(column, 1)} {}

  ESTOC_DEVICE void add(Acc (&acc)[Shared::accs], const typename Shared::Stage& stage, int k) const {
    const int pair = k / 4;  // Where this step's two elements start, among the lane's four.
    double b[Acc::columns / 8][2];
    ESTOC_UNROLL
    for (int j = 0; j < Acc::columns / 4; ++j) {
      b[j / 2][j % 2] = k_major_b ? b_[0].in(stage.b, j / 2 * 8, pair + j % 2) : b_[j % 2].in(stage.b, pair, j / 2 * 8);
    }
    ESTOC_UNROLL
    for (int i = 0; i < Shared::accs; ++i) {
      double a[4];
      ESTOC_UNROLL
      for (int j = 0; j < 4; ++j) a[j] = a_.in(stage.a, 16 * i + j % 2 * 8, pair + j / 2);
      ESTOC_UNROLL
      for (int j = 0; j < Acc::columns / 8; ++j) {
        auto part = acc[i].template chunk<8>(j);
        arch::mma_f64(part.values, a, b[j]);
        acc[i].set_chunk(j, part);
      }
    }
  }

 private:
  ESTOC_DEVICE static int first_k() { return lane_index() % 4 * 4 + lane_index() % 2; }

  /// A cursor cannot go backwards down the rows, so an MN-major B has one for each element of a pair.
  ESTOC_DEVICE static BCursor b_cursor(int column, int element) {
    const int own = column + lane_index() / 4;
    return k_major_b ? BCursor(own, first_k()) : BCursor(first_k() ^ element, own);
  }

  TileCursor<typename Shared::ATile> a_;
  BCursor b_[2];
};

/// The value in a lane's own row `i` and its own column `j`.
template <class Acc, int Count>
ESTOC_DEVICE float& own_value(Acc (&acc)[Count], int i, int j) {
  return acc[i / 2].values[Acc::value_at(i % 2, j)];
}

/// The same index along K. It is a run-time value in the FP32 loops, and the mask shows the compiler which of its bits
/// can be set, so that the swizzle of each distance from it folds to a constant.
template <class Shared, int Step>
ESTOC_DEVICE int in_stage(int k) {
  constexpr int mask = Shared::config.tile_k() - Step;
  return k & mask;
}

/// True FP32, which no tensor core has, from K-major tiles. A vector along K spreads over both register banks, so half
/// of the multiply-adds wait for a bank.
template <class Shared>
class FloatProduct {
  using Acc = typename Shared::Acc;
  static constexpr int rows = 2 * Shared::accs;  // Of one lane.

 public:
  static constexpr int step_depth = 8;

  ESTOC_DEVICE FloatProduct(int row, int column)
      : a_(row + Acc::row(lane_index(), 0), 0), b_(column + Acc::column(lane_index(), 0), 0) {}

  ESTOC_DEVICE void add(Acc (&acc)[Shared::accs], const typename Shared::Stage& stage, int step_k) const {
    const int first_k = in_stage<Shared, step_depth>(step_k);
    ESTOC_UNROLL
    for (int half = 0; half < step_depth; half += 4) {
      FourFloats a[rows];
      ESTOC_UNROLL
      for (int i = 0; i < rows; ++i) a[i] = a_.template in<FourFloats>(stage.a, 8 * i, first_k + half);
      ESTOC_UNROLL
      for (int j = 0; j < Acc::count / 2; ++j) {
        const FourFloats b = b_.template in<FourFloats>(stage.b, Acc::column(0, Acc::value_at(0, j)), first_k + half);
        ESTOC_UNROLL
        for (int k = 0; k < 4; ++k) {
          ESTOC_UNROLL
          for (int i = 0; i < rows; ++i) own_value(acc, i, j) = fmaf(a[i].values[k], b.values[k], own_value(acc, i, j));
        }
      }
    }
  }

 private:
  TileCursor<typename Shared::ATile> a_;
  TileCursor<typename Shared::BTile> b_;
};

/// The same from MN-major tiles, a third faster. Until `arrange`, a lane's rows and columns come in fours.
template <class Shared>
class FloatOuterProduct : OuterProduct {
  using Acc = typename Shared::Acc;
  static constexpr int count = Shared::accs;

 public:
  static constexpr int step_depth = 8;

  ESTOC_DEVICE FloatOuterProduct(int row, int column) : a_(0, row + row_of(0)), b_(0, column + column_of(0)) {}

  ESTOC_DEVICE void add(Acc (&acc)[count], const typename Shared::Stage& stage, int step_k) const {
    const int first_k = in_stage<Shared, step_depth>(step_k);
    ESTOC_UNROLL
    for (int k = 0; k < step_depth; ++k) {
      FourFloats a[count / 2];
      FourFloats b[Acc::columns / 16];
      ESTOC_UNROLL
      for (int i = 0; i < count / 2; ++i) a[i] = a_.template in<FourFloats>(stage.a, first_k + k, 32 * i);
      ESTOC_UNROLL
      for (int j = 0; j < Acc::columns / 16; ++j) b[j] = b_.template in<FourFloats>(stage.b, first_k + k, 16 * j);
      OuterProduct::add(a, b, [&](int i, int j) -> float& { return own_value(acc, i, j); });
    }
  }

  /// Moves the values to the lanes in which mma.sync would have left them, through the drained stages.
  ESTOC_DEVICE static void arrange(Acc (&acc)[count], void* stages) {
    constexpr int pitch = Acc::columns + 4;
    float* const patch = static_cast<float*>(stages) + threadIdx.x / warp_threads * count * Acc::rows * pitch;
    ESTOC_UNROLL
    for (int i = 0; i < count * Acc::count; ++i) {
      patch[row_of(i % (2 * count)) * pitch + column_of(i / (2 * count))] =
          own_value(acc, i % (2 * count), i / (2 * count));
    }
    __syncwarp();
    ESTOC_UNROLL
    for (int i = 0; i < count * Acc::count; ++i) {
      const int row = i / Acc::count * Acc::rows + Acc::row(lane_index(), i % Acc::count);
      acc[i / Acc::count].values[i % Acc::count] = patch[row * pitch + Acc::column(lane_index(), i % Acc::count)];
    }
    __syncthreads();
  }

 private:
  TileCursor<typename Shared::ATile> a_;
  TileCursor<typename Shared::BTile> b_;
};

template <class Shared>
using Sm80Product = std::conditional_t<
    Shared::config.uses_fp32_units(),
    std::conditional_t<Shared::config.a_major == arch::Major::k, FloatProduct<Shared>, FloatOuterProduct<Shared>>,
    std::conditional_t<Shared::config.a == DType::f64, DoubleProduct<Shared>, TensorCoreProduct<Shared>>>;

}  // namespace estoc::detail
