#include "ops/gemm/cuda/hopper/custom_kernel.hpp"

#include <bit>

#include <estoc/tile/launch.hpp>

#include "core/message.hpp"
#include "ops/gemm/cuda/kernel_arguments.hpp"

namespace estoc::detail {
namespace {

/// Enough that each has one round of loads, but so few that neighbouring lines still share a sector. It does not depend
/// on the number of lines, so neither do a row's bits.
KLanes lanes_for(std::int64_t parts, ExtraRole role) {
  const int most = role == ExtraRole::reduce_all ? KLanes::threads : KLanes::threads / 8;
  const auto wanted = static_cast<unsigned>(min(ceil_div(parts, PartialResults::unroll), most));
  return KLanes::of(static_cast<int>(std::bit_ceil(wanted)), false);
}

}  // namespace

CustomKernel::CustomKernel(const CustomInstance& instance)
    : Kernel(name_and_description(instance.gemm).first, Device::Kind::cuda, {}),
      instance_(instance),
      gemm_(instance.gemm) {}

std::string CustomKernel::refusal(const GemmProblem& problem) const {
  const Arithmetic needed = KernelProblem(problem).arithmetic;
  const Arithmetic compiled = arithmetic_of(gemm_.config());
  if (needed == compiled) return gemm_.refusal(problem);
  return message("a is ", name_of(problem.a.values.type), " and b is ", name_of(problem.b.values.type), ", which ",
                 problem.a.scales.present() || problem.b.scales.present() ? "with their scales " : "",
                 "need a product in ", needed.name(), ", but the template's type gives one in ", compiled.name());
}

std::vector<Offer> CustomKernel::offers(const GemmProblem& problem) const {
  WorkspaceArena arena(nullptr);
  for (const ExtraKind& kind : extras()) {
    if (is_reduced(kind.role)) static_cast<void>(reduction_params(problem, kind, arena));
  }
  std::vector<Offer> all = gemm_.offers(problem);
  for (Offer& offer : all) offer.workspace_bytes += arena.used();
  return all;
}

void CustomKernel::run(const GemmProblem& problem, const Schedule& schedule, const Resources& resources) const {
  const auto& custom = *static_cast<const CustomProblem*>(problem.functor);
  const KernelProblem product(problem);
  WorkspaceArena arena(resources.workspace);
  for (std::size_t index = 0; index < extras().size(); ++index) {
    const ExtraKind& kind = extras()[index];
    custom.call.params[index] = is_reduced(kind.role) ? reduction_params(problem, kind, arena)
                                                      : tensor_params(product, kind.role, custom.extras[index].matrix);
  }
  if (instance_.d_is_last_extra) custom.call.params.back() = tensor_params(product, ExtraRole::output, problem.d);

  GemmProblem with_functor = problem;
  with_functor.functor = custom.call.functor;
  gemm_.run(with_functor, schedule, {resources.stream, resources.workspace + arena.used()});
  combine_partials(custom, resources.stream);
}

void CustomKernel::combine_partials(const CustomProblem& custom, Stream stream) const {
  const GemmProblem& problem = custom.product;
  for (std::size_t index = 0; index < extras().size(); ++index) {
    const ExtraKind& kind = extras()[index];
    if (!is_reduced(kind.role)) continue;
    const CheckedExtra& extra = custom.extras[index];
    PartialResults params = partial_results(problem, kind.role);
    if (!extra.per_batch) params.parts *= std::exchange(params.batches, 1);
    params.partials = custom.call.params[index].partials;
    params.lanes = lanes_for(params.parts, kind.role);
    params.results = kind.role == ExtraRole::reduce_per_row ? extra.matrix.transposed() : extra.matrix;

    const std::int64_t ctas = ceil_div(params.batches * params.lines, params.lanes.outputs());
    if (ctas == 0) continue;
    const gpu::DeviceScope current(problem.device);
    const int limit = problem.limits.max_sms > 0 ? problem.limits.max_sms : INT32_MAX;
    const Launch shape{.grid = {static_cast<unsigned>(min(ctas, limit))},
                       .block = {KLanes::threads},
                       .shared_bytes = KLanes::threads * kind.state_bytes,
                       .stream = static_cast<cudaStream_t>(stream),
                       .dependent = true};
    check_cuda(kind.combine(LaunchConfig(shape).config, params), "launching a kernel");
  }
}

/// Only their extents.
PartialResults CustomKernel::partial_results(const GemmProblem& problem, ExtraRole role) const {
  const std::int64_t down = ceil_div(problem.m, instance_.chunk_box.rows);
  const std::int64_t across = ceil_div(problem.n, gemm_.config().tile_n);
  if (role == ExtraRole::reduce_per_row) return {.batches = problem.batches, .parts = across, .lines = problem.m};
  if (role == ExtraRole::reduce_per_column) return {.batches = problem.batches, .parts = down, .lines = problem.n};
  return {.batches = problem.batches, .parts = down * across, .lines = 1};
}

ExtraParams CustomKernel::reduction_params(const GemmProblem& problem, const ExtraKind& kind,
                                           WorkspaceArena& arena) const {
  const PartialResults extents = partial_results(problem, kind.role);
  ExtraParams params{};
  params.partials = arena.take(extents.batches * extents.parts * extents.lines * kind.state_bytes);
  params.parts = extents.parts;
  return params;
}

ExtraParams CustomKernel::tensor_params(const KernelProblem& problem, ExtraRole role, const Matrix& matrix) const {
  ExtraParams params{};
  params.io = epilogue_matrix(problem, matrix, problem.n);
  params.by_tma = suits_tma(matrix, problem.m, problem.n, problem.batches);
  if (role != ExtraRole::output) return params;
  // TMA clips a row only at a multiple of 16 bytes.
  params.by_tma = params.by_tma && size_of(matrix.type) == 2 && problem.n % 8 == 0;
  if (params.by_tma) {
    params.map = make_tensor_map(source_of(matrix, problem.m, problem.n, problem.batches), instance_.chunk_box);
  }
  return params;
}

}  // namespace estoc::detail
