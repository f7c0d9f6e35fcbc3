// One warp's product over a step of a stage, for each kind of unit. All leave their sums as mma.sync does, so they
// share an epilogue. Tiles are held as 16-bit words, whatever their type.
#pragma once

#include <cstdint>
#include <type_traits>

#include <estoc/detail/element.hpp>
#include <estoc/detail/sum_value.hpp>
#include <estoc/kernel/sm80_gemm_config.hpp>
#include <estoc/tile/accumulator.hpp>
#include <estoc/tile/swizzled_cursor.hpp>
#include <estoc/tile/warp.hpp>

namespace estoc::detail {

/// Calls `multiply(four sums)` for the 8 columns numbered `index`.
template <class Sum, class Multiply>
ESTOC_DEVICE void on_eight_columns(Sum& sum, int index, Multiply multiply) {
  auto part = sum.template chunk<8>(index);
  multiply(part.values);
  sum.set_chunk(index, part);
}

/// Two of a register's four FP8 numbers as f16, by integer instructions. e4m3 comes out 2^8 times too small.
template <DType Type>
ESTOC_DEVICE std::uint32_t widen_pair(std::uint32_t four, int pair) {
  const std::uint32_t high_bytes = __byte_perm(four, 0, pair == 0 ? 0x1404 : 0x3424);
  if constexpr (Type == DType::e5m2) return high_bytes;
  const std::uint32_t magnitudes = high_bytes >> 1 & 0x3f803f80;
  // Only the largest code, which is NaN, carries into the exponent's top bit.
  return (high_bytes & 0x80008000) | magnitudes | ((magnitudes + 0x00800080) & 0x40004000);
}

/// mma.sync takes every type but f64 in the same registers, 32 bytes of K at a time.
template <class Spec>
class TensorCoreProduct {
  static constexpr Sm80GemmConfig config = Spec::config;
  static constexpr bool b_across = config.b_major == arch::Major::mn;
  static constexpr int a_squares = config.warp_m() / 16;
  static constexpr int b_squares = config.warp_n() / 16;
  static_assert(!b_across || config.warp_n() <= 64, "a warp's columns must lie in one slab");

 public:
  static constexpr int step_bytes = 32;
  static constexpr float shortfall =
      config.widens ? (config.a == DType::e4m3 ? 256 : 1) * (config.b == DType::e4m3 ? 256 : 1) : 1;

  struct Fragments {
    std::uint32_t a[a_squares][4];
    std::uint32_t b[b_squares][4];
  };

  /// Each lane points at one row of one 8x8 quarter of a square. A's quarters run along M first, and B's along K.
  template <class Stage>
  ESTOC_DEVICE TensorCoreProduct(const Stage& first, int row, int column) {
    const int lane = lane_index();
    a_ = {&first, first.a, row + lane % 16, lane / 16 * 16};
    b_ = b_across ? SwizzledCursor(&first, first.b, lane % 16, 2 * column + lane / 16 * 16)
                  : SwizzledCursor(&first, first.b, column + lane % 8 + lane / 16 * 8, lane / 8 % 2 * 16);
  }

  ESTOC_DEVICE void read(Fragments& fragments, std::byte* stage, int byte) const {
    ESTOC_UNROLL
    for (int i = 0; i < a_squares; ++i) arch::load_matrices(fragments.a[i], a_.at<void>(stage, 16 * i, byte));
    ESTOC_UNROLL
    for (int j = 0; j < b_squares; ++j) {
      arch::load_matrices<b_across>(fragments.b[j],
                                    b_across ? b_.at<void>(stage, byte / 2, 32 * j) : b_.at<void>(stage, 16 * j, byte));
    }
  }

  template <class Sum>
  ESTOC_DEVICE static void add(Sum (&sums)[a_squares], const Fragments& fragments) {
    ESTOC_UNROLL
    for (int i = 0; i < a_squares; ++i) {
      ESTOC_UNROLL
      for (int j = 0; j < 2 * b_squares; ++j) {
        const std::uint32_t* const b = fragments.b[j / 2] + j % 2 * 2;
        on_eight_columns(sums[i], j, [&](auto& four) { multiply(four, fragments.a[i], {b[0], b[1]}); });
      }
    }
  }

