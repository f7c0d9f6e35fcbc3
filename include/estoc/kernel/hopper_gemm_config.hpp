// The one value that describes a Hopper GEMM kernel.
#pragma once

#include <estoc/arch/types.hpp>
#include <estoc/dtype.hpp>
#include <estoc/numeric/arithmetic.hpp>

namespace estoc::detail {

/// Where a block's tiles come from: one batched problem, the groups of one, or a list of problems.
enum class Scheduler : std::uint8_t { dense, grouped, list };

/// In the kernel's terms: A is on wgmma's 64-row side. If `swapped`, that is the caller's B, and D is transposed.
struct HopperGemmConfig {
  DType a = DType::bf16;  // f32 stands for tf32.
  DType b = DType::bf16;
  int tile_m = 128;  // Each 64 rows have a consumer warpgroup.
  int tile_n = 128;
  int cluster_m = 1;  // Blocks along M that share each tile of B by multicast.
  int cluster_n = 1;
  bool swapped = false;
  int passes = 1;         // FP8: a consumer covers the tile's columns in one wgmma's width, or two.
  int partials = 1;       // FP8, in one pass: sets of unscaled sums. With 2, one is multiplied as the other is added.
  int blocks_per_sm = 1;  // Above 1, the next kernel's blocks can start beside this one's.
  int store_columns = 0;  // Each warp stages this many columns of D at a time; 0 for a whole pass.
  bool stream_k = false;  // Whether it can run that schedule.
  arch::Major a_major = arch::Major::k;
  arch::Major b_major = arch::Major::k;
  int depth_bytes = 128;       // Of a stage. In FP8, scales can change only between stages.
  int scale_columns = 128;     // FP8: the scale blocks of the caller's B are a multiple of this wide.
  int scale_rows = 1;          // Likewise, those of its A are a multiple of this high. Only a swapped kernel cares.
  bool mixes_columns = false;  // The output is SwiGLU, or FP8, and nothing else.
  Scheduler scheduler = Scheduler::dense;

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool scaled() const { return is_fp8(a); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int block_k() const { return depth_bytes / size_of(a); }
  /// A warp of its own works the tiles out, and posts them to the others.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool posts_jobs() const { return scheduler != Scheduler::dense; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool grouped() const { return scheduler == Scheduler::grouped; }
  /// Groups along K may end anywhere. Only such a kernel takes 16-bit ones, and it takes nothing else.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool ragged_k() const { return grouped() && a_major == arch::Major::mn; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int mma_n() const { return tile_n / passes; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int slice_columns() const {
    return store_columns == 0 ? mma_n() : store_columns;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int cluster_blocks() const { return cluster_m * cluster_n; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int consumers() const { return tile_m / 64; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int consumer_warps() const { return 4 * consumers(); }

  /// How many rows of A, and columns of B, must share a scale.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int a_scale_group() const {
    return swapped ? gcd(tile_m, scale_columns) : 1;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int b_scale_group() const {
    return gcd(tile_n, swapped ? scale_rows : scale_columns);
  }
  /// A scale for each column of a wide tile would not fit in the registers.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool reads_scales_late() const {
    return scaled() && b_scale_group() == 1 && tile_m * tile_n > 128 * 128;
  }

  /// Two consumers alternate on the tensor core, where nothing else would cover their additions.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool takes_turns() const {
    return scaled() && consumers() == 2 && partials == 1 && blocks_per_sm == 1 && !reads_scales_late();
  }

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int sum_registers() const {
    return (passes + (scaled() ? partials : 0)) * mma_n() / 2;
  }
  /// The consumers need more than an even share of the registers, so a whole warpgroup of loaders gives up its own.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool shifts_registers() const {
    return blocks_per_sm == 1 && consumers() > 1 && sum_registers() > (consumers() == 2 ? 112 : 80);
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int consumer_registers() const {
    if (consumers() == 2) return sum_registers() > 176 ? 232 : 224;
    return sum_registers() > 112 ? 160 : 152;
  }
  /// The rest of what the block was launched with.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int loader_registers() const {
    return 512 / (consumers() + 1) / 8 * 8 * (consumers() + 1) - consumers() * consumer_registers();
  }
  /// After the consumers come the warp that loads tiles, the one that gathers scales, and the one that posts jobs.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int scheduler_warp() const { return scaled() ? 2 : 1; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int loader_warps() const {
    return shifts_registers() ? 4 : scheduler_warp() + (posts_jobs() ? 1 : 0);
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int threads() const { return 32 * (consumer_warps() + loader_warps()); }

  /// A cluster either multicasts or splits K, and the widest tiles take too long to send.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool can_split() const {
    return !posts_jobs() && cluster_blocks() == 1 && tile_m * tile_n <= 128 * 192;
  }
};

}  // namespace estoc::detail
