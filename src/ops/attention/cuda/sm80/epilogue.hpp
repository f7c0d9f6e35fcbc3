// The end of a tile in a mma.sync forward kernel. Warps that shared its keys put their
// results in shared memory, from where they are merged and written in any type and with any strides.
#pragma once

#include "ops/attention/cuda/merged_columns.hpp"

namespace estoc::detail {

/// Lives in shared memory. `Parts` warps have had different keys for each row.
template <int Parts, int Rows, int Columns>
class PartialResults {
 public:
  /// A warp's normalised output. If `Interleaved`, each 16 of its columns are the 8 even ones and then the 8 odd.
  template <bool Interleaved, int Own>
  ESTOC_DEVICE void put(int part, int first_row, int first_column, const Accumulator<Own>& o, const RowValues<>& lse) {
    const int lane = lane_index();
    ESTOC_UNROLL
    for (int i = 0; i < Own / 2; i += 2) {
      auto* const row = reinterpret_cast<float2*>(means_[part][first_row + o.row(lane, i)]);
      if constexpr (Interleaved) {
        const int even = i / 8 * 8 + i % 4 + i / 4 % 2;
        row[first_column / 2 + i / 8 * 8 + lane % 4 * 2 + i / 4 % 2] = {o.values[even], o.values[even + 4]};
      } else {
        row[(first_column + o.column(lane, i)) / 2] = {o.values[i], o.values[i + 1]};
      }
    }
    if (first_column != 0 || lane % 4 != 0) return;
    ESTOC_UNROLL
    for (int i = 0; i < 2; ++i) lse_[part][first_row + lse.row(lane, i)] = lse[i];
  }

  /// An item is four columns of a row.
  ESTOC_DEVICE static int items_of(const ForwardParams& params, const TokenTile& tile) {
    return tile.tokens * static_cast<int>(params.tiling.heads.divisor()) * row_items;
  }

  /// Calls `visit(merged, item)` for each. Every thread calls this after `put`.
  template <class Visit>
  ESTOC_DEVICE void merge(int items, Visit visit) {
    __syncthreads();
    ESTOC_NO_UNROLL
    for (auto item = static_cast<int>(threadIdx.x); item < items; item += static_cast<int>(blockDim.x)) {
      const unsigned row = static_cast<unsigned>(item) / row_items, four = static_cast<unsigned>(item) % row_items;
      MergedColumns parts[Parts];
      ESTOC_UNROLL
      for (int i = 0; i < Parts; ++i) parts[i] = MergedColumns::of(means_[i][row][four], lse_[i][row]);
      MergedColumns merged;
      merged.add(parts);
      visit(merged, item);
    }
  }

  ESTOC_DEVICE static auto storer(const ForwardParams& params, const TokenTile& tile) {
    return [&](const MergedColumns& merged, unsigned item) {
      const auto [token, head] = params.tiling.heads.divmod(item / row_items);
      const Destination to(params, tile);
      merged.store(to.arrays, to.place.down(static_cast<int>(token)), to.first_head + static_cast<int>(head),
                   static_cast<int>(item % row_items * 4));
    };
  }

 private:
  static constexpr int row_items = Columns / 4;

  float4 means_[Parts][Rows][row_items + 2];  // The padding spreads a warp's eight rows over the banks.
  float lse_[Parts][Rows];
};

}  // namespace estoc::detail
