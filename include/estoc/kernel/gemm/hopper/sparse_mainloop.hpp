// The mainloop of 2:4-sparse weights, which are wgmma's A. Each instruction is twice as deep as a dense one.
#pragma once

#include <estoc/arch/wgmma_registers.hpp>
#include <estoc/arch/wgmma_sparse.hpp>
#include <estoc/kernel/gemm/hopper/mainloop.hpp>
#include <estoc/kernel/gemm/sparse_format.hpp>

namespace estoc::detail {

/// The next K tile's metadata is loaded while this one is multiplied. Without fast math, FP8 promotes each K tile's
/// product.
template <class Shared>
class SparseMainloop : public PlainMainloop<Shared> {
  using Base = PlainMainloop<Shared>;
  using Acc = typename Shared::Acc;
  using Base::stages_;
  static constexpr int element_bytes = size_of(Shared::config.a);
  static constexpr int step_depth = 64 / element_bytes;
  static constexpr int steps = Shared::Tiling::tile_k / step_depth;
  static constexpr bool promotes = Shared::config.promotes();
  static constexpr int line = Shared::Tiling::tile_m;

  struct Metadata {
    std::uint32_t words[steps];
  };

 public:
  using Base::Base;

  ESTOC_DEVICE void run(typename Shared::Accs& acc) const {
    if constexpr (Shared::config.also_f16) {
      if (this->in_f16_) return multiply<typename Shared::template StageOf<DType::f16, DType::f16>>(acc[0]);
    }
    multiply<typename Shared::Stage>(acc[0]);
  }

 private:
  template <class Stage>
  ESTOC_DEVICE void multiply(Acc& acc) const {
    using T = typename decltype(Stage::b)::Element;
    const auto& first = reinterpret_cast<const Stage&>(stages_.shared.tiles[0]);
    const MmaOperand<decltype(Stage::a)> a(first.a, stages_.warpgroup() * wgmma_rows);
    const MmaOperand<decltype(Stage::b)> b(first.b);
    const int place = place_in_line();
    int next = stages_.wait();
    Metadata ahead = load_metadata(next, place);
    Acc block_acc;
    Acc& sums = promotes ? block_acc : acc;
    if constexpr (promotes) acc.clear();
    int k_tile = 0;
    ESTOC_NO_UNROLL
    do {
      const int stage = next;
      Metadata metadata;
      ESTOC_UNROLL
      for (int step = 0; step < steps; ++step) {
        metadata.words[step] = ahead.words[step] ^ metadata_flips * 0x10001;
        arch::pin(metadata.words[step]);  // So that it is made before the fence.
      }
      arch::wgmma_fence();
      ESTOC_UNROLL
      for (int step = 0; step < steps; ++step) {
        arch::wgmma_sparse<T, T>(sums.values, a.moved_by(sizeof(Stage), stage).descriptor(step * step_depth / 2),
                                 b.moved_by(sizeof(Stage), stage).descriptor(step * step_depth), metadata.words[step],
                                 (k_tile > 0 && !promotes) || step > 0);
      }
      arch::wgmma_commit();
      if (++k_tile < this->k_tiles_) {
        next = stages_.wait();
        ahead = load_metadata(next, place);
      }
      finish_product(sums);
      stages_.release(stage);
      if constexpr (promotes) {
        ESTOC_UNROLL
        for (int i = 0; i < Acc::count; ++i) acc.values[i] += block_acc.values[i];
      }
    } while (k_tile < this->k_tiles_);
  }

  /// A lane takes two words a step: those of its two rows or, for 8-bit types, two that follow one another in one row.
  [[nodiscard]] ESTOC_DEVICE int place_in_line() const {
    const int lane = lane_index();
    const int row = stages_.warp * Acc::rows + Acc::row(lane, 0);
    int place = element_bytes == 2 ? lane % 2 * line + row : lane % 4 / 2 * 2 * line + row + lane % 2 * 8;
    arch::pin(place);
    return place;
  }

  [[nodiscard]] ESTOC_DEVICE Metadata load_metadata(int stage, int place) const {
    Metadata metadata;
    ESTOC_UNROLL
    for (int step = 0; step < steps; ++step) {
      const std::uint16_t* const word =
          stages_.shared.a_scales[stage].scales + step * step_depth / metadata_depth * line + place;
      metadata.words[step] = __byte_perm(word[0], word[element_bytes == 2 ? 8 : line], 0x5410);
    }
    return metadata;
  }
};

}  // namespace estoc::detail
