// Any kernel can serve a problem with `quantize_a` in two steps: a quantiser writes A's codes and scales to scratch
// memory, and the kernel multiplies those.
#include <estoc/quantize.hpp>

#include "core/dispatch.hpp"
#include "ops/gemm/problem.hpp"
#include "ops/quantize/problem.hpp"

namespace estoc::detail {
namespace {

/// A in scratch memory, in the layout that the kernels read fastest, and the two steps that meet there.
class QuantizedA {
 public:
  /// A kernel's answers depend on an address only modulo 16, so while planning any aligned one stands for the
  /// workspace.
  explicit QuantizedA(const GemmProblem& problem,
                      std::byte* workspace = reinterpret_cast<std::byte*>(workspace_alignment))
      : problem_(problem),
        arena_(workspace),
        matrices_(problem.a.values.batch_stride == 0 && !has_counts() ? 1 : problem.batches) {
    const auto [block_rows, block_columns] = problem.quantize_a.value_or(std::array<std::int64_t, 2>{1, 1});
    const Dims shape{matrices_, problem.m, problem.k};
    const std::int64_t pitch = round_up(max(problem.k, 1), 16);
    const ScaleLayout layout = scale_layout(shape, {block_rows, block_columns});
    const View codes(arena_.take(matrices_ * problem.m * pitch), DType::e4m3, shape, {problem.m * pitch, pitch, 1}, {});
    const View scales(arena_.take(layout.elements * size_of(DType::f32)), DType::f32, layout.shape, layout.strides, {});
    a_ = {matrix_of(codes), matrix_of(scales), {block_rows}, {block_columns}};
  }

  [[nodiscard]] std::size_t bytes() const { return arena_.used(); }

  [[nodiscard]] QuantizeProblem quantizing() const {
    return {.device = problem_.device,
            .batches = matrices_,
            .rows = problem_.m,
            .columns = problem_.k,
            .x = problem_.a.values,
            .out = a_,
            .grouping = problem_.grouping,
            .eps = QuantizeOptions{}.eps,
            .limits = problem_.limits};
  }

  [[nodiscard]] GemmProblem multiplying() const {
    GemmProblem step = problem_;
    step.a = a_;
    step.quantize_a.reset();
    return step;
  }

 private:
  /// Each group then has rows of its own, even where they are broadcast.
  [[nodiscard]] bool has_counts() const {
    return problem_.grouping.present() && problem_.grouping.kind == GroupKind::counts;
  }

  const GemmProblem& problem_;
  WorkspaceArena arena_;
  std::int64_t matrices_;
  ScaledMatrix a_;
};

class QuantizeFirst final : public Kernel<GemmProblem> {
 public:
  explicit QuantizeFirst(const Kernel<GemmProblem>& second)
      : Kernel(second.info().name, second.info().device, {}, second.family(),
               std::string(second.suffix()) + "/quantize-first"),
        second_(second) {}

  [[nodiscard]] bool considers(const GemmProblem& problem) const override {
    return problem.quantize_a && second_.considers(QuantizedA(problem).multiplying());
  }

  [[nodiscard]] std::string refusal(const GemmProblem& problem) const override {
    return second_.refusal(QuantizedA(problem).multiplying());
  }

  [[nodiscard]] std::vector<Offer> offers(const GemmProblem& problem) const override {
    const QuantizedA a(problem);
    std::vector<Offer> all = second_.offers(a.multiplying());
    for (Offer& offer : all) {
      offer.microseconds += streaming_microseconds(problem.device, a.quantizing().bytes());
      offer.workspace_bytes += a.bytes();
    }
    return all;
  }

  void run(const GemmProblem& problem, const Schedule& schedule, const Resources& resources) const override {
    const QuantizedA a(problem, resources.workspace);
    // The rest of the workspace is the second step's, so the quantiser gets none.
    dispatch(a.quantizing(), {.call = "gemm", .stream = resources.stream, .workspace = std::span<std::byte>()});
    second_.run(a.multiplying(), schedule, {resources.stream, resources.workspace + a.bytes()});
  }

  [[nodiscard]] std::string workspace_need(const GemmProblem& problem) const override {
    return message("quantize_a needs ", offers(problem).front().workspace_bytes, " for this problem");
  }

 private:
  const Kernel<GemmProblem>& second_;
};

}  // namespace

void add_quantize_first(Manifest& manifest) {
  for (const Kernel<GemmProblem>* kernel : manifest.kernels_for<GemmProblem>()) manifest.add<QuantizeFirst>(*kernel);
}

}  // namespace estoc::detail
