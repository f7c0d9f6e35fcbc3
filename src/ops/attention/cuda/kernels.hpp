// The compiled attention kernels, as the host sees them.
#pragma once

#include <span>

#include <estoc/arch/types.hpp>
#include <estoc/kernel/common/count_clusters.hpp>
#include <estoc/tile/launch.hpp>

#include "ops/attention/cuda/params.hpp"
#include "ops/attention/cuda/query_sums.hpp"

namespace estoc::detail {

inline constexpr int decode_rows = 16;

/// Smaller heads are padded with zeros in shared memory.
struct AttentionShape {
  int head_size = 0;
  int value_size = 0;
  int tile_rows = 0;    // The tokens, times their heads, that a CTA keeps.
  int step_tokens = 0;  // Those of the other side that it takes at a time.

  /// V is then the first columns of K, and is not loaded again.
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr bool is_latent() const { return value_size > 256; }
};

/// The same as a type, since nvcc cannot name a kernel whose template arguments hold a struct's value.
template <int HeadSize, int ValueSize, int TileRows, int StepTokens>
struct Tiles {
  static constexpr int head_size = HeadSize;
  static constexpr int value_size = ValueSize;
  static constexpr int tile_rows = TileRows;
  static constexpr int step_tokens = StepTokens;
  static constexpr AttentionShape shape{HeadSize, ValueSize, TileRows, StepTokens};
};

template <class Params>
struct AttentionInstance {
  AttentionShape shape;
  Launch cta;  // Only its threads and shared memory.
  void (*launch)(const Launch&, const Params&) = nullptr;
  cudaError_t (*count_clusters)(const cudaLaunchConfig_t&, int& count) = nullptr;

  /// `Entry` is the kernel, and `Kernel` gives its `threads` and its `Shared`.
  template <auto Entry, class Kernel>
  static AttentionInstance of(const AttentionShape& shape) {
    return {shape,
            {.block = {Kernel::threads}, .shared_bytes = shared_bytes_of<typename Kernel::Shared>()},
            [](const Launch& launched, const Params& params) { estoc::launch(Entry, launched, params); },
            detail::count_clusters<Entry>};
  }

  /// Counting loads the kernel.
  void preload() const {
    int count = 0;
    check_cuda(count_clusters(LaunchConfig(cta, true).config, count), "loading a kernel");
  }
};

struct HopperForwardParams : ForwardParams {
  arch::TensorMap q_map{};  // Each is of (column, head, token, batch).
  arch::TensorMap k_map{};
  arch::TensorMap v_map{};
  int box_keys = 0;  // A step's keys, or as many of them as never straddle two pages.
  arch::Eviction eviction = arch::Eviction::normal;
};

/// Its tiles are of keys. They take turns to add to each step's gradient of the queries, in f32.
struct HopperBackwardParams : BackwardParams {
  arch::TensorMap q_map{};
  arch::TensorMap k_map{};
  arch::TensorMap v_map{};
  arch::TensorMap d_o_map{};
  arch::TensorMap sums_map{};
  QuerySums sums;
};

/// The backward pass on mma.sync is a kernel for each side.
struct Sm80BackwardInstance {
  AttentionInstance<BackwardParams> queries;
  AttentionInstance<BackwardParams> keys;
};

std::span<const AttentionInstance<HopperForwardParams>> hopper_attention_f16();
std::span<const AttentionInstance<HopperForwardParams>> hopper_attention_bf16();
std::span<const AttentionInstance<ForwardParams>> sm80_attention_f16();
std::span<const AttentionInstance<ForwardParams>> sm80_attention_bf16();
std::span<const AttentionInstance<ForwardParams>> decode_attention_f16();
std::span<const AttentionInstance<ForwardParams>> decode_attention_bf16();
/// These serve queries of either type.
std::span<const AttentionInstance<ForwardParams>> decode_attention_e4m3();
std::span<const AttentionInstance<HopperBackwardParams>> hopper_attention_backward_f16();
std::span<const AttentionInstance<HopperBackwardParams>> hopper_attention_backward_bf16();
std::span<const Sm80BackwardInstance> sm80_attention_backward_f16();
std::span<const Sm80BackwardInstance> sm80_attention_backward_bf16();

/// Precedes a backward kernel. It writes `row_terms`, and any gradient of the sinks.
void compute_row_terms(const AttentionBackwardProblem& problem, const HeadRows& row_terms, Stream stream);

/// Follows Hopper's backward kernel, and writes `params.d_q`. `params.tiling` is of queries, in that kernel's steps.
void round_query_sums(const BackwardParams& params, const QuerySums& sums, Stream stream);

/// Follows a kernel that left pieces.
void merge_pieces(const ForwardParams& params, unsigned ctas, Stream stream);

}  // namespace estoc::detail
