// Loading one operand of a GEMM by TMA, K block by K block.
#pragma once

#include <estoc/tile/tma_copy.hpp>

namespace estoc::detail {

/// TMA takes about four times as long to fill a row with zeros as to load one. So the rows of a K-major operand past
/// its last whole box have a map of their own, and the rest of their tile keeps what it held: those sums go nowhere.
struct OperandMaps {
  arch::TensorMap whole;
  arch::TensorMap edge;
};

/// This block's share of the loads of one operand, for one job.
template <class Tile, arch::Major Major, int Slices>
class OperandLoad {
  static constexpr bool k_major = Major == arch::Major::k;

 public:
  /// The tile starts at index `first` of the operand's `extent` along M or N.
  ESTOC_DEVICE OperandLoad(const OperandMaps& maps, int batch, int first, int extent, Multicast<Slices> multicast)
      : batch_(batch), first_(first), multicast_(multicast) {
    const int rows = k_major ? estoc::min(estoc::max(extent - first, 0), Tile::rows) : Tile::rows;
    const int own_rows = rows - multicast.slice * (Tile::rows / Slices);
    map_ = own_rows < Tile::rows / Slices ? &maps.edge : &maps.whole;
    idle_ = own_rows <= 0;
    bytes_ = rows * Tile::row_bytes;
  }

  /// That land in each stage, from all the blocks.
  [[nodiscard]] ESTOC_DEVICE int bytes() const { return bytes_; }

  ESTOC_DEVICE void prefetch_map() const {
    if (!idle_) arch::prefetch_tensor_map(*map_);
  }

  ESTOC_DEVICE void prefetch(int block) const {
    if (!idle_) prefetch_tile<Tile>(*map_, origin(block), multicast_);
  }

  ESTOC_DEVICE void load(Tile& tile, int block, arch::Barrier& landed, arch::Eviction eviction) const {
    if (!idle_) load_tile(tile, *map_, origin(block), landed, multicast_, eviction);
  }

  /// A map of scales has a row for each K block.
  [[nodiscard]] ESTOC_DEVICE arch::BoxOrigin scale_origin(int block) const { return {first_, block, batch_}; }

 private:
  [[nodiscard]] ESTOC_DEVICE arch::BoxOrigin origin(int block) const {
    if constexpr (k_major) return {block * Tile::columns, first_, batch_};
    return {first_, block * Tile::rows, batch_};
  }

  const arch::TensorMap* map_;
  int batch_;
  int first_;
  int bytes_;
  bool idle_;
  Multicast<Slices> multicast_;
};

}  // namespace estoc::detail