  template <class Sum>
  ESTOC_DEVICE void add(Sum (&sums)[a_squares], std::byte* stage, int byte) const {
    Fragments fragments;
    read(fragments, stage, byte);
    add(sums, fragments);
  }

 private:
  template <class Value>
  ESTOC_DEVICE static void multiply(Value (&sum)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]) {
    if constexpr (config.widens) {
      // This takes K in another order, but in the same one for both operands.
      ESTOC_UNROLL
      for (int pair = 0; pair < 2; ++pair) {
        const auto left = [pair](std::uint32_t four) { return widen_pair<config.a>(four, pair); };
        const auto right = [pair](std::uint32_t four) { return widen_pair<config.b>(four, pair); };
        arch::mma<f16, f16>(sum, {left(a[0]), left(a[1]), left(a[2]), left(a[3])}, {right(b[0]), right(b[1])});
      }
    } else {
      arch::mma<FactorType<config.a>, FactorType<config.b>>(sum, a, b);
    }
  }

  SwizzledCursor a_;
  SwizzledCursor b_;
};

class DoubleProduct {
 public:
  static constexpr int step_bytes = 64;

  /// Each lane has 32 bytes of every row to itself, and odd lanes take their pairs backwards, so no two share a bank.
  template <class Stage>
  ESTOC_DEVICE DoubleProduct(const Stage& first, int row, int column) {
    const int lane = lane_index();
    a_ = {&first, first.a, row + lane / 4, lane % 4 * 32 + lane % 2 * 8};
    b_ = {&first, first.b, column + lane / 4, lane % 4 * 32 + lane % 2 * 8};
  }

  template <class Sum, int Count>
  ESTOC_DEVICE void add(Sum (&sums)[Count], std::byte* stage, int byte) const {
    const auto read = [&](const SwizzledCursor& cursor, int rows, int k) {
      return *cursor.at<double>(stage, rows, byte / 4 + 8 * k);
    };
    double b[Sum::columns / 8][2];
    ESTOC_UNROLL
    for (int j = 0; j < Sum::columns / 4; ++j) b[j / 2][j % 2] = read(b_, j / 2 * 8, j % 2);
    ESTOC_UNROLL
    for (int i = 0; i < Count; ++i) {
      const double a[] = {read(a_, 16 * i, 0), read(a_, 16 * i + 8, 0), read(a_, 16 * i, 1), read(a_, 16 * i + 8, 1)};
      ESTOC_UNROLL
      for (int j = 0; j < Sum::columns / 8; ++j)
        on_eight_columns(sums[i], j, [&](auto& four) { arch::mma_f64(four, a, b[j]); });
    }
  }

 private:
  SwizzledCursor a_;
  SwizzledCursor b_;
};

struct alignas(16) FourFloats {
  float values[4];
};

/// The sum in a lane's own row `i` and column `j`.
template <class Sum, int Count>
ESTOC_DEVICE float& own_sum(Sum (&sums)[Count], int i, int j) {
  return sums[i / 2].values[j / 2 * 4 + i % 2 * 2 + j % 2];
}

/// True FP32, which no tensor core has, from K-major tiles. A vector along K spreads over both register banks, so half
/// of the products wait for one.
class FloatProduct {
 public:
  static constexpr int step_bytes = 32;

  template <class Stage>
  ESTOC_DEVICE FloatProduct(const Stage& first, int row, int column)
      : a_(&first, first.a, row + lane_index() / 4, 0), b_(&first, first.b, column + lane_index() % 4 * 2, 0) {}

  template <class Sum, int Count>
  ESTOC_DEVICE void add(Sum (&sums)[Count], std::byte* stage, int byte) const {
    ESTOC_UNROLL
    for (int half = 0; half < step_bytes; half += sizeof(FourFloats)) {
      FourFloats a[2 * Count];
      ESTOC_UNROLL
      for (int i = 0; i < 2 * Count; ++i) a[i] = *a_.at<FourFloats>(stage, 8 * i, byte + half);
      ESTOC_UNROLL
      for (int j = 0; j < Sum::count / 2; ++j) {
        const FourFloats b = *b_.at<FourFloats>(stage, j / 2 * 8 + j % 2, byte + half);
        ESTOC_UNROLL
        for (int k = 0; k < 4; ++k) {
          ESTOC_UNROLL
          for (int i = 0; i < 2 * Count; ++i)
            own_sum(sums, i, j) = fmaf(a[i].values[k], b.values[k], own_sum(sums, i, j));
        }
      }
    }
  }

