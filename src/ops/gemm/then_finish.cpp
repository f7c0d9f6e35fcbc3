// Any kernel can serve a problem with a gated or FP8 output in two steps: it writes the FP32 result to scratch
// memory, and a quantiser finishes that into D.
#include "core/dispatch.hpp"
#include "ops/gemm/problem.hpp"
#include "ops/quantize/problem.hpp"

namespace estoc::detail {
namespace {

/// Rows start on 16 bytes, as TMA needs.
std::int64_t pitch_of(const GemmProblem& problem) { return round_up(problem.n, 4); }

std::size_t unfinished_bytes(const GemmProblem& problem) {
  const auto floats = static_cast<std::size_t>(problem.layers() * problem.m * pitch_of(problem));
  return round_up(floats * sizeof(float), workspace_alignment);
}

Matrix unfinished_matrix(const GemmProblem& problem, void* data) {
  return {.data = data,
          .type = DType::f32,
          .batch_stride = problem.layers() == 1 ? 0 : problem.m * pitch_of(problem),
          .row_stride = problem.m == 1 ? 0 : pitch_of(problem),
          .column_stride = problem.n == 1 ? 0 : 1};
}

/// A kernel's answers depend on an address only modulo 16, so while planning any aligned one stands for the workspace.
GemmProblem first_step(const GemmProblem& problem, void* unfinished = reinterpret_cast<void*>(workspace_alignment)) {
  GemmProblem step = problem;
  step.d = unfinished_matrix(problem, unfinished);
  step.d_scales = {};
  if (problem.gated()) step.activation = Activation::none;
  step.interleaved = false;
  return step;
}

QuantizeProblem second_step(const GemmProblem& problem, void* unfinished) {
  return {.device = problem.device,
          .batches = problem.layers(),
          .rows = problem.m,
          .columns = problem.d_columns(),
          .x = unfinished_matrix(problem, unfinished),
          .out = {problem.d, problem.d_scales, {.block = 1}, {.block = output_block}},
          .grouping = problem.grouping.along_m() ? problem.grouping : Grouping{},
          .eps = output_amax_floor,
          .reciprocal = true,
          .gated = problem.gated(),
          .limits = problem.limits,
          .gate = problem.gated() ? problem.activation : Activation::swiglu,
          .interleaved = problem.interleaved};
}

double second_step_microseconds(const GemmProblem& problem) {
  const Grouping& grouping = problem.grouping;
  const bool masked = grouping.along_m() && grouping.kind == GroupKind::counts && grouping.expected_rows > 0;
  const std::int64_t rows = problem.layers() * (masked ? min(grouping.expected_rows, problem.m) : problem.m);
  const std::int64_t row_bytes = problem.n * size_of(DType::f32) + problem.d_columns() * size_of(problem.d.type);
  return streaming_microseconds(problem.device, static_cast<double>(rows) * static_cast<double>(row_bytes));
}

class ThenFinish final : public Kernel<GemmProblem> {
 public:
  explicit ThenFinish(const Kernel<GemmProblem>& first)
      : Kernel(first.info().name, first.info().device, first.info().description, first.family(),
               std::string(first.suffix()).append("/then-finish")),
        first_(first) {}

  [[nodiscard]] bool considers(const GemmProblem& problem) const override {
    return problem.gated_or_quantized() && first_.considers(first_step(problem));
  }

  [[nodiscard]] std::string refusal(const GemmProblem& problem) const override {
    return first_.refusal(first_step(problem));
  }

  [[nodiscard]] std::vector<Offer> offers(const GemmProblem& problem) const override {
    std::vector<Offer> all = first_.offers(first_step(problem));
    for (Offer& offer : all) {
      offer.microseconds += second_step_microseconds(problem);
      offer.workspace_bytes += unfinished_bytes(problem);
    }
    return all;
  }

  void run(const GemmProblem& problem, const Schedule& schedule, const Resources& resources) const override {
    std::byte* const unfinished = resources.workspace;
    const QuantizeProblem finishing = second_step(problem, unfinished);
    // The rest of the workspace is the first step's, so the quantiser gets none.
    const Choice<QuantizeProblem> quantizer = plan(finishing, {.call = "gemm", .workspace = std::span<std::byte>()});
    first_.run(first_step(problem, unfinished), schedule, {resources.stream, unfinished + unfinished_bytes(problem)});
    quantizer.kernel->run(finishing, quantizer.offer.schedule, {resources.stream});
  }

  [[nodiscard]] std::string workspace_need(const GemmProblem& problem) const override {
    return message(problem.gated() ? name_of_activation(problem.activation) : "an FP8 output", " needs ",
                   unfinished_bytes(problem), " for the FP32 result of this problem");
  }

 private:
  const Kernel<GemmProblem>& first_;
};

}  // namespace

void add_then_finish(Manifest& manifest) {
  for (const Kernel<GemmProblem>* kernel : manifest.kernels_for<GemmProblem>()) manifest.add<ThenFinish>(*kernel);
}

}  // namespace estoc::detail
