// Batches that share one operand, as `x @ w` has them for an x of [batch, tokens, features], are often one large
// product. Any kernel can serve them as that, and then reads the shared operand once and fills its tiles.
#include "core/manifest.hpp"
#include "ops/gemm/problem.hpp"
#include "ops/gemm/row_copy.hpp"

namespace estoc::detail {
namespace {

/// Makes a matrix's batches of so many rows into one, if their strides allow it.
bool fold_rows(Matrix& matrix, std::int64_t rows) {
  if (rows == 1) matrix.row_stride = matrix.batch_stride;
  return std::exchange(matrix.batch_stride, 0) == rows * matrix.row_stride;
}

bool fold_columns(Matrix& matrix, std::int64_t columns) {
  Matrix transposed = matrix.transposed();
  const bool folds = fold_rows(transposed, columns);
  matrix = transposed.transposed();
  return folds;
}

/// Scales fold too if no block would span two batches.
bool fold_rows(ScaledMatrix& matrix, std::int64_t rows) {
  if (!matrix.is_values_and_scales() || !fold_rows(matrix.values, rows)) return false;
  if (!matrix.scales.present()) return true;
  const std::int64_t blocks = matrix.rows.count(rows);
  if (blocks == 1) matrix.rows = {.block = rows};
  return matrix.rows.origin == 0 && rows % matrix.rows.block == 0 && fold_rows(matrix.scales, blocks);
}

bool is_shared(const ScaledMatrix& operand) {
  return (operand.values.batch_stride | operand.scales.batch_stride | operand.zeros.batch_stride |
          operand.tensor_scale.batch_stride | operand.group_index.batch_stride) == 0;
}

/// The batches as more rows or else as more columns, if they can be either.
std::optional<GemmProblem> folded(const GemmProblem& given) {
  if (given.batches == 1 || given.grouping.present()) return std::nullopt;
  GemmProblem problem = given;
  problem.batches = 1;
  if (is_shared(given.b)) {
    problem.m *= given.batches;
    const bool blocks_fit = !given.quantize_a || given.m % (*given.quantize_a)[0] == 0;
    const bool folds = blocks_fit && fold_rows(problem.a, given.m) && fold_rows(problem.c, given.m) &&
                       fold_rows(problem.d, given.m) && fold_rows(problem.d_scales, given.m);
    return folds ? std::optional(problem) : std::nullopt;
  }
  if (!is_shared(given.a) || given.gated_or_quantized()) return std::nullopt;
  problem.n *= given.batches;
  ScaledMatrix b = given.b.transposed();
  const bool folds = fold_rows(b, given.n) && fold_columns(problem.c, given.n) && fold_columns(problem.d, given.n) &&
                     fold_columns(problem.bias, given.n);
  problem.b = b.transposed();
  return folds ? std::optional(problem) : std::nullopt;
}

class Folded final : public Kernel<GemmProblem> {
 public:
  explicit Folded(const Kernel<GemmProblem>& whole)
      : Kernel(whole.info().name, whole.info().device, {}, whole.family(), std::string(whole.suffix()) + "/folded"),
        whole_(whole) {}

  [[nodiscard]] bool considers(const GemmProblem& problem) const override {
    return whole_.considers(problem) && folded(problem).has_value();
  }
  [[nodiscard]] std::string refusal(const GemmProblem& problem) const override {
    return whole_.refusal(as_one(problem));
  }
  [[nodiscard]] std::vector<Offer> offers(const GemmProblem& problem) const override {
    return whole_.offers(as_one(problem));
  }
  void run(const GemmProblem& problem, const Schedule& schedule, const Resources& resources) const override {
    whole_.run(as_one(problem), schedule, resources);
  }
  [[nodiscard]] std::string workspace_need(const GemmProblem& problem) const override {
    return whole_.workspace_need(problem);
  }

 private:
  static GemmProblem as_one(const GemmProblem& problem) { return folded(problem).value_or(problem); }

  const Kernel<GemmProblem>& whole_;
};

}  // namespace

void add_folded(Manifest& manifest) {
  for (const Kernel<GemmProblem>* kernel : manifest.kernels_for<GemmProblem>()) {
    // Rows are picked only where there is one batch.
    const bool for_one_batch = kernel->suffix().find(copy_rows_suffix) != std::string_view::npos;
    if (kernel->family() != Family::reference && !for_one_batch) manifest.add<Folded>(*kernel);
  }
}

}  // namespace estoc::detail
