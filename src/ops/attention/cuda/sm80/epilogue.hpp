// The end of a tile in a mma.sync forward kernel. Warps, and the CTAs of a cluster, that shared its keys put their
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

  /// Every thread of the cluster calls this after `put`. The memory is free again when it returns.
  ESTOC_DEVICE void merge_and_store(const ForwardParams& params, const TokenTile& tile) {
    __syncthreads();
    const int split = params.sharing.cluster();
    const int items = tile.tokens * static_cast<int>(params.tiling.heads.divisor()) * row_items;
    const auto store = [&](const MergedColumns& merged, int item) {
      const auto [token, head] = params.tiling.heads.divmod(item / row_items);
      const Destination to(params, tile);
      merged.store(to.arrays, to.place.down(static_cast<int>(token)), to.first_head + static_cast<int>(head),
                   item % row_items * 4);
    };
    ESTOC_NO_UNROLL
    for (auto item = static_cast<int>(threadIdx.x); item < items; item += static_cast<int>(blockDim.x)) {
      const int row = item / row_items;
      MergedColumns parts[Parts];
      ESTOC_UNROLL
      for (int i = 0; i < Parts; ++i) parts[i] = MergedColumns::of(means_[i][row][item % row_items], lse_[i][row]);
      MergedColumns merged;
      merged.add(parts);
      if (split == 1) {
        store(merged, item);
      } else {
        means_[0][row][item % row_items] = merged.mean();
        if (item % row_items == 0) cta_lse_[row].x = merged.lse();
      }
    }
    if (split == 1) return __syncthreads();
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900
    arch::cluster_arrive();
    arch::cluster_wait();
    // Each CTA takes a warp's worth of items in turn.
    const int first = (static_cast<int>(threadIdx.x / warp_threads) * split + arch::cluster_rank()) * warp_threads;
    ESTOC_NO_UNROLL
    for (int item = first + lane_index(); item < items; item += split * static_cast<int>(blockDim.x)) {
      store(from_cluster(item / row_items, item % row_items, split), item);
    }
    arch::cluster_arrive();  // No CTA overwrites its results, or exits, while another reads them.
    arch::cluster_wait();
#endif
  }

 private:
  static constexpr int row_items = Columns / 4;

  [[nodiscard]] ESTOC_DEVICE MergedColumns from_cluster(int row, int four, int split) const {
    MergedColumns merged;
    merged.gather(0, split, 1, [&](int rank) {
      return MergedColumns::of(arch::load_from_peer(means_[0][row][four], rank),
                               arch::load_from_peer(cta_lse_[row], rank).x);
    });
    return merged;
  }

  float4 means_[Parts][Rows][row_items + 2];  // The padding spreads a warp's eight rows over the banks.
  float4 cta_lse_[Rows];
  float lse_[Parts][Rows];
};

}  // namespace estoc::detail
