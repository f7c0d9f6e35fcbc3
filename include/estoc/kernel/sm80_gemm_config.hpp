// The one value that describes a GEMM kernel for sm_80 and later.
#pragma once

#include <estoc/arch/types.hpp>
#include <estoc/dtype.hpp>

namespace estoc::detail {

struct Sm80GemmConfig {
  DType a = DType::bf16;
  DType b = DType::bf16;
  int tile_m = 128;
  int tile_n = 128;
  int warps_m = 2;
  int warps_n = 4;
  int stages = 3;
  int blocks_per_sm = 1;
  bool tf32 = false;                     // Else f32 is multiplied by the ordinary FP32 units.
  bool scaled = false;                   // Scales may change for each row and column, every `scale_depth` of K.
  bool widens = false;                   // FP8 becomes f16 in registers, for a card with no FP8 unit.
  arch::Major a_major = arch::Major::k;  // Only the FP32 units take another, and then for both.
  arch::Major b_major = arch::Major::k;

  static constexpr int depth_bytes = 128;
  static constexpr int scale_depth = 32;

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool uses_fp32_units() const { return a == DType::f32 && !tf32; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int block_k() const { return depth_bytes / size_of(a); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int threads() const { return 32 * warps_m * warps_n; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int warp_m() const { return tile_m / warps_m; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int warp_n() const { return tile_n / warps_n; }
};

}  // namespace estoc::detail
