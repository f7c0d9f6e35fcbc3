// Sliced-K. One warp widens too slowly to keep up with the memory, so for few tokens two warpgroups have the same rows,
// and each takes a slice of every K tile.
#pragma once

#include <estoc/kernel/common/split_k.hpp>
#include <estoc/kernel/gemm/hopper/mainloop.hpp>

namespace estoc::detail {

/// A consumer warp's place.
template <class Shared>
struct KSlice {
  static constexpr int count = Shared::config.k_warpgroups;
  static constexpr int depth = Shared::Tiling::tile_k / count;
  static constexpr int code_bytes = Shared::config.a_depth_bytes() / count;
  static constexpr int warps = Shared::config.consumer_warps();
  static_assert(count <= 2);

  ESTOC_DEVICE explicit KSlice(int warp_in_cta)
      : index(count > 1 && warp_in_cta >= warps ? 1 : 0), warp(warp_in_cta - index * warps) {}

  /// Adds the second slice's sums to the first's.
  ESTOC_DEVICE void add_up(Shared& shared, typename Shared::Accs& acc) const {
    if constexpr (count == 2) {
      auto& partial = shared.second_slices[warp];
      const auto meet = [&] { arch::named_barrier_sync(1 + warp, 2 * warp_threads); };
      if (index == 1) partial.for_each_quad(acc, [](float4& slot, float* four) { slot = quad_of(four); });
      meet();
      if (index == 0) partial.for_each_quad(acc, [](float4& slot, float* four) { add_quad(four, slot); });
      meet();  // Before the next tile's are written.
    }
  }

  int index;
  int warp;  // Among those of its slice.
};

}  // namespace estoc::detail
