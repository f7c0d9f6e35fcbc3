// The first steps that serve `quantize_a` and sparse operands, on any device.
#include "ops/gemm/prepare_first.hpp"

#include <estoc/quantize.hpp>

#include "core/dispatch.hpp"
#include "ops/gemm/in_panels.hpp"
#include "ops/gemm/panels.hpp"
#include "ops/prepack/problem.hpp"
#include "ops/quantize/problem.hpp"

namespace estoc::detail {
namespace {

/// A first step that is an operation of its own. The rest of the workspace is the second step's, so it gets none.
template <class First>
struct Dispatched {
  [[nodiscard]] double bytes() const { return first.bytes(); }
  void prepare(Stream stream) const {
    dispatch(first, {.call = "gemm", .stream = stream, .workspace = std::span<std::byte>()});
  }

  First first;
};

struct QuantizedA : Dispatched<QuantizeProblem> {
  static constexpr std::string_view suffix = "/quantize-first";
  static constexpr std::string_view cause = "quantize_a";
  static bool applies(const GemmProblem& problem) { return problem.quantize_a.has_value(); }

  QuantizedA(const GemmProblem& problem, WorkspaceArena& arena) : second(problem) {
    const auto [block_rows, block_columns] = *std::exchange(second.quantize_a, {});
    // With counts, each group has rows of its own, even where they are broadcast.
    const bool has_counts = problem.grouping.present() && problem.grouping.kind == GroupKind::counts;
    const std::int64_t count = problem.a.values.batch_stride == 0 && !has_counts ? 1 : problem.batches;
    const std::int64_t rows = problem.rows_in_a();
    ScaleLayout layout = scale_layout({count, rows, problem.k}, {block_rows, block_columns});
    // A gather reads each row's scales one after another, which then share a sector.
    if (problem.a_rows.present()) layout.strides = {0, layout.shape[2], 1};
    const View scales(arena.take(layout.elements * size_of(DType::f32)), DType::f32, layout.shape, layout.strides, {});
    second.a = {
        take_matrices(arena, DType::e4m3, count, rows, problem.k), matrix_of(scales), {block_rows}, {block_columns}};
    first = {.device = problem.device,
             .batches = count,
             .rows = rows,
             .columns = problem.k,
             .x = problem.a.values,
             .out = second.a,
             .grouping = problem.a_rows.present() ? Grouping{} : problem.grouping,
             .eps = QuantizeOptions{}.eps,
             .limits = problem.limits};
  }

  GemmProblem second;
};

/// The sparse operand, of which there is one. Its scales become ordinary ones, for each of its rows.
/// One that has several panels comes here only through `InPanels`.
struct Expanded : Dispatched<SparsifyProblem> {
  static constexpr std::string_view suffix = "/expand-first";
  static constexpr std::string_view cause = "a sparse operand";
  static bool applies(const GemmProblem& problem) {
    return problem.has_sparse_operand() && Panels(problem).count() == 1;
  }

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

  GemmProblem second;
};

}  // namespace

void add_expand_first(Manifest& manifest) {
  for (const Kernel<GemmProblem>* kernel : manifest.kernels_for<GemmProblem>()) {
    manifest.add<InPanels>(manifest.add<PrepareFirst<Expanded>>(*kernel),
                           [](const GemmProblem& problem) { return problem.has_sparse_operand(); });
  }
}

void add_quantize_first(Manifest& manifest) {
  for (const Kernel<GemmProblem>* kernel : manifest.kernels_for<GemmProblem>()) {
    manifest.add<PrepareFirst<QuantizedA>>(*kernel);
  }
}

}  // namespace estoc::detail
