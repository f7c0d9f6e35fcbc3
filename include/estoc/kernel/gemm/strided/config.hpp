// What the host and the strided GEMM kernel agree on: its configuration, and a launch's arguments.
#pragma once

#include <estoc/kernel/common/params.hpp>
#include <estoc/tile/device/block_swizzle.hpp>

namespace estoc::detail {

struct StridedGemmConfig {
  DType type = DType::f32;  // A bf16 kernel serves f16 too.
  int tile_m = 64;
  int tile_n = 64;
  int tile_k = 32;
  int warp_m = 32;
  int warp_n = 32;
  int stages = 3;
  int ctas_per_sm = 4;
  bool tf32 = false;

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool uses_fp32_units() const { return type == DType::f32 && !tf32; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int warps() const { return tile_m / warp_m * (tile_n / warp_n); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int threads() const { return 32 * warps(); }
  /// A K tile is multiplied in steps of this depth.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int step_depth() const { return estoc::max(32 / size_of(type), 8); }
};

/// How a CTA's threads walk over a K tile of an operand: along which axis, and whether 16 bytes at a time.
struct Walk {
  bool along_k = false;
  bool vectors = false;  // Along K, not for the FP32 units, which need it transposed.
};

struct StridedGemmParams {
  StridedOperand a;
  StridedOperand b;
  Walk a_walk;
  Walk b_walk;
  bool in_f16 = false;
  bool b_is_one_tile = false;      // The same for every tile of D, so each stage keeps it.
  bool stores_down = false;        // Neighbouring lanes store neighbouring rows.
  bool stores_fours = false;       // D's rows are contiguous and aligned, and a multiple of 4 long.
  bool starts_next_early = false;  // Under PDL.
  KSlices slices;
  BatchedSwizzle<BandedSwizzle> rasterization;  // Its batches are the matrices of D.
  EpilogueParams epilogue;
};

/// A compiled kernel, as the library's host code sees it.
struct StridedInstance {
  StridedGemmConfig config;
  void (*kernel)(StridedGemmParams) = nullptr;
  int shared_bytes = 0;
};

}  // namespace estoc::detail
