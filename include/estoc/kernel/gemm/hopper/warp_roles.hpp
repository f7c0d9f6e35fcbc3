// How a Hopper GEMM kernel shares its CTA's warps and registers out.
#pragma once

#include <estoc/kernel/common/fragment_io.hpp>
#include <estoc/kernel/gemm/hopper/config.hpp>
#include <estoc/tile/warpgroup_mma.hpp>

namespace estoc::detail {

/// The consumer warps come first. The producers after them are the warp that loads the operands, then in FP8 the one
/// that gathers scales, and for groups and lists the one that schedules tiles.
template <HopperGemmConfig Config>
struct WarpRoles {
  static constexpr int consumer_warps = Config.consumer_warps();
  static constexpr int loader = 0;  // These three count from the first producer.
  static constexpr int gatherer = 1;
  static constexpr int scheduler = Config.scaled() ? 2 : 1;

  static constexpr int block_accs = !Config.scaled() ? 0 : Config.mainloop == Fp8Mainloop::double_buffered ? 2 : 1;
  static constexpr int acc_registers = (Config.halves() + block_accs) * Config.mma_n() / 2;
  /// The consumers need more than an even share, so the producers are a whole warpgroup, which gives up registers by
  /// setmaxnreg.
  static constexpr bool shifts_registers = Config.ctas_per_sm == 1 && Config.consumers() > 1 &&
                                           acc_registers > (Config.consumers() == 2 ? 112 : 80);
  static constexpr int consumer_registers =
      Config.consumers() == 2 ? (acc_registers > 176 ? 232 : 224) : (acc_registers > 112 ? 160 : 152);
  /// The rest of what the CTA was launched with.
  static constexpr int producer_registers =
      512 / (Config.consumers() + 1) / 8 * 8 * (Config.consumers() + 1) - Config.consumers() * consumer_registers;

  static constexpr int producer_warps = shifts_registers ? warpgroup_warps : scheduler + (Config.dense() ? 0 : 1);
  static constexpr int threads = warp_threads * (consumer_warps + producer_warps);
};

/// The first of a tile's rows that a consumer warp's warpgroup multiplies.
ESTOC_DEVICE int warpgroup_row(int warp) { return warp / warpgroup_warps * wgmma_rows; }

/// Where a consumer warp's 16 rows of a tile lie in D.
template <class TileScheduler>
ESTOC_DEVICE Place warp_place(const TileScheduler& scheduler, const WorkTile& tile, int warp) {
  return {{tile.corner.column, tile.corner.row + wgmma_rows / warpgroup_warps * warp, tile.corner.batch},
          scheduler.row_end(tile),
          scheduler.params(tile).columns};
}

}  // namespace estoc::detail
