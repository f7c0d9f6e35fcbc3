// The arguments that the host builds for the parts in this folder. They are plain data, so host code needs no nvcc.
#pragma once

#include <cstddef>
#include <cstdint>

#include <estoc/activation.hpp>
#include <estoc/detail/grouping.hpp>
#include <estoc/detail/matrix.hpp>
#include <estoc/numeric/arithmetic.hpp>
#include <estoc/numeric/device/fast_divisor.hpp>

namespace estoc::detail {

/// The scales of an operand seen as (index along M or N, K tile), exactly as the caller stores them.
struct ScaleSource {
  struct Axis {
    FastDivisor<std::uint32_t> block;
    std::uint32_t origin = 0;
    std::int64_t stride = 0;

    [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t offset(int index) const {
      return block.divide(static_cast<std::uint32_t>(index) + origin) * stride;
    }
  };

  const float* data = nullptr;
  std::int64_t batch_stride = 0;
  Axis mn;
  Axis k;
  int last_index = 0;
};

/// C or D. With float accumulators it is f32, f16 or bf16, with integers s32, and with doubles any wide float.
struct EpilogueMatrix {
  Matrix matrix;
  bool paired = false;  // Each even column and the next can move together.
};

/// How D leaves a Hopper kernel. If all that remains is to add a C that is D itself, TMA's reduction does that.
enum class StorePath : std::uint8_t { registers, tma_16bit, tma_32bit, tma_reduce_add };

struct EpilogueParams {
  bool plain = false;         // There is nothing to do but round.
  bool transposed = false;    // The caller's columns, along which the bias and the scales run, are the kernel's rows.
  bool prefetches_c = false;  // Its rows are contiguous, and start at multiples of 16 bytes.
  bool interleaved = false;   // A gated activation's columns alternate between the gate and what it multiplies.
  StorePath path = StorePath::registers;
  Activation activation = Activation::none;
  double alpha = 1;
  double beta = 0;
  EpilogueMatrix d;
  EpilogueMatrix c;
  Matrix bias;         // With its stride as `column_stride`.
  ScaleSource scales;  // Those of the caller's B, if they are the same all along K and the mainloop leaves them out.
  Matrix d_scales;     // Of an FP8 D.

  /// Whether the gate is the first half of the caller's columns. A tile then takes half of its own from each.
  [[nodiscard]] ESTOC_HOST_DEVICE bool gated_in_halves() const { return is_gated(activation) && !interleaved; }
};

/// Global memory in which stream-K's parts meet. A "member" is one warp of one CTA of a cluster.
struct StreamKWorkspace {
  std::uint32_t* arrivals = nullptr;  // [tile][member], zeroed before the kernel.
  void* partials = nullptr;           // [tile][member][part].
};

/// The partial accumulators that a CTA receives under split-K.
ESTOC_HOST_DEVICE constexpr int dsmem_partials_needed(int warps, int split) {
  return ceil_div(warps, split) * (split - 1);
}

/// K cut into slices, each of which has its own matrices of partial sums in D: batch `b` of slice `s` is matrix
/// `s * batches + b`. A later kernel adds them. A problem that is not sliced has one.
struct KSlices {
  struct Part {
    int batch;
    int first_k;
    int end_k;
  };

  FastDivisor<std::uint32_t> batches;
  int slice_depth = 0;
  int depth = 0;

  [[nodiscard]] ESTOC_HOST_DEVICE Part part_for(int matrix) const {
    const auto [slice, batch] = batches.divmod(static_cast<std::uint32_t>(matrix));
    const int first_k = static_cast<int>(slice) * slice_depth;
    return {static_cast<int>(batch), first_k, first_k + estoc::min(slice_depth, depth - first_k)};
  }
};

/// The bits of a thread's index that say which share of K it sums: the lowest, or else the highest. See k_lanes.hpp.
struct KLanes {
  static constexpr int threads = 256;

  int bits = 0;
  int shift = 0;

  /// `count` is a power of two. If not `adjacent`, neighbouring threads have neighbouring outputs.
  static constexpr KLanes of(int count, bool adjacent) {
    return {floor_log2(count), adjacent ? 0 : floor_log2(threads / count)};
  }
  [[nodiscard]] ESTOC_HOST_DEVICE int count() const { return 1 << bits; }
  /// Of one CTA.
  [[nodiscard]] ESTOC_HOST_DEVICE int outputs() const { return threads >> bits; }
};

/// An operand of any strides, as M or N by K. The strides are in bytes.
struct StridedOperand {
  const std::byte* data = nullptr;
  std::int64_t batch_stride = 0;
  int mn_stride = 0;
  int k_stride = 0;
  int extent = 0;

  [[nodiscard]] ESTOC_HOST_DEVICE const std::byte* at(int batch, int mn, int k) const {
    return data + batch * batch_stride + std::int64_t{mn} * mn_stride + std::int64_t{k} * k_stride;
  }
};

/// A problem as a grid of tiles for each group. Without groups, each batch is one.
struct GroupGrid {
  Grouping grouping;
  int batches = 0;
  int rows = 0;  // Of the whole problem, or the capacity.
  int depth = 0;
  int depth_step = 1;  // Ends along K are rounded up to a multiple of this.
  FastDivisor<std::uint32_t> tile_rows;
  int columns = 0;   // Of tiles.
  int band = 1;      // The most rows of tiles that are walked together.
  int row_step = 0;  // If not 0, a group's tiles share its rows evenly, in multiples of this power of two.
};

}  // namespace estoc::detail
