#include <estoc/prepack.hpp>

#include "core/dispatch.hpp"
#include "core/scaled.hpp"
#include "core/scaled_check.hpp"
#include "ops/prepack/layout.hpp"

namespace estoc {
namespace detail {
namespace {

constexpr std::string_view prepack_call = "prepack";
constexpr std::uintptr_t prepacked_alignment = 16;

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

PrepackedLayout layout_at(std::byte* memory, const PrepackProblem& problem, const Scaled& weight,
                          const PrepackOptions& options) {
  return {problem, weight.data.shape(), options.a_dtype, memory};
}

PrepackedLayout stand_in_layout(const PrepackProblem& problem, const Scaled& weight, const PrepackOptions& options) {
  return layout_at(reinterpret_cast<std::byte*>(prepacked_alignment), problem, weight, options);
}

void check_memory(std::span<std::byte> memory, std::size_t needed, const Scaled& weight) {
  const View view(memory.data(), DType::u8, {std::ssize(memory)}, weight.data.device());
  const Argument given{prepack_call, "memory", view};
  require_reachable(given, given);
  if (memory.size() < needed) fail(given.subject(), " has ", memory.size(), " bytes, but the weight needs ", needed);
  if (reinterpret_cast<std::uintptr_t>(memory.data()) % prepacked_alignment != 0) {
    fail(given.subject(), " starts at ", view.data(), ", but it must be aligned to ", prepacked_alignment, " bytes");
  }
  Argument{prepack_call, "weight", weight.data}.for_each_part(
      &weight, [&](const Argument& part) { require_apart(given, part); });
}

/// The parts are not yet written, so they are taken as they are, without the checks of an operand.
PrepackProblem writing(const PrepackedLayout& layout, PrepackProblem problem) {
  const Scaled& parts = layout.parts;
  ScaledMatrix& to = problem.to;
  to = {matrix_of(parts.data), matrix_of(parts.scales), {parts.block[0], parts.origin[0]}, problem.from.columns};
  if (parts.zeros) to.zeros = matrix_of(*parts.zeros);
  if (parts.tensor_scale) to.tensor_scale = matrix_of(*parts.tensor_scale);
  if (parts.group_index) to.group_index = matrix_of(aligned_group_index(parts));
  to.shuffled = layout.shuffled;
  return problem;
}

CallOptions call_options_of(const PrepackOptions& options) { return {prepack_call, options.stream, options.kernel}; }

}  // namespace
}  // namespace detail

std::size_t prepacked_bytes(const Scaled& weight, const PrepackOptions& options) {
  return detail::stand_in_layout(detail::checked_weight(weight, options), weight, options).bytes;
}

Prepacked prepack(const Scaled& weight, const PrepackOptions& options) {
  const detail::PrepackProblem problem = detail::checked_weight(weight, options);
  const std::size_t bytes = detail::stand_in_layout(problem, weight, options).bytes;
  if (options.memory) detail::check_memory(*options.memory, bytes, weight);
  const auto owned = options.memory ? nullptr : std::make_shared<const Buffer>(problem.device, bytes);
  std::byte* const memory = options.memory ? options.memory->data() : static_cast<std::byte*>(owned->data());
  const detail::PrepackedLayout layout = detail::layout_at(memory, problem, weight, options);
  detail::dispatch(detail::writing(layout, problem), detail::call_options_of(options));
  return {layout.parts, layout.shuffled, owned};
}

std::vector<Candidate> prepack_candidates(const Scaled& weight, const PrepackOptions& options) {
  const detail::PrepackProblem problem = detail::checked_weight(weight, options);
  return detail::candidates(detail::writing(detail::stand_in_layout(problem, weight, options), problem),
                            detail::call_options_of(options));
}

}  // namespace estoc
