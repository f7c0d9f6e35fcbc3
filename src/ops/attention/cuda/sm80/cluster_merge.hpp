#pragma once

#include "ops/attention/cuda/merged_columns.hpp"

namespace estoc::detail {

/// Lives in shared memory, and merges the results of a cluster's CTAs, which shared the keys of one tile. The tile's
/// items are dealt to them in runs, and each sends its own results straight to the CTA that merges them.
template <int Items>
class ClusterMerge {
 public:
  /// Every thread of the cluster calls this first.
  ESTOC_DEVICE void initialize() {
    if constexpr (has_clusters) {
      if (threadIdx.x == 0) {
        arch::barrier_init(landed_, 1);
        arch::fence_barrier_init();
      }
      __syncwarp();
      arch::cluster_arrive_relaxed();
    }
  }

  /// Every thread calls this before any `send`.
  ESTOC_DEVICE void wait_for_peers() {
    if constexpr (has_clusters) arch::cluster_wait();
  }

  ESTOC_DEVICE void send(const FastDivisor<std::uint32_t>& ctas, int item, const MergedColumns& own) {
    if constexpr (has_clusters) {
      const auto [nth, owner] = ctas.divmod(item / run_items);
      Run& run = runs_[nth * ctas.divisor() + arch::cluster_rank()];
      arch::store_to_peer(run.sums[item % run_items], static_cast<int>(owner), own.sum, landed_);
      if (item % run_items == 0)
        arch::store_to_peer(run.terms, static_cast<int>(owner), {own.top, own.weight}, landed_);
    }
  }

  /// Calls `store(merged, item)` for this CTA's share of the tile's `items`. Every thread calls it.
  template <class Store>
  ESTOC_DEVICE void receive(const FastDivisor<std::uint32_t>& ctas, int items, Store store) {
    if constexpr (has_clusters) {
      const auto count = static_cast<int>(ctas.divisor());
      const int rank = arch::cluster_rank(), warp = warp_index();
      const auto own_runs = static_cast<int>(ctas.divide(items / run_items + count - 1 - rank));
      if (warp >= own_runs) return;
      if (threadIdx.x == 0) arch::barrier_arrive_expecting(landed_, own_runs * count * static_cast<int>(sizeof(Run)));
      arch::barrier_wait(landed_, 0);
      constexpr int ways = warp_threads / run_items;
      const int way = lane_index() % ways, in_run = lane_index() / ways;
      ESTOC_NO_UNROLL
      for (int nth = warp; nth < own_runs; nth += static_cast<int>(blockDim.x / warp_threads)) {
        MergedColumns merged;
        merged.gather<largest_cluster / ways>(way, count, ways, [&](int sender) {
          const Run& run = runs_[nth * count + sender];
          return MergedColumns{run.terms.x, run.terms.y, run.sums[in_run]};
        });
        merged.add_neighbours(ways);
        if (way == 0) store(merged, (nth * count + rank) * run_items + in_run);
      }
    }
  }

 private:
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900
  static constexpr bool has_clusters = false;
#else
  static constexpr bool has_clusters = true;
#endif
  static constexpr int run_items = 8;  // All of one row.

  struct Run {
    float4 sums[run_items];
    float4 terms;
  };

  Run runs_[Items / run_items + largest_cluster - 1];
  arch::Barrier landed_;
};

}  // namespace estoc::detail
