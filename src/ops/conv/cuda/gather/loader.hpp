// The loader that makes the strided GEMM a convolution, of any geometry and any strides.
#pragma once

#include <estoc/kernel/gemm/strided/loader.hpp>

#include "ops/conv/cuda/gather/params.hpp"

namespace estoc::detail {

/// What one row, or one column, of an operand's matrix adds to its elements' offsets and positions.
struct GatherSite {
  static constexpr int far_outside = -(1 << 30);

  std::int64_t offset;
  int position[3];

  ESTOC_DEVICE static GatherSite of(const GatherIndex& index, int number, const Window (&windows)[3]) {
    const Digits digits = index.numbering.digits_of(number);
    GatherSite site{index.strides.offset(digits), {}};
    ESTOC_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      if (index.kind == GatherIndex::Kind::pixels)
        site.position[axis] = windows[axis].position(digits.values[axis + 1]);
      if (index.kind == GatherIndex::Kind::terms) site.position[axis] = digits.values[axis] * windows[axis].dilation;
    }
    if (number >= index.count) site.position[0] = far_outside;
    return site;
  }
};

/// A K tile, as `PanelCopy` takes one. The other operand's positions are all 0, so the same test serves it.
struct GatherSource {
  const GatherParams& params;
  const std::byte* data;
  const GatherSite* lines;
  const GatherSite* depths;

  [[nodiscard]] ESTOC_DEVICE GatherSource moved_by(int mn, int k) const {
    return {params, data, lines + mn, depths + k};
  }
  [[nodiscard]] ESTOC_DEVICE const std::byte* address(int mn, int k) const {
    return data + (lines[mn].offset + depths[k].offset);
  }
  template <int Width, bool AlongK>
  [[nodiscard]] ESTOC_DEVICE int valid(int mn, int k) const {
    const auto holds = [&](int axis) {
      return static_cast<int>(params.windows[axis].holds(lines[mn].position[axis] + depths[k].position[axis]));
    };
    return (holds(0) & holds(1) & holds(2)) * Width;
  }
  template <class T, class Visit>
  ESTOC_DEVICE void with_stored_type(Visit visit) const {
    if constexpr (sizeof(T) == 2) {
      const auto widen = [](T code) {
        return f16(static_cast<float>(e4m3::from_bits(static_cast<std::uint8_t>(code)))).bits;
      };
      if (params.in_e4m3) return visit(std::uint8_t{}, widen);
    }
    StridedSource::with_stored_type<T>(visit);
  }
};

/// The sites of one operand's K tile. Each has two tables: one in use, and one that is being filled for later.
template <int Extent, int Depth>
struct GatherTables {
  GatherSite lines[2][Extent];
  GatherSite depths[2][Depth];
};

/// Walks through the K tiles of all of a CTA's tiles. Each site takes divisions, so one thread works it out for all, a
/// K tile ahead. The kernel's barrier before each `load_next` publishes it.
template <class Shared>
class GatherLoader {
  static constexpr StridedGemmConfig config = Shared::config;
  static constexpr int tile_m = config.tile_m, tile_n = config.tile_n, tile_k = config.tile_k;
  static constexpr int threads = config.threads();
  using Stage = typename Shared::Stage;

 public:
  ESTOC_DEVICE GatherLoader(const GatherParams& params, Shared& shared) : params_(params), shared_(shared) {
    start_tile();
    fill_depths();
  }

  /// Commits one group of copies, which is empty once all the tiles are loaded.
  ESTOC_DEVICE void load_next(Stage& stage) {
    if (next_k_ < end_k_) {
      PanelCopy<decltype(Stage::a), threads>::load(stage.a, source(params_.x, shared_.x_tables), params_.a_walk);
      PanelCopy<decltype(Stage::b), threads>::load(stage.b, source(params_.other, shared_.other_tables),
                                                   params_.b_walk);
      next_k_ += tile_k;
      if (next_k_ >= end_k_ && (number_ += gridDim.x) < params_.rasterization.size()) start_tile();
      fill_depths();
    }
    arch::copy_async_commit();
  }

 private:
  template <class Tables>
  [[nodiscard]] ESTOC_DEVICE GatherSource source(const GatherOperand& operand, const Tables& tables) const {
    return {params_, operand.data + group_ * operand.group_stride, tables.lines[lines_], tables.depths[depths_]};
  }

  /// One table of each operand.
  template <int XCount, int OtherCount>
  ESTOC_DEVICE void fill(GatherIndex GatherOperand::*index, GatherSite (&of_x)[XCount], int first_of_x,
                         GatherSite (&of_other)[OtherCount], int first_of_other) const {
    ESTOC_NO_UNROLL
    for (auto i = static_cast<int>(threadIdx.x); i < XCount + OtherCount; i += threads) {
      const bool is_x = i < XCount;
      const int own = is_x ? i : i - XCount;
      (is_x ? &of_x[0] : &of_other[0])[own] = GatherSite::of(
          (is_x ? params_.x : params_.other).*index, own + (is_x ? first_of_x : first_of_other), params_.windows);
    }
  }

  ESTOC_DEVICE void start_tile() {
    const TileIndex index = params_.rasterization(number_);
    const KSlices::Part part = params_.slices.part_for(index.batch);
    group_ = part.batch;
    next_k_ = part.first_k;
    end_k_ = part.end_k;
    lines_ ^= 1;
    fill(&GatherOperand::mn, shared_.x_tables.lines[lines_], index.row * tile_m, shared_.other_tables.lines[lines_],
         index.column * tile_n);
  }

  ESTOC_DEVICE void fill_depths() {
    depths_ ^= 1;
    fill(&GatherOperand::k, shared_.x_tables.depths[depths_], next_k_, shared_.other_tables.depths[depths_], next_k_);
  }

  const GatherParams& params_;
  Shared& shared_;
  std::uint32_t number_ = blockIdx.x;
  int group_ = 0;
  int next_k_ = 0;
  int end_k_ = 0;
  int lines_ = 0;  // Which table of each kind the next K tile reads.
  int depths_ = 0;
};

}  // namespace estoc::detail
