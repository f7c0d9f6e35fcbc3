// Loading one operand of a GEMM by TMA, K block by K block.
#pragma once

#include <estoc/tile/tma_copy.hpp>

namespace estoc::detail {

/// Which boxes make up a stage of an operand.
enum class Cut : std::uint8_t {
  /// TMA takes about four times as long to fill a row with zeros as to load one. So the rows of a K-major operand past
  /// its last whole box have an `edge` map, and the rest of their tile keeps what it held: those sums go nowhere.
  matrix,
  /// The rows end where the host cannot know, so the `edge` map's box is `group_edge_rows` high and is repeated.
  group_rows,
  /// The same for K, in an MN-major operand, where the rest of a block must be zeros. Both outer axes of the map run
  /// along K. One says where a box starts, and the other is one box long, so a box that begins before it is cut short.
  group_depth,
  /// The two halves of the tile come from rows that are some way apart.
  halves,
};

inline constexpr int group_edge_rows = 16;

struct OperandMaps {
  arch::TensorMap whole;
  arch::TensorMap edge;
};

/// The part of an operand that one job reads.
struct OperandRange {
  int batch = 0;
  int first = 0;  // Along M or N.
  int end = 0;
  int half_offset = 0;
  int first_k = 0;
  int end_k = 0;
};

/// This block's share of the loads of one operand, for one job.
template <class Tile, arch::Major Major, int Slices, Cut How = Cut::matrix>
class OperandLoad {
  static constexpr bool k_major = Major == arch::Major::k;
  static_assert(How == Cut::matrix || (How == Cut::group_depth) != k_major);
  static_assert(Slices == 1 || How == Cut::matrix || (How == Cut::halves && Slices == 2));

 public:
  static constexpr Box box = Tile::box(estoc::max(Slices, How == Cut::halves ? 2 : 1));

  ESTOC_DEVICE OperandLoad(const OperandMaps& maps, const OperandRange& range, Multicast<Slices> multicast)
      : map_(&maps.whole), range_(range), multicast_(multicast) {
    if constexpr (k_major && How == Cut::matrix) {
      rows_ = estoc::min(estoc::max(range.end - range.first, 0), Tile::rows);
      const int own_rows = rows_ - multicast.slice * (Tile::rows / Slices);
      if (own_rows < Tile::rows / Slices) map_ = &maps.edge;
      idle_ = own_rows <= 0;
    } else if constexpr (How == Cut::group_rows) {
      const int rows = round_up(range.end - range.first, group_edge_rows);
      if (rows <= Tile::rows * 3 / 4) {
        rows_ = rows;
        map_ = &maps.edge;
      }
    }
  }

  /// That land in each stage, from all the blocks.
  [[nodiscard]] ESTOC_DEVICE int bytes() const { return rows_ * Tile::row_bytes; }

  ESTOC_DEVICE void prefetch_map() const {
    if (!idle_) arch::prefetch_tensor_map(*map_);
  }

  ESTOC_DEVICE void prefetch(int block) const {
    for_each_box(block, [&](int /*offset*/, arch::BoxOrigin origin) { arch::tma_prefetch(*map_, origin); });
  }

  ESTOC_DEVICE void load(Tile& tile, int block, arch::Barrier& landed, arch::Eviction eviction) const {
    for_each_box(block, [&](int offset, arch::BoxOrigin origin) {
      load_box(tile.elements + offset, *map_, origin, landed, multicast_, eviction);
    });
  }

 private:
  template <class Visit>
  ESTOC_DEVICE void for_each_box(int block, Visit visit) const {
    const auto rows_at = [&](int row, int first) {
      visit(row * Tile::columns, arch::BoxOrigin{block * Tile::columns, first, range_.batch});
    };
    if constexpr (How == Cut::matrix) {
      const arch::BoxOrigin corner = k_major ? arch::BoxOrigin{block * Tile::columns, range_.first, range_.batch}
                                             : arch::BoxOrigin{range_.first, block * Tile::rows, range_.batch};
      if (!idle_) detail::for_each_box<Tile, Slices>(corner, multicast_.slice, visit);
    } else if constexpr (How == Cut::group_rows) {
      const int step = rows_ < Tile::rows ? group_edge_rows : Tile::rows;
      ESTOC_NO_UNROLL
      for (int row = 0; row < rows_; row += step) rows_at(row, range_.first + row);
    } else if constexpr (How == Cut::group_depth) {
      const int first = range_.first_k + block * Tile::rows;
      const int depth = estoc::min(range_.end_k - first, Tile::rows);
      detail::for_each_box<Tile, 1>({range_.first, depth - Tile::rows, first}, 0, visit);
    } else {
      ESTOC_UNROLL
      for (int half = 0; half < 2 / Slices; ++half) {
        const int own = half + multicast_.slice;
        rows_at(own * (Tile::rows / 2), range_.first + own * range_.half_offset);
      }
    }
  }

  const arch::TensorMap* map_;
  OperandRange range_;
  int rows_ = Tile::rows;
  bool idle_ = false;
  Multicast<Slices> multicast_;
};

}  // namespace estoc::detail
