// The mainloop of tf32 with an MN-major A. wgmma transposes only 16-bit operands, so A goes through registers.
#pragma once

#include <estoc/kernel/gemm/hopper/mainloop.hpp>
#include <estoc/tile/register_operand.hpp>
#include <estoc/tile/tile_cursor.hpp>

namespace estoc::detail {

/// One K tile's A is loaded while the other warpgroup's wgmmas keep the tensor core busy.
template <class Shared>
class TransposingMainloop {
  using Accs = typename Shared::Accs;
  using Stage = typename Shared::Stage;
  using ATile = decltype(Stage::a);
  using Operand = RegisterOperand<tf32, ATile::rows>;

 public:
  using Reader = StageReader<Shared>;

  template <class Scheduler>
  ESTOC_DEVICE TransposingMainloop(Reader& stages, const Scheduler& /*scheduler*/, const WorkTile& tile, Accs& /*acc*/)
      : stages_(stages),
        k_tiles_(tile.share.k_tiles.count()),
        own_(lane_index() % 4 + (starts_deeper() ? 4 : 0), stages.warp * Shared::Acc::rows + lane_index() / 4),
        other_(lane_index() % 4 + (starts_deeper() ? 0 : 4), stages.warp * Shared::Acc::rows + lane_index() / 4) {}

  ESTOC_DEVICE void run(Accs& acc) const {
    const MmaOperand<decltype(Stage::b)> b(stages_.shared.tiles[0].b);
    int k_tile = 0;
    ESTOC_NO_UNROLL
    do {
      const int stage = stages_.wait();
      Operand a = load(stages_.shared.tiles[stage].a);
      start_product(acc[0], a, b.moved_by(sizeof(Stage), stage), k_tile > 0);
      finish_product(acc[0]);
      pin(a);
      stages_.release(stage);
    } while (++k_tile < k_tiles_);
  }

  ESTOC_DEVICE void finish(Accs& /*acc*/) const {}

 private:
  /// A lane needs two places along K, four apart. If half of the lanes take them in the other order, no two share a
  /// bank.
  ESTOC_DEVICE static bool starts_deeper() { return lane_index() >= warp_threads / 2; }

  [[nodiscard]] ESTOC_DEVICE Operand load(const ATile& tile) const {
    Operand a;
    ESTOC_UNROLL
    for (int i = 0; i < 2 * Operand::depth / Operand::step; ++i) {
      const std::uint32_t first = own_.in(tile, i / 2 * Operand::step, i % 2 * 8).bits;
      const std::uint32_t second = other_.in(tile, i / 2 * Operand::step, i % 2 * 8).bits;
      a.registers[i / 2][i % 2] = starts_deeper() ? second : first;
      a.registers[i / 2][i % 2 + 2] = starts_deeper() ? first : second;
    }
    return a;
  }

  Reader& stages_;
  int k_tiles_;
  TileCursor<ATile> own_;
  TileCursor<ATile> other_;
};

}  // namespace estoc::detail
