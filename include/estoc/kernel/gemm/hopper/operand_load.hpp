// Loading one operand of a GEMM by TMA, K tile by K tile. A policy says which boxes make up a stage.
#pragma once

#include <estoc/kernel/gemm/hopper/config.hpp>
#include <estoc/tile/tma_copy.hpp>

namespace estoc::detail {

/// The part of an operand that one work tile reads.
struct OperandRange {
  int batch = 0;
  int first = 0;  // Along M or N.
  int end = 0;
  int half_offset = 0;
  int first_k = 0;
  int end_k = 0;
};

/// What a policy settles for one work tile. Each also has `for_each(k_tile, visit)`, which calls
/// `visit(offset in the tile, origin in the tensor)` for this CTA's boxes.
template <class TileType, int SliceCount>
struct BoxPlan {
  using Tile = TileType;
  static constexpr int slices = SliceCount;  // Of the tile's rows. Each CTA loads one, and multicasts it.
  static constexpr Box box = Tile::box(slices);

  const arch::TensorMap* map;
  OperandRange range;
  int slice;
  int rows = Tile::rows;  // That land in each stage, from all the CTAs.
  bool idle = false;      // This CTA's slice lies past the edge.

  ESTOC_DEVICE BoxPlan(const OperandMaps& maps, const OperandRange& part, int own_slice)
      : map(&maps.whole), range(part), slice(own_slice) {}

  /// A box for each slab of a K-major operand, from its row `first` to the tile's row `row`.
  template <class Visit>
  ESTOC_DEVICE void visit_rows(int k_tile, int row, int first, Visit visit) const {
    ESTOC_UNROLL
    for (int k = 0; k < Tile::columns; k += Tile::slab_columns) {
      visit(k * Tile::rows + row * Tile::slab_columns, arch::BoxOrigin{k_tile * Tile::columns + k, first, range.batch});
    }
  }
};

/// A plain matrix. TMA takes about four times as long to fill a row with zeros as to load one. So the rows of a K-major
/// operand past its last whole box have an `edge` map of just their height. The rest of that tile keeps stale data,
/// whose products are never stored.
template <class Tile, arch::Major Major, int Slices>
struct MatrixBoxes : BoxPlan<Tile, Slices> {
  static constexpr Boxes kind = Boxes::matrix;

  ESTOC_DEVICE MatrixBoxes(const OperandMaps& maps, const OperandRange& part, int own_slice)
      : BoxPlan<Tile, Slices>(maps, part, own_slice) {
    if constexpr (Major == arch::Major::k) {
      this->rows = estoc::min(estoc::max(part.end - part.first, 0), Tile::rows);
      const int own_rows = this->rows - own_slice * (Tile::rows / Slices);
      if (own_rows < Tile::rows / Slices) this->map = &maps.edge;
      this->idle = own_rows <= 0;
    }
  }

  template <class Visit>
  ESTOC_DEVICE void for_each(int k_tile, Visit visit) const {
    const OperandRange& part = this->range;
    const arch::BoxOrigin corner = Major == arch::Major::k
                                       ? arch::BoxOrigin{k_tile * Tile::columns, part.first, part.batch}
                                       : arch::BoxOrigin{part.first, k_tile * Tile::rows, part.batch};
    if (!this->idle) for_each_box<Tile, Slices>(corner, this->slice, visit);
  }
};

/// A group's rows, of a K-major operand. The host cannot know where they end, so the `edge` map's box is
/// `group_edge_rows` high, and is repeated.
template <class Tile>
struct GroupRowBoxes : BoxPlan<Tile, 1> {
  static constexpr Boxes kind = Boxes::group_rows;

  ESTOC_DEVICE GroupRowBoxes(const OperandMaps& maps, const OperandRange& part, int own_slice)
      : BoxPlan<Tile, 1>(maps, part, own_slice) {
    const int needed = round_up(part.end - part.first, group_edge_rows);
    if (needed <= Tile::rows * 3 / 4) {
      this->rows = needed;
      this->map = &maps.edge;
    }
    this->idle = needed == 0;
  }

  template <class Visit>
  ESTOC_DEVICE void for_each(int k_tile, Visit visit) const {
    const int step = this->rows < Tile::rows ? group_edge_rows : Tile::rows;
    ESTOC_NO_UNROLL
    for (int row = 0; row < this->rows; row += step) this->visit_rows(k_tile, row, this->range.first + row, visit);
  }
};

/// A group's part of K, of an MN-major operand. Past the group's end a K tile must hold zeros, which TMA supplies only
/// outside the tensor. So both outer axes of the map run along K: the outermost says where a box starts, and the other
/// is one box long. A negative coordinate along that one cuts the box short.
template <class Tile>
struct GroupDepthBoxes : BoxPlan<Tile, 1> {
  static constexpr Boxes kind = Boxes::group_depth;
  using BoxPlan<Tile, 1>::BoxPlan;

