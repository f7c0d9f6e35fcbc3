#include "ops/conv/cuda/queue.hpp"

#include <algorithm>

#include "cuda/pdl.hpp"
#include "ops/conv/cuda/steps.hpp"
#include "ops/gemm/cuda/portable_gemm.hpp"

namespace estoc::detail {
namespace {

TensorExtents extents_along(const ConvProblem& problem, std::int64_t outer, std::int64_t ConvAxis::*extent,
                            std::int64_t channels) {
  const auto& [depth, rows, columns] = problem.axes;
  return {{outer, depth.*extent, rows.*extent, columns.*extent}, problem.groups, channels};
}

std::int64_t output_columns(const ConvProblem& problem) { return problem.groups * problem.filters; }

}  // namespace

TensorExtents TensorExtents::of_x(const ConvProblem& problem) {
  return extents_along(problem, problem.images, &ConvAxis::input, problem.channels);
}

TensorExtents TensorExtents::of_y(const ConvProblem& problem) {
  return extents_along(problem, problem.images, &ConvAxis::output, problem.filters);
}

TensorExtents TensorExtents::of_w(const ConvProblem& problem) {
  return problem.pass == ConvPass::input_gradient
             ? extents_along(problem, problem.channels, &ConvAxis::filter, problem.filters)
             : extents_along(problem, problem.filters, &ConvAxis::filter, problem.channels);
}

bool has_aligned_channels(const ConvTensor& tensor, const TensorExtents& extents) {
  const std::int64_t vector = 16 / size_of(tensor.type);
  for (const std::int64_t stride : {tensor.outer, tensor.space[0], tensor.space[1], tensor.space[2], tensor.group}) {
    if (stride < 0 || stride % vector != 0) return false;
  }
  return is_aligned(tensor.data, 16) && (tensor.channel == 1 || extents.groups * extents.channels == 1);
}

ConvQueue::ConvQueue(const ConvProblem& problem, const Resources* resources)
    : gpu_(gpu::usable(problem.device)),
      resources_(resources),
      arena_(resources == nullptr ? nullptr : resources->workspace),
      max_sms_(problem.limits.max_sms),
      dependent_(supports_pdl(problem.device)) {}

void ConvQueue::copy(ConvTensor& tensor, const TensorExtents& extents, std::int64_t multiple) {
  const int bytes = size_of(tensor.type), width = 16 / bytes;
  const std::int64_t group_vectors = ceil_div(round_up(extents.channels, multiple), width);
  const std::int64_t site_vectors = extents.groups * group_vectors;
  struct Axis {
    std::int64_t extent, from, to;
  } axes[Digits::count];
  std::int64_t vectors = site_vectors;
  for (int place = Digits::count - 1; place >= 0; vectors *= extents.sites[place--]) {
    const std::int64_t extent = extents.sites[place];
    axes[place] = {extent, place == 0 ? tensor.outer : tensor.space[place - 1], extent > 1 ? vectors : 0};
  }
  const ConvTensor packed{.data = take(16 * vectors),
                          .type = tensor.type,
                          .outer = axes[0].to * width,
                          .space = {axes[1].to * width, axes[2].to * width, axes[3].to * width},
                          .group = extents.groups > 1 ? group_vectors * width : 0,
                          .channel = 1};
  const ConvTensor source = std::exchange(tensor, packed);
  charge(0, 2.0 * 16 * static_cast<double>(vectors));
  if (!launches()) return;

  // The sites are walked in the source's order, so that the loads coalesce. The stores are whole sectors in any order.
  std::ranges::stable_sort(axes, std::greater(),
                           [](const Axis& axis) { return axis.extent == 1 ? INT64_MAX : std::abs(axis.from); });
  const int together = std::abs(axes[3].from) < std::abs(source.channel) ? ChannelCopy::sites_together : 1;
  const IndexAxes sites{{axes[0].extent, axes[1].extent, axes[2].extent, axes[3].extent},
                        {{axes[0].from, axes[1].from, axes[2].from, axes[3].from}}};
  const ChannelCopy params{.from = source.data,
                           .to = packed.data,
                           .element_bytes = bytes,
                           .sites = sites.numbering(),
                           .site_count = static_cast<int>(sites.count()),
                           .from_strides = sites.strides,
                           .to_strides = {{axes[0].to, axes[1].to, axes[2].to, axes[3].to}},
                           .group_stride = source.group,
                           .channel_stride = source.channel,
                           .channels = static_cast<int>(extents.channels),
                           .group_vectors = divisor_of(group_vectors),
                           .site_vectors = FastDivisor(static_cast<std::uint64_t>(site_vectors)),
                           .site_shift = floor_log2(together),
                           .items = round_up(sites.count(), together) * site_vectors};
  copy_channels(params, step_shape(params.items, conv_step_threads));
}

void ConvQueue::align_weights(ConvProblem& problem) {
  const bool transposes = problem.pass == ConvPass::input_gradient;
  ConvTensor w = transposes ? problem.w.transposed() : problem.w;
  align(w, TensorExtents::of_w(problem));
  problem.w = transposes ? w.transposed() : w;
}

ConvOutput ConvQueue::partial_sums(const ConvProblem& problem, int slices) {
  const std::int64_t elements = problem.output_elements();
  return {.d = {take(slices * elements * 4), {{output_columns(problem)}}, 1},
          .type = is_integer(problem.output().type) ? DType::s32 : DType::f32,
          .run = problem.filters % ConvOutput::widest_run == 0 ? ConvOutput::widest_run : 1,
          .slice_stride = elements};
}

void ConvQueue::add_slices(const ConvProblem& problem, const ConvOutput& partials, int slices) {
  charge(0, 4.0 * slices * static_cast<double>(partials.slice_stride));
  if (!launches()) return;
  const ConvSums sums{Slices::of(partials.d.data, slices, partials.slice_stride), divisor_of(output_columns(problem)),
                      output_of(problem)};
  add_conv_slices(sums, step_shape(partials.slice_stride, sums.lanes.outputs()));
}

void ConvQueue::store_empty_sums(const ConvProblem& problem) {
  charge(0, static_cast<double>(problem.output_elements()) * size_of(problem.output().type));
  if (!launches()) return;
  const ConvOutput output = output_of(problem);
  const int run = output.run == ConvOutput::widest_run ? output.run : 1;
  const int each = output_columns(problem) / run % 32 == 0 ? 4 : 1;
  const EmptySums sums{problem.output_elements() / run / each,
                       FastDivisor(static_cast<std::uint64_t>(output_columns(problem) / run / each)), each, output};
  detail::store_empty_sums(sums, step_shape(sums.runs, conv_step_threads));
}

Resources ConvQueue::reserve(const Offer& offer) {
  microseconds_ += offer.microseconds;
  void* const workspace = take(static_cast<std::int64_t>(offer.workspace_bytes));
  return {launches() ? resources_->stream : nullptr, static_cast<std::byte*>(workspace)};
}

int ConvQueue::capacity(int per_sm, int shared_bytes) const {
  return sms() < gpu_.sm_count ? sms() : gpu_.sm_count * resident_ctas(gpu_, per_sm, shared_bytes);
}

dim3 ConvQueue::grid_for(std::int64_t items, int per_cta) const {
  return {static_cast<unsigned>(min(ceil_div(items, per_cta), sms() < gpu_.sm_count ? sms() : INT32_MAX))};
}

/// An estimate never reads it, but asks whether a tensor is present and aligned.
void* ConvQueue::take(std::int64_t bytes) {
  alignas(16) static std::byte anywhere[1];
  void* const piece = arena_.take(bytes);
  return launches() ? piece : anywhere;
}

/// Always the most, so that another thread's launch never lowers it.
void ConvQueue::allow_shared_memory(const void* kernel) const {
  const auto most = static_cast<int>(gpu_.shared_bytes_per_block);
  check_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most),
             "opting in to shared memory");
}

void ConvQueue::charge(double clocks, double bytes) {
  static constexpr CostCoefficients c;
  constexpr double launch_microseconds = 3, memory_slowdown = 1.15;
  const Pricing pricing{gpu_, 0, c};
  microseconds_ += launch_microseconds +
                   bottleneck(c.body_sharpness,
                              {pricing.microseconds_of(clocks), memory_slowdown * pricing.microseconds_to_move(bytes)});
}

Launch ConvQueue::step_shape(std::int64_t items, int per_cta) const {
  return {.grid = grid_for(items, per_cta),
          .stream = static_cast<cudaStream_t>(resources_->stream),
          .dependent = dependent_};
}

}  // namespace estoc::detail
