// What the host and a Hopper GEMM kernel agree on: the configuration that it is compiled for, and a launch's arguments.
#pragma once

#include <cuda_runtime.h>

#include <span>

#include <estoc/detail/row_index.hpp>
#include <estoc/kernel/common/params.hpp>
#include <estoc/kernel/common/pdl_prefetch.hpp>
#include <estoc/kernel/gemm/code_format.hpp>
#include <estoc/tile/box.hpp>

namespace estoc::detail {

/// Where a CTA's tiles come from: one batched problem, the groups of one, or a list of problems.
enum class Scheduler : std::uint8_t { dense, grouped, list };

/// How FP8 hides the promotion of each K tile's product: see fp8_mainloops.hpp. Other types have one mainloop.
enum class Fp8Mainloop : std::uint8_t { ping_pong, double_buffered, two_halves };

/// The TMA boxes that make up a stage of an operand: see operand_load.hpp. A kernel with another loader has its `own`.
enum class Boxes : std::uint8_t { matrix, group_rows, group_depth, halves, own };
inline constexpr int group_edge_rows = 16;

/// In the kernel's terms: A is on wgmma's 64-row side. If `swapped` (swap-AB), that is the caller's B.
struct HopperGemmConfig {
  DType a = DType::bf16;  // f32 stands for tf32.
  DType b = DType::bf16;
  int tile_m = 128;  // Each 64 rows have a consumer warpgroup.
  int tile_n = 128;
  int cluster_m = 1;  // CTAs along M that share each tile of B by multicast.
  int cluster_n = 1;
  bool swapped = false;
  Fp8Mainloop mainloop = Fp8Mainloop::ping_pong;
  int ctas_per_sm = 1;    // Above 1, the next kernel's CTAs can start beside this one's.
  int store_columns = 0;  // Each warp stages this many columns of D at a time; 0 for one wgmma's width.
  bool stream_k = false;  // Whether it can run that schedule.
  arch::Major a_major = arch::Major::k;
  arch::Major b_major = arch::Major::k;
  int depth_bytes = 128;            // Of a K tile. In FP8, scales can change only between K tiles.
  int scale_columns = 128;          // FP8: the scale blocks of the caller's B are a multiple of this wide.
  int scale_rows = 1;               // Likewise, those of its A are a multiple of this high, if the kernel is swapped.
  bool gated_or_quantized = false;  // The output is gated, or FP8, and nothing else.
  Scheduler scheduler = Scheduler::dense;
  bool also_f16 = false;  // A bf16 kernel has a second mainloop, for f16, so that all the rest is compiled only once.
  bool fast = false;  // FP8, or scaled integers, are summed in the tensor core, and the epilogue applies the scales.
  int code_bits = 0;  // If not 0, A is a prepacked weight of such codes, which the mainloop widens to `a`.
  bool quantizes = false;    // B is given in 16 bits, and its loader quantises it.
  bool sparse = false;       // A is a 2:4-sparse weight.
  int k_warpgroups = 1;      // That share the same rows, and each widen a part of every K tile (sliced-K).
  bool slice_major = false;  // Neighbouring CTAs take the tiles of one slice of K, so their common reads merge.

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool widens() const { return code_bits > 0; }
  /// Whether `GroupLoader` brings something for each of A's groups along K: scales and zero points, or metadata.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool prepacked() const { return widens() || sparse; }
  /// Of a K tile, in each row of A.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int a_depth_bytes() const {
    return widens() ? tile_k() * code_bits / 8 : sparse ? depth_bytes / 2 : depth_bytes;
  }
  /// The least of K that has a scale, or a word of metadata, in a prepacked A.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int least_group() const {
    return code_bits == 8 || (widens() && promotes()) ? estoc::min(coarse_group, tile_k()) : finest_group;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool promotes() const { return is_fp8(a) && !fast; }
  /// Whether the mainloop applies both operands' block scales.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool scaled() const { return promotes() && !prepacked(); }
  /// Whether the epilogue applies a scale for each of B's columns.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool scales_tokens() const {
    return widens() || (sparse && is_fp8(a)) || (fast && swapped);
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int tile_k() const { return depth_bytes / size_of(a); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int halves() const { return mainloop == Fp8Mainloop::two_halves ? 2 : 1; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int mma_n() const { return tile_n / halves(); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int cluster_ctas() const { return cluster_m * cluster_n; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int consumers() const { return tile_m / 64; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int consumer_warps() const { return 4 * consumers(); }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool dense() const { return scheduler == Scheduler::dense; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool grouped() const { return scheduler == Scheduler::grouped; }
  /// Groups along K may end anywhere. Only such a kernel takes 16-bit ones, and it takes nothing else.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool ragged_k() const {
    return grouped() && !swapped && a_major == arch::Major::mn;
  }
  /// Whether its loader can pick the rows of the caller's A, which are the tokens.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool can_gather() const { return grouped() && !ragged_k(); }
  /// Whether gatherer warps do that, and not those that quantise.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool copies_rows() const { return can_gather() && !quantizes; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int tile_tokens() const { return swapped ? tile_n : tile_m; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int gatherer_warps() const {
    return copies_rows() && tile_tokens() >= 128 ? 2 : copies_rows() || scaled() ? 1 : 0;
  }
  /// With swap-AB, a group's rows are the tile's columns. Its warps can also apply a gated activation between them.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool ragged_columns() const { return grouped() && swapped; }
  /// If not 0, a tile with fewer columns takes narrower wgmmas, whose widths step by this.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int column_step() const {
    return ragged_columns() && tile_n >= 64 ? 32 : 0;
  }

  /// wgmma cannot, so the mainloop does.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool transposes_a() const {
    return a == DType::f32 && a_major == arch::Major::mn;
  }

  /// How many rows of A, and columns of B, must share a scale.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int a_scale_group() const {
    return swapped && !fast ? gcd(ragged_columns() ? tile_m / 2 : tile_m, scale_columns) : 1;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr int b_scale_group() const {
    return fast && !swapped ? tile_n : gcd(tile_n, swapped ? scale_rows : scale_columns);
  }

  /// A cluster either multicasts or splits K, and the widest tiles take too long to send.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool can_split() const {
    return dense() && cluster_ctas() == 1 && tile_m * tile_n <= 128 * 192;
  }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool can_slice() const {
    return dense() && !scaled() && !gated_or_quantized;
  }
};

/// The consumer warps come first. The producers after them are the warp that loads the operands, then those that gather
/// rows or FP8's scales, and for groups and lists the one that schedules tiles, and last those that quantise B.
template <HopperGemmConfig Config>
struct WarpRoles {
  static constexpr int consumer_warps = Config.consumer_warps() * Config.k_warpgroups;
  static constexpr int loader = 0;  // These three count from the first producer.
  static constexpr int first_gatherer = 1;
  static constexpr int scheduler = first_gatherer + Config.gatherer_warps();
  static constexpr int first_quantizer = scheduler + (Config.dense() ? 0 : 1);
  static constexpr int quantizers = Config.quantizes ? 4 : 0;

