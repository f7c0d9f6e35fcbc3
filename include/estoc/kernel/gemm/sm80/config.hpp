// What the host and a GEMM kernel for sm_80 and later agree on: its configuration, and a launch's arguments.
#pragma once

#include <estoc/arch/types.hpp>
#include <estoc/kernel/common/params.hpp>

namespace estoc::detail {

struct Sm80GemmConfig {
  DType a = DType::bf16;
  DType b = DType::bf16;
  int tile_m = 128;
  int tile_n = 128;
  int warps_m = 2;
  int warps_n = 4;
  int stages = 3;
  int ctas_per_sm = 1;
  bool tf32 = false;                     // Else f32 is multiplied by the ordinary FP32 units.
  bool scaled = false;                   // Scales may change for each row and column, every `scale_depth` of K.
  bool widens = false;                   // FP8 becomes f16 in registers, for a card with no FP8 unit.
  arch::Major a_major = arch::Major::k;  // Only the FP32 units take another, and then for both.
  arch::Major b_major = arch::Major::k;

  static constexpr int depth_bytes = 128;
  static constexpr int scale_depth = 32;

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool uses_fp32_units() const { return a == DType::f32 && !tf32; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int tile_k() const { return depth_bytes / size_of(a); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int threads() const { return 32 * warps_m * warps_n; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int warp_m() const { return tile_m / warps_m; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int warp_n() const { return tile_n / warps_n; }
};

struct Sm80GemmParams {
  Matrix a;  // M by K.
  Matrix b;  // N by K.
  int columns = 0;
  int scale_depth = 0;  // How much of K shares its scales: a power of two, up to a stage.
  ScaleSource a_scales;
  ScaleSource b_scales;
  GroupGrid grid;  // Its batches are the matrices of D.
  KSlices slices;  // Of a problem without groups.
  EpilogueParams epilogue;
};

/// The one shape of the kernels that widen a weight's codes in registers. Its `a` and `b` are the activations' type.
inline constexpr Sm80GemmConfig widening_config{
    .tile_m = 32, .tile_n = 128, .warps_m = 1, .warps_n = 8, .ctas_per_sm = 2};
inline constexpr int widening_tile_k = 128;

/// `b` holds the codes as bytes. The sources of scales count K in steps of 16, and `b_scales` and `zeros` point to
/// elements of their own types.
struct Sm80WideningParams : Sm80GemmParams {
  ScaleSource zeros;
  DType code_type = DType::u4;
  DType scale_type = DType::f32;
  DType zero_type = DType::u8;
  bool shuffled = false;
  bool for_fp8 = false;
};

struct Sm80WideningInstance {
  DType activations = DType::bf16;
  int code_bits = 0;
  void (*kernel)(Sm80WideningParams) = nullptr;
  int shared_bytes = 0;
};

/// A compiled kernel, as the library's host code sees it.
struct Sm80Instance {
  Sm80GemmConfig config;
  void (*kernel)(Sm80GemmParams) = nullptr;
  int shared_bytes = 0;
};

}  // namespace estoc::detail