  template <class Visit>
  ESTOC_DEVICE void for_each(int k_tile, Visit visit) const {
    const int first = this->range.first_k + k_tile * Tile::rows;
    const int depth = estoc::min(this->range.end_k - first, Tile::rows);
    for_each_box<Tile, 1>({this->range.first, depth - Tile::rows, first}, 0, visit);
  }
};

/// The two halves of a K-major tile come from rows that lie `half_offset` apart, as a gate and what it multiplies do.
template <class Tile, int Slices>
struct HalvesBoxes : BoxPlan<Tile, Slices> {
  static_assert(Slices <= 2);
  static constexpr Boxes kind = Boxes::halves;
  static constexpr Box box = Tile::box(2);
  using BoxPlan<Tile, Slices>::BoxPlan;

  template <class Visit>
  ESTOC_DEVICE void for_each(int k_tile, Visit visit) const {
    ESTOC_UNROLL
    for (int index = 0; index < 2 / Slices; ++index) {
      const int half = index + this->slice;
      this->visit_rows(k_tile, half * (Tile::rows / 2), this->range.first + half * this->range.half_offset, visit);
    }
  }
};

/// This CTA's share of the loads of one operand, for one work tile.
template <class Policy>
class OperandLoad {
  using Tile = typename Policy::Tile;

 public:
  ESTOC_DEVICE OperandLoad(const OperandMaps& maps, const OperandRange& range, Multicast<Policy::slices> multicast)
      : boxes_(maps, range, multicast.slice), multicast_(multicast) {}

  /// That land in each stage, from all the CTAs.
  [[nodiscard]] ESTOC_DEVICE int bytes() const { return boxes_.rows * Tile::row_bytes; }

  ESTOC_DEVICE void prefetch_map() const {
    if (!boxes_.idle) arch::prefetch_tensor_map(*boxes_.map);
  }

  ESTOC_DEVICE void prefetch(int k_tile) const {
    boxes_.for_each(k_tile, [&](int /*offset*/, arch::BoxOrigin origin) { arch::tma_prefetch(*boxes_.map, origin); });
  }

  ESTOC_DEVICE void load(Tile& tile, int k_tile, arch::Barrier& landed, arch::Eviction eviction) const {
    boxes_.for_each(k_tile, [&](int offset, arch::BoxOrigin origin) {
      load_box(tile.elements + offset, *boxes_.map, origin, landed, multicast_, eviction);
    });
  }

 private:
  Policy boxes_;
  Multicast<Policy::slices> multicast_;
};

/// In the place of an `OperandLoad`, for an operand that other warps bring.
struct NoLoad {
  ESTOC_DEVICE NoLoad(const OperandMaps& /*maps*/, const OperandRange& /*range*/, Multicast<1> /*multicast*/) {}
  ESTOC_DEVICE static int bytes() { return 0; }
  ESTOC_DEVICE static void prefetch_map() {}
  ESTOC_DEVICE static void prefetch(int /*k_tile*/) {}
  template <class Tile>
  ESTOC_DEVICE static void load(Tile& /*tile*/, int /*k_tile*/, arch::Barrier& /*landed*/,
                                arch::Eviction /*eviction*/) {}
};

/// Those of the caller's A, and of its B, whichever side of the wgmmas they take.
template <class Tile, HopperGemmConfig Config, arch::Major Major, int Slices>
using TokenBoxes = std::conditional_t<Config.grouped(), GroupRowBoxes<Tile>, MatrixBoxes<Tile, Major, Slices>>;

template <class Tile, HopperGemmConfig Config, arch::Major Major, int Slices>
using WeightBoxes = std::conditional_t<Config.gated_or_quantized || Config.ragged_columns(), HalvesBoxes<Tile, Slices>,
                                       MatrixBoxes<Tile, Major, Slices>>;

template <class Tile, HopperGemmConfig Config, bool Tokens, arch::Major Major, int Slices>
using BoxesOf = std::conditional_t<
    Config.ragged_k(), GroupDepthBoxes<Tile>,
    std::conditional_t<Tokens, TokenBoxes<Tile, Config, Major, Slices>, WeightBoxes<Tile, Config, Major, Slices>>>;

}  // namespace estoc::detail