 private:
  SwizzledCursor a_;
  SwizzledCursor b_;
};

/// The same from MN-major tiles, a third faster. Until `arrange`, a lane's rows and columns come in fours.
class FloatOuterProduct {
 public:
  static constexpr int step_bytes = 32;

  template <class Stage>
  ESTOC_DEVICE FloatOuterProduct(const Stage& first, int row, int column)
      : a_(&first, first.a, 0, 4 * (row + row_of(0))), b_(&first, first.b, 0, 4 * (column + column_of(0))) {}

  template <class Sum, int Count>
  ESTOC_DEVICE void add(Sum (&sums)[Count], std::byte* stage, int byte) const {
    constexpr int slab_rows = Sm80GemmConfig::depth_bytes / 4;
    stage += byte / 4 * SwizzledCursor::row_bytes;
    ESTOC_UNROLL
    for (int k = 0; k < step_bytes / 4; ++k) {
      FourFloats a[Count / 2];
      FourFloats b[Sum::columns / 16];
      ESTOC_UNROLL
      for (int i = 0; i < Count / 2; ++i) a[i] = *a_.at<FourFloats>(stage, k + i * slab_rows);
      ESTOC_UNROLL
      for (int j = 0; j < Sum::columns / 16; ++j) b[j] = *b_.at<FourFloats>(stage, k + j / 2 * slab_rows, j % 2 * 64);
      ESTOC_UNROLL
      for (int product = 0; product < Count * Sum::count; ++product) {
        // To and fro, so that each product shares an operand with the one before.
        const int j = product / (2 * Count);
        const int i = j % 2 == 0 ? product % (2 * Count) : 2 * Count - 1 - product % (2 * Count);
        own_sum(sums, i, j) = fmaf(a[i / 4].values[i % 4], b[j / 4].values[j % 4], own_sum(sums, i, j));
      }
    }
  }

  /// Moves the sums to the lanes in which mma.sync would have left them, through the drained stages.
  template <class Sum, int Count>
  ESTOC_DEVICE static void arrange(Sum (&sums)[Count], std::byte* stages) {
    constexpr int pitch = Sum::columns + 4;
    float* const patch = reinterpret_cast<float*>(stages) + threadIdx.x / warp_threads * Count * Sum::rows * pitch;
    ESTOC_UNROLL
    for (int i = 0; i < Count * Sum::count; ++i) {
      patch[row_of(i % (2 * Count)) * pitch + column_of(i / (2 * Count))] =
          own_sum(sums, i % (2 * Count), i / (2 * Count));
    }
    __syncwarp();
    ESTOC_UNROLL
    for (int i = 0; i < Count * Sum::count; ++i) {
      const int row = i / Sum::count * Sum::rows + Sum::row(lane_index(), i % Sum::count);
      sums[i / Sum::count].values[i % Sum::count] = patch[row * pitch + Sum::column(lane_index(), i % Sum::count)];
    }
    __syncthreads();
  }

 private:
  ESTOC_DEVICE static int row_of(int i) { return i / 4 * 32 + lane_index() / 4 * 4 + i % 4; }
  ESTOC_DEVICE static int column_of(int j) { return j / 4 * 16 + lane_index() % 4 * 4 + j % 4; }

  SwizzledCursor a_;
  SwizzledCursor b_;
};

template <class Spec>
using Sm80Product =
    std::conditional_t<Spec::config.uses_fp32_units(),
                       std::conditional_t<Spec::config.a_major == arch::Major::k, FloatProduct, FloatOuterProduct>,
                       std::conditional_t<Spec::config.a == DType::f64, DoubleProduct, TensorCoreProduct<Spec>>>;

}  // namespace estoc::detail
