// Block scales on their way from global memory, through the pipeline's stages, to the accumulators that they multiply.
#pragma once

#include <cstdint>

#include <estoc/arch/arch.hpp>
#include <estoc/kernel/common/scale_source.hpp>
#include <estoc/tile/box.hpp>
#include <estoc/tile/warp.hpp>

namespace estoc::detail {

/// One K tile's scales along one side of a tile: a value for each `Group` of its `Extent` rows or columns.
/// A TMA load must start on 16 bytes, which is four scales. A tile that may start at any row is `Skewed`: its load
/// starts at the multiple of four before it, and brings four more.
template <int Extent, int Group, bool Skewed = false>
struct StagedScales {
  static_assert(Group == 1 || Group % 16 == 0, "scales are staged singly or in groups of a multiple of 16");
  static constexpr int group = Group;
  static constexpr int count = Extent / Group;
  /// A few scales are no cheaper by TMA than by one `cp.async`.
  static constexpr bool suits_tma = Group == 1 && count > warp_threads;
  static constexpr int slots = count + (Skewed && suits_tma ? 4 : 0);
  static constexpr int bytes = slots * sizeof(float);
  static constexpr Box box{1, slots, sizeof(float), 0};

  /// The slot that holds the scale of the tile's first index.
  ESTOC_DEVICE static int skew(int first) { return slots > count ? first & 3 : 0; }

  /// One lane's share of the scales of the tile that starts at index `first`, and skips `gap` indices halfway.
  class Gatherer {
   public:
    ESTOC_DEVICE Gatherer(const ScaleSource& source, int batch, int first, int gap, bool active)
        : k_(source.k), skew_(skew(first)), active_(active) {
      ESTOC_UNROLL
      for (int i = 0; i < per_lane; ++i) {
        scales_[i] = first_scale(source, batch, first + slot(i) * Group + (2 * slot(i) >= count ? gap : 0));
      }
    }

    ESTOC_DEVICE void copy(StagedScales& stage, int k_tile) const {
      for_each(k_tile, [&](int i, const float* scale) {
        arch::copy_async<sizeof(float)>(stage.values + skew_ + slot(i), scale);
      });
    }

    ESTOC_DEVICE void prefetch(int k_tile) const {
      for_each(k_tile, [](int /*i*/, const float* scale) { arch::prefetch_to_l2(scale); });
    }

   private:
    static constexpr int per_lane = ceil_div(count, warp_threads);
    ESTOC_DEVICE static int slot(int i) { return i * warp_threads + lane_index(); }

    template <class Visit>
    ESTOC_DEVICE void for_each(int k_tile, Visit visit) const {
      const std::int64_t offset = k_.offset(k_tile);
      ESTOC_UNROLL
      for (int i = 0; i < per_lane; ++i) {
        if (active_ && slot(i) < count) visit(i, scales_[i] + offset);
      }
    }

    const ScaleSource::Axis& k_;
    const float* scales_[per_lane];
    int skew_;
    bool active_;
  };

  /// The scale at `start + offset`, where `offset` stays inside `start`'s group unless groups are single. Leaving it
  /// out of a group's index shows the compiler that many accumulator values share one scale.
  [[nodiscard]] ESTOC_DEVICE float at(int start, int offset) const {
    return values[static_cast<unsigned>(Group == 1 ? start + offset : start) / Group];
  }

  alignas(suits_tma ? 128 : 16) float values[slots];
};

/// The scales of one thread's accumulator values. The compiler merges equal reads, so this takes one register for each
/// different scale.
template <class Acc>
class ThreadScales {
 public:
  ThreadScales() = default;

  template <class RowScales, class ColumnScales>
  ESTOC_DEVICE ThreadScales(const RowScales& rows, int first_row, const ColumnScales& columns, int first_column) {
    const int lane = lane_index();
    ESTOC_UNROLL
    for (int i = 0; i < Acc::count; ++i) {
      rows_[i] = rows.at(first_row, Acc::row(lane, i));
      columns_[i] = columns.at(first_column + Acc::column(0, i), Acc::column(lane, 0));
    }
    witness_ = rows_[0] * rows_[2];
    ESTOC_UNROLL
    for (int i = 0; i < Acc::count; i += 4) {
      if (ColumnScales::group == 1) {
        witness_ += columns_[i] * columns_[i + 1];
      } else if (i == 0 || (first_column + Acc::column(0, i)) % ColumnScales::group == 0) {
        witness_ += columns_[i];
      }
    }
  }

  /// Always true, since arithmetic never gives a signalling NaN, but the compiler cannot tell. So a stage's release
  /// that depends on this cannot be issued until the loads of the scales have finished reading that stage.
  [[nodiscard]] ESTOC_DEVICE bool loaded() const { return __float_as_uint(witness_) != 0x7f800001U; }

  /// Promotion: `acc += scale * block_acc`, in FP32.
  ESTOC_DEVICE void promote(Acc& acc, const Acc& block_acc) const {
    ESTOC_UNROLL
    for (int i = 0; i < Acc::count; ++i)
      acc.values[i] = fmaf(rows_[i] * columns_[i], block_acc.values[i], acc.values[i]);
  }

 private:
  float rows_[Acc::count];
  float columns_[Acc::count];
  float witness_;  // Computed from each different scale.
};

/// As `ThreadScales`, where a scale for each column is too many for the registers. The first pair is read at once, and
/// the others from the stage as they are used. Reading more of them early measured slower.
template <class Acc>
class LateScales {
 public:
  template <class RowScales, class ColumnScales>
  ESTOC_DEVICE LateScales(const RowScales& rows, int first_row, const ColumnScales& columns, int first_column)
      : columns_(columns.values + first_column + Acc::column(lane_index(), 0)) {
    ESTOC_UNROLL
    for (int i = 0; i < 2; ++i) rows_[i] = rows.at(first_row, Acc::row(lane_index(), 2 * i));
    first_pair_ = pair(0);
  }

  ESTOC_DEVICE void promote(Acc& acc, const Acc& block_acc) const {
    ESTOC_UNROLL
    for (int i = 0; i < Acc::count; ++i) {
      const float2 two = i < 4 ? first_pair_ : pair(i / 4);
      const float column = i % 2 == 0 ? two.x : two.y;
      acc.values[i] = fmaf(rows_[i / 2 % 2] * column, block_acc.values[i], acc.values[i]);
    }
  }

 private:
  [[nodiscard]] ESTOC_DEVICE float2 pair(int index) const {
    return *reinterpret_cast<const float2*>(columns_ + 8 * index);
  }

  const float* columns_;
  float rows_[2];
  float2 first_pair_;
};

}  // namespace estoc::detail
