// One warp's accumulators in the strided GEMM, for each kind of unit. `add` multiplies one step of a stage, and `spill`
// writes the part of the result that starts at a constant row and column to the warp's `Patch`.
#pragma once

#include <estoc/kernel/gemm/outer_product.hpp>
#include <estoc/kernel/gemm/strided/config.hpp>
#include <estoc/tile/warp_mma.hpp>

namespace estoc::detail {

template <class Shared>
class Fp32Products : OuterProduct {
  static constexpr StridedGemmConfig config = Shared::config;
  static constexpr int rows = config.warp_m / 8, columns = config.warp_n / 4;  // Of one lane.
  static constexpr int step_depth = config.step_depth();
  using Patch = typename Shared::Patch;

 public:
  ESTOC_DEVICE void add(const StridedGemmParams& /*params*/, const typename Shared::Stage& stage, int first_k) {
    ESTOC_UNROLL
    for (int k = 0; k < step_depth; ++k) {
      FourFloats a[rows / 4];
      FourFloats b[columns / 4];
      ESTOC_UNROLL
      for (int i = 0; i < rows; i += 4) a[i / 4] = four_of(stage.a, Shared::warp_row() + row_of(i), first_k + k);
      ESTOC_UNROLL
      for (int j = 0; j < columns; j += 4)
        b[j / 4] = four_of(stage.b, Shared::warp_column() + column_of(j), first_k + k);
      OuterProduct::add(a, b, [&](int i, int j) -> float& { return sums_[i][j]; });
    }
  }

  template <int Row, int Column>
  ESTOC_DEVICE void spill(Patch& patch) const {
    if (row_of(0) / Patch::rows != Row % 32 / Patch::rows) return;  // Only half of the lanes hold any 16 rows.
    ESTOC_UNROLL
    for (int i = 0; i < 4; ++i) {
      ESTOC_UNROLL
      for (int j = 0; j < Patch::columns / 4; ++j) {
        patch.values[row_of(i) % Patch::rows][column_of(j)] = sums_[Row / 32 * 4 + i][Column / 4 + j];
      }
    }
  }

 private:
  template <class Panel>
  ESTOC_DEVICE static FourFloats four_of(const Panel& panel, int mn, int k) {
    return reinterpret_cast<const FourFloats&>(panel.elements[Panel::offset(mn, k)]);
  }

  float sums_[rows][columns] = {};
};

/// By mma.sync, in f64, tf32, f16, bf16 or s8. ldmatrix cannot transpose bytes, so those must be walked along K.
template <class Shared>
class MmaProducts {
  static constexpr StridedGemmConfig config = Shared::config;
  using T = typename Shared::Element;
  using Patch = typename Shared::Patch;
  using Acc = Accumulator<config.warp_n, typename Shared::Value>;
  static constexpr int count = config.warp_m / Acc::rows;

 public:
  ESTOC_DEVICE void add(const StridedGemmParams& params, const typename Shared::Stage& stage, int k) {
    if constexpr (sizeof(T) <= 2) {
      std::uint32_t a[count][4];
      std::uint32_t b[Acc::columns / 16][4];
      load_quarters<false>(a, stage.a, params.a_walk, Shared::warp_row(), k);
      load_quarters<true>(b, stage.b, params.b_walk, Shared::warp_column(), k);
      const auto multiply_as = [&]<class Type>(Type) {
        for_each_mma([&](auto& sums, int i, int j) {
          arch::mma<Type, Type>(sums, a[i], {b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]});
        });
      };
      if constexpr (sizeof(T) == 1) {
        multiply_as(T{});
      } else {
        params.in_f16 ? multiply_as(f16{}) : multiply_as(bf16{});
      }
    } else {
      Pair a[2 * count];
      Pair b[Acc::columns / 8];
      load_pairs(a, stage.a, params.a_walk, Shared::warp_row(), k);
      load_pairs(b, stage.b, params.b_walk, Shared::warp_column(), k);
      for_each_mma([&](auto& sums, int i, int j) {
        const T rows[] = {a[2 * i].values[0], a[2 * i + 1].values[0], a[2 * i].values[1], a[2 * i + 1].values[1]};
        if constexpr (sizeof(T) == 8) {
          arch::mma_f64(sums, rows, b[j].values);
        } else {
          arch::mma<tf32, tf32>(sums, rows, b[j].values);
        }
      });
    }
  }

  template <int Row, int Column>
  ESTOC_DEVICE void spill(Patch& patch) const {
    ESTOC_UNROLL
    for (int row = 0; row < Patch::rows; row += Acc::rows) {
      const auto part = acc_[(Row + row) / Acc::rows].template chunk<Patch::columns>(Column / Patch::columns);
      ESTOC_UNROLL
      for (int i = 0; i < Patch::columns / 2; ++i) {
        patch.values[row + Acc::row(lane_index(), i)][Acc::column(lane_index(), i)] = part.values[i];
      }
    }
  }

 private:
  struct alignas(2 * sizeof(T)) Pair {
    T values[2];
  };

  /// A lane's part of each 8 rows or columns. The order of K is free if both operands agree, so it takes neighbours.
  template <int Count, class Panel>
  ESTOC_DEVICE static void load_pairs(Pair (&pairs)[Count], const Panel& panel, Walk walk, int mn, int k) {
    const int line = lane_index() / 4;
    k += lane_index() % 4 * 2;
    if (walk.along_k) {
      const T* const own = panel.elements + Panel::template offset<true>(line, k) + mn * Panel::pitch;
      ESTOC_UNROLL
      for (int i = 0; i < Count; ++i) pairs[i] = reinterpret_cast<const Pair&>(own[8 * i * Panel::pitch]);
    } else {
      const T* const own = panel.elements + Panel::offset(mn + line, k);
      ESTOC_UNROLL
      for (int i = 0; i < Count; ++i) pairs[i] = {own[Panel::offset(8 * i, 0)], own[Panel::offset(8 * i, 1)]};
    }
  }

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
  ESTOC_DEVICE static void load_quarters(std::uint32_t (&pairs)[Count][4], const Panel& panel, Walk walk, int mn,
                                         int k) {
    const int line = lane_index() % 8;
    const int quarter = lane_index() / 8;
    mn += (AlongKFirst ? quarter / 2 : quarter % 2) * 8;
    k += (AlongKFirst ? quarter % 2 : quarter / 2) * Panel::vector;
    if (walk.along_k) {
      ESTOC_UNROLL
      for (int i = 0; i < Count; ++i) {
        arch::load_matrices<false>(pairs[i], panel.elements + (mn + 16 * i + line) * Panel::pitch + k);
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
