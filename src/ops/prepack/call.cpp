#include <estoc/prepack.hpp>

#include "core/dispatch.hpp"
#include "core/scaled.hpp"
#include "core/scaled_check.hpp"
#include "ops/prepack/layout.hpp"
#include "ops/prepack/sorted_groups.hpp"

namespace estoc {
namespace detail {
namespace {

constexpr std::string_view prepack_call = "prepack";

/// The problem has no `to` yet.
PrepackProblem checked_weight(const Scaled& weight, const PrepackOptions& options) {
  const Argument codes{prepack_call, "weight", weight.data};
  require_matrix(codes);
  require_codes(codes);
  require_reachable(codes, codes);
  const ScaledMatrix from = checked_scaled_matrix(codes, weight);
  if (depth_axis(weight) == MatrixAxis::rows && codes.columns() > 1) {
    fail(codes.subject(), ".block is ", Dims{weight.block[0], weight.block[1]},
         ", but a weight is [N, K], with its blocks along K; transpose it after prepacking");
  }
  if (from.tensor_scale.column_stride != 0) {
    fail(codes.subject(), ".tensor_scale is ", weight.tensor_scale->shape(), ", but it must not change along K");
  }
  constexpr std::array activations{DType::f32, DType::f16, DType::bf16, DType::e4m3, DType::s8};
  if (std::ranges::find(activations, options.a_dtype) == activations.end()) {
    fail<Error::Kind::type>(prepack_call, ": a_dtype is ", options.a_dtype,
                            ", but it must be f32, f16, bf16, e4m3 or s8");
  }
  require_not_negative(prepack_call, "max_threads", options.max_threads);
  return {.device = weight.data.device(),
          .batches = codes.batches(),
          .rows = codes.rows(),
          .columns = codes.columns(),
          .from = from,
          .limits = {options.max_threads}};
}

/// The parts are not yet written, so they are taken as they are, without the checks of an operand.
PrepackProblem writing(const PrepackedLayout& layout, PrepackProblem problem) {
  const Scaled& parts = layout.parts;
  ScaledMatrix& to = problem.to;
  to = {matrix_of(parts.data), matrix_of(parts.scales), {parts.block[0], parts.origin[0]}, problem.from.columns};
  if (parts.zeros) to.zeros = matrix_of(*parts.zeros);
  if (parts.tensor_scale) to.tensor_scale = matrix_of(*parts.tensor_scale);
  if (parts.group_index) to.group_index = matrix_of(aligned_group_index(parts));
  to.shuffled = layout.packing.axis;
  to.for_fp8 = layout.packing.for_fp8;
  to.sorted = layout.packing.sorted;
  return problem;
}

/// Whether groups can be sorted depends on the index's values, so there is room for either layout.
std::size_t most_bytes(const PrepackProblem& problem, const Scaled& weight, DType a_dtype) {
  const auto bytes = [&](bool sorted) {
    return PrepackedLayout(problem, a_dtype, sorted, PartArena(weight.data)).bytes;
  };
  return max(bytes(false), bytes(SortedGroups::may_suit(problem)));
}

CallOptions call_options_of(const PrepackOptions& options) { return {prepack_call, options.stream, options.kernel}; }

}  // namespace
}  // namespace detail

using detail::PartArena;
using detail::PrepackedLayout;

std::size_t prepacked_bytes(const Scaled& weight, const PrepackOptions& options) {
  return detail::most_bytes(detail::checked_weight(weight, options), weight, options.a_dtype);
}

Prepacked prepack(const Scaled& weight, const PrepackOptions& options) {
  const detail::PrepackProblem problem = detail::checked_weight(weight, options);
  const std::size_t bytes = detail::most_bytes(problem, weight, options.a_dtype);
  const detail::PartMemory memory({detail::prepack_call, "weight", weight.data}, &weight, options.memory, bytes);
  const detail::gpu::DeviceScope scope(problem.device);
  const auto sorted = detail::SortedGroups::of(problem, options.stream);
  const PrepackedLayout layout(problem, options.a_dtype, sorted.has_value(), PartArena(weight.data, memory.start));
  const detail::PrepackProblem writing = detail::writing(layout, problem);
  const auto set_index = [&](std::span<const std::int32_t> numbers) {
    detail::gpu::copy_and_wait(writing.to.group_index.data, numbers.data(), numbers.size_bytes(), options.stream);
  };
  if (sorted) set_index(sorted->order);
  detail::dispatch(writing, detail::call_options_of(options));
  if (sorted) set_index(sorted->positions);
  return {layout.parts, layout.packing, memory.owned};
}

std::vector<Candidate> prepack_candidates(const Scaled& weight, const PrepackOptions& options) {
  const detail::PrepackProblem problem = detail::checked_weight(weight, options);
  const PrepackedLayout layout(problem, options.a_dtype, false, PartArena(weight.data));
  return detail::candidates(detail::writing(layout, problem), detail::call_options_of(options));
}

}  // namespace estoc
