// The launches of one convolution, and the scratch memory between them.
#pragma once

#include <estoc/tile/launch.hpp>

#include "core/workspace.hpp"
#include "ops/conv/cuda/matrices.hpp"

namespace estoc::detail {

struct TensorExtents {
  std::int64_t sites[Digits::count];  // Images or filters, and then the spatial axes.
  std::int64_t groups;
  std::int64_t channels;

  static TensorExtents of_x(const ConvProblem& problem);
  static TensorExtents of_y(const ConvProblem& problem);
  /// With the axis that the pass sums over as its channels.
  static TensorExtents of_w(const ConvProblem& problem);
};

/// Whether the channels are contiguous, and each group's start at a multiple of 16 bytes, with no stride negative.
bool has_aligned_channels(const ConvTensor& tensor, const TensorExtents& extents);

/// A kernel's entry says what it does through one of these, once. Without `Resources` nothing is launched, and the same
/// calls only add up the scratch memory and the time. The times come from the hardware's rates, checked on an H100.
class ConvQueue {
 public:
  explicit ConvQueue(const ConvProblem& problem, const Resources* resources = nullptr);

  /// Points `tensor` at a copy with aligned channels, which zeros pad to a multiple of `multiple` in each group.
  void copy(ConvTensor& tensor, const TensorExtents& extents, std::int64_t multiple = 1);
  /// The same, if it needs one.
  void align(ConvTensor& tensor, const TensorExtents& extents) {
    if (!has_aligned_channels(tensor, extents)) copy(tensor, extents);
  }
  /// Likewise, of w along the axis that the pass sums over.
  void align_weights(ConvProblem& problem);

  /// Where a kernel puts so many slices of partial sums, which `add_slices` then finishes.
  [[nodiscard]] ConvOutput partial_sums(const ConvProblem& problem, int slices);
  void add_slices(const ConvProblem& problem, const ConvOutput& partials, int slices);
  void store_empty_sums(const ConvProblem& problem);

  /// A kernel whose busiest SM takes so many clocks, and which moves so many bytes to or from memory.
  template <class Params>
  void launch(void (*kernel)(Params), const Params& params, Launch shape, double clocks, double bytes) {
    charge(clocks, bytes);
    if (!launches()) return;
    shape.stream = static_cast<cudaStream_t>(resources_->stream);
    shape.dependent = dependent_;
    if (shape.shared_bytes > 0) allow_shared_memory(reinterpret_cast<const void*>(kernel));
    launch_prepared(kernel, shape, params);
  }

  /// For a launch that the caller makes itself, if this queue `launches`.
  Resources reserve(const Offer& offer);
  [[nodiscard]] bool launches() const { return resources_ != nullptr; }

  [[nodiscard]] const GpuInfo& gpu() const { return gpu_; }
  [[nodiscard]] int sms() const { return max_sms_ > 0 ? min(max_sms_, gpu_.sm_count) : gpu_.sm_count; }
  /// The CTAs that run at once, if an SM's registers allow so many. Under a limit on SMs, each has one.
  [[nodiscard]] int capacity(int per_sm, int shared_bytes) const;
  /// For a kernel whose threads loop over `items`.
  [[nodiscard]] dim3 grid_for(std::int64_t items, int per_cta) const;

  [[nodiscard]] Offer offer(const Schedule& schedule) const { return {schedule, microseconds_, arena_.used()}; }

 private:
  void* take(std::int64_t bytes);
  void allow_shared_memory(const void* kernel) const;
  void charge(double clocks, double bytes);
  [[nodiscard]] Launch step_shape(std::int64_t items, int per_cta) const;

  const GpuInfo& gpu_;
  const Resources* resources_;
  WorkspaceArena arena_;
  int max_sms_;
  bool dependent_;
  double microseconds_ = 0;
};

}  // namespace estoc::detail
