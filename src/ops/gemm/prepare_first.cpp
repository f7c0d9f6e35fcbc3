// Any kernel can serve a problem with `quantize_a`, or with a sparse operand, in two steps: the first writes an
// ordinary operand to scratch memory, and the kernel multiplies that.
#include <estoc/quantize.hpp>

#include "core/dispatch.hpp"
#include "ops/gemm/problem.hpp"
#include "ops/prepack/problem.hpp"
#include "ops/quantize/problem.hpp"

namespace estoc::detail {
namespace {

/// K-major matrices whose rows start on 16 bytes, as TMA needs.
Matrix take_matrices(WorkspaceArena& arena, DType type, std::int64_t count, std::int64_t rows, std::int64_t k) {
  const std::int64_t pitch = round_up(max(k, 1), 16 / size_of(type));
  return matrix_of(
      {arena.take(count * rows * pitch * size_of(type)), type, {count, rows, k}, {rows * pitch, pitch, 1}, {}});
}

struct QuantizedA {
  static constexpr std::string_view suffix = "/quantize-first";
  static constexpr std::string_view cause = "quantize_a";
  static bool applies(const GemmProblem& problem) { return problem.quantize_a.has_value(); }

  QuantizedA(const GemmProblem& problem, WorkspaceArena& arena) : second(problem) {
    const auto [block_rows, block_columns] = *std::exchange(second.quantize_a, {});
    // With counts, each group has rows of its own, even where they are broadcast.
    const bool has_counts = problem.grouping.present() && problem.grouping.kind == GroupKind::counts;
    const std::int64_t count = problem.a.values.batch_stride == 0 && !has_counts ? 1 : problem.batches;
    const ScaleLayout layout = scale_layout({count, problem.m, problem.k}, {block_rows, block_columns});
    const View scales(arena.take(layout.elements * size_of(DType::f32)), DType::f32, layout.shape, layout.strides, {});
    second.a = {take_matrices(arena, DType::e4m3, count, problem.m, problem.k),
                matrix_of(scales),
                {block_rows},
                {block_columns}};
    first = {.device = problem.device,
             .batches = count,
             .rows = problem.m,
             .columns = problem.k,
             .x = problem.a.values,
             .out = second.a,
             .grouping = problem.grouping,
             .eps = QuantizeOptions{}.eps,
             .limits = problem.limits};
  }

  QuantizeProblem first;
  GemmProblem second;
};

/// The sparse operand, of which there is one. Its scales become ordinary ones, for each of its rows.
struct Expanded {
  static constexpr std::string_view suffix = "/expand-first";
  static constexpr std::string_view cause = "a sparse operand";
  static bool applies(const GemmProblem& problem) { return problem.has_sparse_operand(); }

  Expanded(const GemmProblem& problem, WorkspaceArena& arena) : second(problem) {
    const bool is_a = problem.a.sparse != MatrixAxis::none;
    ScaledMatrix& operand = is_a ? second.a : second.b;
    const bool down = operand.sparse == MatrixAxis::rows;
    const ScaledMatrix weight = down ? operand.transposed() : operand;
    auto [rows, columns] = is_a ? std::pair(problem.m, problem.k) : std::pair(problem.k, problem.n);
    if (down) std::swap(rows, columns);
    const std::int64_t count = weight.values.batch_stride == 0 ? 1 : problem.batches;
    const Matrix values = take_matrices(arena, weight.values.type, count, rows, columns);
    const ScaledMatrix dense{values, weight.tensor_scale, {1}, {max(columns, 1)}};
    first = {problem.device, count, rows, columns, SparsifyProblem::Work::expand, {values}, weight, problem.limits};
    operand = down ? dense.transposed() : dense;
    second.constant_b = problem.constant_b && is_a;
  }

  SparsifyProblem first;
  GemmProblem second;
};

template <class Steps>
class PrepareFirst final : public Kernel<GemmProblem> {
 public:
  explicit PrepareFirst(const Kernel<GemmProblem>& kernel)
      : Kernel(kernel.info().name, kernel.info().device, {}, kernel.family(),
               std::string(kernel.suffix()).append(Steps::suffix)),
        kernel_(kernel) {}

  [[nodiscard]] bool considers(const GemmProblem& problem) const override {
    return Steps::applies(problem) && kernel_.considers(Planned(problem).steps.second);
  }

  [[nodiscard]] std::string refusal(const GemmProblem& problem) const override {
    return kernel_.refusal(Planned(problem).steps.second);
  }

  [[nodiscard]] std::vector<Offer> offers(const GemmProblem& problem) const override {
    const Planned planned(problem);
    std::vector<Offer> all = kernel_.offers(planned.steps.second);
    for (Offer& offer : all) {
      offer.microseconds += streaming_microseconds(problem.device, planned.steps.first.bytes());
      offer.workspace_bytes += planned.arena.used();
    }
    return all;
  }

  void run(const GemmProblem& problem, const Schedule& schedule, const Resources& resources) const override {
    const Planned planned(problem, resources.workspace);
    // The rest of the workspace is the second step's, so the first gets none.
    dispatch(planned.steps.first, {.call = "gemm", .stream = resources.stream, .workspace = std::span<std::byte>()});
    kernel_.run(planned.steps.second, schedule, {resources.stream, resources.workspace + planned.arena.used()});
  }

  [[nodiscard]] std::string workspace_need(const GemmProblem& problem) const override {
    return message(Steps::cause, " needs ", offers(problem).front().workspace_bytes, " for this problem");
  }

 private:
  struct Planned {
    /// A kernel's answers depend on an address only modulo 16, so any aligned one can stand for the workspace.
    explicit Planned(const GemmProblem& problem,
                     std::byte* workspace = reinterpret_cast<std::byte*>(workspace_alignment))
        : arena(workspace), steps(problem, arena) {}

    WorkspaceArena arena;
    Steps steps;
  };

  const Kernel<GemmProblem>& kernel_;
};

}  // namespace

void add_prepare_first(Manifest& manifest) {
  for (const Kernel<GemmProblem>* kernel : manifest.kernels_for<GemmProblem>()) {
    manifest.add<PrepareFirst<Expanded>>(*kernel);
  }
  for (const Kernel<GemmProblem>* kernel : manifest.kernels_for<GemmProblem>()) {
    manifest.add<PrepareFirst<QuantizedA>>(*kernel);
  }
}

}  // namespace estoc::detail
