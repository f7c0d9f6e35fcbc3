// The mainloop of 2:4-sparse weights, which are wgmma's A. Each instruction is twice as deep as a dense one.
#pragma once

#include <estoc/arch/wgmma_registers.hpp>
#include <estoc/arch/wgmma_sparse.hpp>
#include <estoc/kernel/gemm/hopper/mainloop.hpp>
#include <estoc/kernel/gemm/sparse_format.hpp>

namespace estoc::detail {

/// One K tile's metadata is loaded while other warpgroups' wgmmas keep the tensor core busy.
template <class Shared>
class SparseMainloop {
  using Accs = typename Shared::Accs;
  using Acc = typename Shared::Acc;
  static constexpr int element_bytes = size_of(Shared::config.a);
  static constexpr int step_depth = 64 / element_bytes;
  static constexpr int steps = Shared::Tiling::tile_k / step_depth;

 public:
  using Reader = StageReader<Shared>;

  template <class Scheduler>
  ESTOC_DEVICE SparseMainloop(Reader& stages, const Scheduler& scheduler, const WorkTile& tile, Accs& /*acc*/)
      : stages_(stages), k_tiles_(tile.share.k_tiles.count()), in_f16_(scheduler.params(tile).in_f16) {}

  ESTOC_DEVICE void run(Accs& acc) const {
    if constexpr (Shared::config.also_f16) {
      if (in_f16_) return multiply<typename Shared::template StageOf<DType::f16, DType::f16>>(acc[0]);
    }
    multiply<typename Shared::Stage>(acc[0]);
  }

  ESTOC_DEVICE void finish(Accs& /*acc*/) const {}

 private:
  template <class Stage>
  ESTOC_DEVICE void multiply(Acc& acc) const {
    using T = typename decltype(Stage::b)::Element;
    const auto& first = reinterpret_cast<const Stage&>(stages_.shared.tiles[0]);
    const MmaOperand<decltype(Stage::a)> a(first.a, stages_.warpgroup() * wgmma_rows);
    const MmaOperand<decltype(Stage::b)> b(first.b);
    int k_tile = 0;
    ESTOC_NO_UNROLL
    do {
      const int stage = stages_.wait();
      std::uint32_t metadata[steps];
      ESTOC_UNROLL
      for (int step = 0; step < steps; ++step) metadata[step] = load_metadata(stage, step);
      arch::wgmma_fence();
      ESTOC_UNROLL
      for (int step = 0; step < steps; ++step) {
        arch::wgmma_sparse<T, T>(acc.values, a.moved_by(sizeof(Stage), stage).descriptor(step * step_depth / 2),
                                 b.moved_by(sizeof(Stage), stage).descriptor(step * step_depth), metadata[step],
                                 k_tile > 0 || step > 0);
      }
      arch::wgmma_commit();
      finish_product(acc);
      stages_.release(stage);
    } while (++k_tile < k_tiles_);
  }

  /// Two words: those of the lane's two rows or, for 8-bit types, two that follow one another in one of them.
  [[nodiscard]] ESTOC_DEVICE std::uint32_t load_metadata(int stage, int step) const {
    constexpr int line = Shared::Tiling::tile_m;
    const int lane = lane_index();
    const int row = stages_.warp * Acc::rows + Acc::row(lane, 0);
    const std::uint16_t* const words =
        stages_.shared.a_scales[stage].scales + step * step_depth / metadata_depth * line;
    const int first = element_bytes == 2 ? lane % 2 * line + row : lane % 4 / 2 * 2 * line + row + lane % 2 * 8;
    const int second = first + (element_bytes == 2 ? 8 : line);
    std::uint32_t metadata = __byte_perm(words[first], words[second], 0x5410) ^ metadata_flips * 0x10001;
    arch::pin(metadata);  // So that it is made before the fence.
    return metadata;
  }

  Reader& stages_;
  int k_tiles_;
  bool in_f16_;
};

}  // namespace estoc::detail
