// What the host and the kernels agree on about the extras of `custom_gemm`: what its functor reads, writes and reduces.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include <estoc/arch/types.hpp>
#include <estoc/kernel/common/params.hpp>

namespace estoc::detail {

/// Each is named after the function of `estoc::epilogue` that declares it. Those that are read come first.
enum class ExtraRole : std::uint8_t {
  scalar,
  per_row,
  per_column,
  input,
  output,
  reduce_all,
  reduce_per_row,
  reduce_per_column
};

ESTOC_HOST_DEVICE constexpr bool is_read(ExtraRole role) { return role < ExtraRole::output; }
ESTOC_HOST_DEVICE constexpr bool is_reduced(ExtraRole role) { return role > ExtraRole::output; }

/// One extra, as the GEMM kernel sees it.
struct ExtraParams {
  arch::TensorMap map;
  EpilogueMatrix io;  // A vector or a scalar is broadcast to the extents of the product.
  /// An input's rows suit a bulk prefetch, or an output has a `map`.
  bool by_tma = false;
  /// A reduction's partial results, as [batch][part][line]. A line is the row or the column that has a result, and a
  /// part is what one warp sees of it in one tile.
  void* partials = nullptr;
  std::int64_t parts = 0;
};

/// The arguments of the kernel that combines partial results. If the batches share their results, they count as one
/// batch with all the parts.
struct PartialResults {
  static constexpr int unroll = 8;  // The loads that a thread has in flight.

  const void* partials = nullptr;
  std::int64_t batches = 0;
  std::int64_t parts = 0;
  std::int64_t lines = 0;
  KLanes lanes;  // The threads that share the parts of a line.
  Matrix results;
};

/// What the host must know of an extra's type.
struct ExtraKind {
  ExtraRole role = ExtraRole::input;
  // The rest is for reductions.
  int state_bytes = 0;
  bool gives_integers = false;
  cudaError_t (*combine)(const cudaLaunchConfig_t&, const PartialResults&) = nullptr;
};

}  // namespace estoc::detail