  static constexpr int block_accs = !Config.promotes() ? 0 : Config.mainloop == Fp8Mainloop::double_buffered ? 2 : 1;
  static constexpr int acc_registers = (Config.halves() + block_accs) * Config.mma_n() / 2;
  /// The consumers need more than an even share, so the producers are a whole warpgroup, which gives up registers by
  /// setmaxnreg.
  static constexpr bool shifts_registers = Config.ctas_per_sm == 1 && Config.consumers() > 1 &&
                                           acc_registers > (Config.consumers() == 2 ? 112
                                                            : Config.widens()       ? 64
                                                                                    : 80);
  static constexpr int consumer_registers =
      Config.consumers() == 2 ? (acc_registers > 176 ? 232 : 224) : (acc_registers > 112 ? 160 : 152);
  /// The rest of what the CTA was launched with.
  static constexpr int producer_registers =
      512 / (Config.consumers() + 1) / 8 * 8 * (Config.consumers() + 1) - Config.consumers() * consumer_registers;

  static constexpr int producer_warps = shifts_registers ? 4 : first_quantizer + quantizers;
  static constexpr int threads = 32 * (consumer_warps + producer_warps);
};

struct OperandMaps {
  arch::TensorMap whole;
  arch::TensorMap edge;  // For the rows past the last whole box.
};

/// What the first load needs comes first and together: each line of a kernel's parameters costs a cache miss.
struct HopperGemmParams {
  OperandMaps a;
  OperandMaps b;
  arch::TensorMap d;
  arch::TensorMap a_scale_map;
  arch::TensorMap b_scale_map;
  TileSchedule schedule;
  int rows = 0;
  int columns = 0;
  int half_offset = 0;  // For `HalvesBoxes`: from a tile's first half of the weights to its second.
  PdlPrefetch pdl;
  std::uint8_t gatherers = 0;  // The threads that gather the rows and the scales that do not come by TMA.
  bool a_scales_by_tma = false;
  bool b_scales_by_tma = false;
  bool ping_pong = false;  // For the mainloop with two halves, where it pays only over a long K.
  bool in_f16 = false;     // For a kernel that is `also_f16`, or that quantises.
  arch::Eviction weight_eviction = arch::Eviction::normal;
  ScaleSource a_scales;
  ScaleSource b_scales;
  EpilogueParams epilogue;
  StreamKWorkspace workspace;
  GroupGrid groups;
  WeightGroups weight_groups;
  StridedOperand tokens;  // The caller's A, for a kernel that quantises or gathers it, with the extent of K.
  int depth = 0;
  RowIndex token_rows;
};

/// A launch has at most 32,764 bytes of parameters.
inline constexpr int most_listed_problems = 32'000 / sizeof(HopperGemmParams);

/// A compiled kernel, as the library's host code sees it.
struct HopperInstance {
  HopperGemmConfig config;
  // Both call the CUDA runtime that the kernel was linked with, which for an author's kernel may not be the library's.
  cudaError_t (*launch)(const cudaLaunchConfig_t&, std::span<const HopperGemmParams>, const void* functor) = nullptr;
  cudaError_t (*count_clusters)(const cudaLaunchConfig_t&, int& count) = nullptr;
  int threads = 0;
  int stages = 0;
  int shared_bytes = 0;
  int dsmem_partials = 0;  // How many warps' accumulators can land in a CTA under split-K.
  int partial_bytes = 0;   // One warp's.
  Boxes a_boxes = Boxes::matrix;
  Boxes b_boxes = Boxes::matrix;
  Box a_box;
  Box b_box;
  Box d_16bit_box;  // Each of these four has no rows if TMA does not serve that purpose.
  Box d_32bit_box;
  Box a_scale_box;
  Box b_scale_box;
};

}  // namespace estoc::detail
