// One warp's accumulators in the strided GEMM, for each kind of unit. `add` multiplies one step of a stage, and `spill`
// writes the part of the result that starts at a constant row and column to the warp's `Patch`.
#pragma once

#include <estoc/kernel/gemm/strided/config.hpp>
#include <estoc/tile/warp_mma.hpp>

namespace estoc::detail {

/// True FP32, which no tensor core has. A lane's rows and columns come in fours, so one load fetches each four.
template <class Shared>
class OuterProducts {
  static constexpr StridedGemmConfig config = Shared::config;
  static constexpr int rows = config.warp_m / 8, columns = config.warp_n / 4;  // Of one lane.
  static constexpr int step_depth = config.step_depth();
  using Patch = typename Shared::Patch;

  struct alignas(16) Four {
    float values[4];
  };

 public:
  ESTOC_DEVICE void add(const StridedGemmParams& /*params*/, const typename Shared::Stage& stage, int first_k) {
    ESTOC_UNROLL
    for (int k = 0; k < step_depth; ++k) {
      Four a[rows / 4];
      Four b[columns / 4];
      ESTOC_UNROLL
      for (int i = 0; i < rows; i += 4) a[i / 4] = four_of(stage.a, Shared::warp_row() + row_of(i), first_k + k);
      ESTOC_UNROLL
      for (int j = 0; j < columns; j += 4) b[j / 4] = four_of(stage.b, Shared::warp_column() + column_of(j), first_k + k);
      ESTOC_UNROLL
      for (int product = 0; product < rows * columns; ++product) {
        // The rows are walked to and fro, so that each multiply-add reuses an operand of the one before.
        const int j = product / rows;
        const int i = j % 2 == 0 ? product % rows : rows - 1 - product % rows;
        sums_[i][j] = fmaf(a[i / 4].values[i % 4], b[j / 4].values[j % 4], sums_[i][j]);
      }
    }
  }

  template <int Row, int Column>
  ESTOC_DEVICE void spill(Patch& patch) const {
    if (row_of(0) / Patch::rows != Row / Patch::rows % 2) return;  // Half of the lanes hold these rows.
    ESTOC_UNROLL
    for (int i = 0; i < 4; ++i) {
      ESTOC_UNROLL
      for (int j = 0; j < Patch::columns / 4; ++j) {
        patch.values[row_of(i) % Patch::rows][column_of(j)] = sums_[Row / 32 * 4 + i][Column / 4 + j];
      }
    }
  }

 private:
  ESTOC_DEVICE static int row_of(int i) { return i / 4 * 32 + lane_index() / 4 * 4 + i % 4; }
  ESTOC_DEVICE static int column_of(int j) { return j / 4 * 16 + lane_index() % 4 * 4 + j % 4; }

  template <class Panel>
  ESTOC_DEVICE static Four four_of(const Panel& panel, int mn, int k) {
    return reinterpret_cast<const Four&>(panel.elements[Panel::offset(mn, k)]);
  }

  float sums_[rows][columns] = {};
};

/// By mma.sync, in f64, tf32, f16 or bf16.
template <class Shared>
class MmaProducts {
  static constexpr StridedGemmConfig config = Shared::config;
  using T = typename Shared::Element;
  using Patch = typename Shared::Patch;
  using Acc = Accumulator<config.warp_n, typename Shared::Value>;
  static constexpr int count = config.warp_m / Acc::rows;

 public:
  ESTOC_DEVICE void add(const StridedGemmParams& params, const typename Shared::Stage& stage, int k) {
    if constexpr (sizeof(T) == 2) {
      std::uint32_t a[count][4];
      std::uint32_t b[Acc::columns / 16][4];
      load_quarters<false>(a, stage.a, params.a_walk, Shared::warp_row(), k);
      load_quarters<true>(b, stage.b, params.b_walk, Shared::warp_column(), k);
      const auto multiply_as = [&]<class Half>(Half) {
        for_each_mma([&](auto& sums, int i, int j) {
          arch::mma<Half, Half>(sums, a[i], {b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]});
        });
      };
      params.in_f16 ? multiply_as(f16{}) : multiply_as(bf16{});
    } else {
      // The order of K is free if both operands agree. With two neighbours to a lane, no two lanes share a bank.
      const int own_k = k + lane_index() % 4 * 2;
      const auto element = [&]<class Panel>(const Panel& panel, int mn, int next) {
        return panel.elements[Panel::offset(mn + lane_index() / 4, own_k + next)];
      };
      T a[count][4];
      T b[Acc::columns / 8][2];
      ESTOC_UNROLL
      for (int i = 0; i < 4 * count; ++i) {
        a[i / 4][i % 4] = element(stage.a, Shared::warp_row() + i / 4 * Acc::rows + i % 2 * 8, i % 4 / 2);
      }
      ESTOC_UNROLL
      for (int j = 0; j < Acc::columns / 4; ++j) b[j / 2][j % 2] = element(stage.b, Shared::warp_column() + j / 2 * 8, j % 2);
      for_each_mma([&](auto& sums, int i, int j) {
        if constexpr (sizeof(T) == 8) {
          arch::mma_f64(sums, a[i], b[j]);
        } else {
          arch::mma<tf32, tf32>(sums, a[i], b[j]);
        }
      });
    }
  }

  template <int Row, int Column>
  ESTOC_DEVICE void spill(Patch& patch) const {
    const auto part = acc_[Row / Acc::rows].template chunk<Patch::columns>(Column / Patch::columns);
    ESTOC_UNROLL
    for (int i = 0; i < Patch::columns / 2; ++i) {
      patch.values[Acc::row(lane_index(), i)][Acc::column(lane_index(), i)] = part.values[i];
    }
  }

 private:
  /// Calls `visit(four accumulators, which 16 rows, which 8 columns)`.
  template <class Visit>
  ESTOC_DEVICE void for_each_mma(Visit visit) {
    ESTOC_UNROLL
    for (int index = 0; index < count * Acc::columns / 8; ++index) {
      auto part = acc_[index % count].template chunk<8>(index / count);
      visit(part.values, index % count, index / count);
      acc_[index % count].set_chunk(index / count, part);
    }
  }

  /// ldmatrix loads 16 by 16 as four quarters. mma.sync takes A's along M first, and B's along K first.
  template <bool AlongKFirst, int Count, class Panel>
  ESTOC_DEVICE static void load_quarters(std::uint32_t (&pairs)[Count][4], const Panel& panel, Walk walk, int mn, int k) {
    const int line = lane_index() % 8;
    const int quarter = lane_index() / 8;
    mn += (AlongKFirst ? quarter / 2 : quarter % 2) * 8;
    k += (AlongKFirst ? quarter % 2 : quarter / 2) * 8;
    if (walk.along_k) {
      ESTOC_UNROLL
      for (int i = 0; i < Count; ++i) {
        arch::load_matrices<false>(pairs[i], panel.elements + Panel::template offset<true>(mn + 16 * i + line, k));
      }
    } else {
      ESTOC_UNROLL
      for (int i = 0; i < Count; ++i) {
        arch::load_matrices<true>(pairs[i], panel.elements + Panel::offset(mn + 16 * i, k + line));
      }
    }
  }

  Acc acc_[count] = {};
};

}  // namespace estoc::detail
