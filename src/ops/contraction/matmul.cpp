#include "ops/contraction/matmul.hpp"

#include "core/message.hpp"
#include "ops/gemm/call.hpp"

namespace estoc::detail {
namespace {

class MatmulCheck {
 public:
  MatmulCheck(const Product& product, const GemmOptions& options)
      : product_(product),
        options_(options),
        a_(product.argument("a", product.a.data())),
        b_(product.argument("b", product.b.data())),
        d_(product.argument("d", product.d.data())),
        has_rows_(a_.view.rank() > 1),
        has_columns_(b_.view.rank() > 1),
        matrix_axes_(int{has_rows_} + int{has_columns_}) {}

  [[nodiscard]] Contraction contraction() const {
    check_ranks();
    check_extents();
    Contraction result{checked_operands(product_, options_)};
    require_foldable(a_, result.operands.a);
    require_foldable(b_, result.operands.b);
    result.axes = axes_of(result.operands);
    result.simplify_empty_sum();
    return result;
  }

 private:
  [[nodiscard]] bool gated() const { return is_gated(options_.activation); }
  [[nodiscard]] const char* activation_name() const { return name_of_activation(options_.activation); }
  [[nodiscard]] std::int64_t rows() const { return has_rows_ ? a_.rows() : 1; }
  [[nodiscard]] std::int64_t columns() const { return has_columns_ ? b_.columns() : 1; }

  void check_ranks() const {
    if (options_.a_rows || options_.d_rows) {
      fail(a_.subject(), " is ", a_.view.shape(), " and b is ", b_.view.shape(), ", but with ",
           options_.a_rows ? "a_rows" : "d_rows", " each operand must be a real matrix of 2 axes");
    }
    for (const auto& [argument, operand] : {std::pair{&a_, product_.a}, std::pair{&b_, product_.b}}) {
      if (argument->view.rank() == 0) fail(argument->subject(), " is a scalar, but it must have at least 1 axis");
      if (argument->view.rank() == 1 && (operand.scaled() != nullptr || product_.d.scaled() != nullptr)) {
        fail(argument->subject(), " is ", argument->view.shape(), ", but it must have at least 2 axes, since ",
             operand.scaled() != nullptr ? "it" : "d", " has scales");
      }
    }
  }

  void check_extents() const {
    require_enumerator(product_.call, "activation", options_.activation, Activation::clamped_swiglu,
                       "estoc::Activation");
    if (a_.columns() != (has_columns_ ? b_.rows() : b_.view.shape()[0])) {
      fail(a_.subject(), " is ", a_.view.shape(), " and b is ", b_.view.shape(),
           ", but b must have as many rows as a has columns");
    }
    if (gated() && columns() % 2 != 0) {
      fail(b_.subject(), " is ", b_.view.shape(), ", but ", activation_name(), " needs an even number of columns");
    }
    Dims shape = batch_shape(d_.view, matrix_axes_);
    if (has_rows_) shape.push_back(rows());
    if (has_columns_) shape.push_back(gated() ? columns() / 2 : columns());
    if (d_.view.shape() != shape) {
      fail(d_.subject(), " is ", d_.view.shape(), ", but for ", gated() ? message(activation_name(), " of ") : "",
           "the product of ", a_.view.shape(), " and ", b_.view.shape(), " it must be ", shape);
    }
    require_batches_of(a_, d_, matrix_axes_);
    require_batches_of(b_, d_, matrix_axes_);
  }

  /// Batch axes have strides in an operand's values and scales, but not in its other parts.
  static void require_foldable(const Argument& argument, const ScaledMatrix& matrix) {
    if (matrix.is_values_and_scales() || argument.view.rank() == 2) return;
    fail<Error::Kind::unsupported>(argument.subject(), " is ", argument.view.shape(),
                                   ", but a batch of narrow or sparse weights needs every operand to have 2 or 3 axes");
  }

  /// `in_a`, `in_b` and `in_d` count from each operand's end, and are 0 if it lacks the axis.
  [[nodiscard]] ContractionAxis axis_at(const GemmProblem& operands, std::int64_t extent, int in_a, int in_b,
                                        int in_d) const {
    ContractionAxis axis{extent};
    const auto take = [&](Operand operand, int from_end, Slot values, Slot scales) {
      if (from_end == 0) return;
      axis.strides[values] = stride_from_end(operand.data(), from_end);
      if (operand.scaled() != nullptr) axis.strides[scales] = stride_from_end(operand.scaled()->scales, from_end);
    };
    take(product_.a, in_a, slot_a, slot_a_scales);
    take(product_.b, in_b, slot_b, slot_b_scales);
    take(product_.d, in_d, slot_d, slot_d_scales);
    if (in_d > 0 && product_.c && operands.c.present()) axis.strides[slot_c] = stride_from_end(*product_.c, in_d);
    return axis;
  }

  [[nodiscard]] std::vector<ContractionAxis> axes_of(const GemmProblem& operands) const {
    std::vector<ContractionAxis> axes;
    axes.reserve(d_.view.rank() + 3);
    const auto add = [&](ContractionAxis axis, Role role, bool pinned) {
      axis.role = role;
      axis.pinned = pinned;
      axes.push_back(axis);
    };
    add(axis_at(operands, a_.columns(), 1, has_columns_ ? 2 : 1, 0), Role::k, false);
    if (has_rows_) {
      // A scale for each row has a stride along M like any other array.
      const std::int64_t block_rows = operands.quantize_a ? (*operands.quantize_a)[0] : operands.a.rows.block;
      add(axis_at(operands, rows(), 2, 0, matrix_axes_), Role::m,
          block_rows != 1 || !operands.a.is_values_and_scales());
    }
    const bool counts_columns = product_.b.scaled() != nullptr || product_.bias || operands.gated_or_quantized();
    add(has_columns_ ? axis_at(operands, columns(), 0, 1, 1) : ContractionAxis{}, Role::n, counts_columns);
    for (int batch = 1; batch <= d_.view.rank() - matrix_axes_; ++batch) {
      const int in_d = matrix_axes_ + batch;
      axes.push_back(axis_at(operands, d_.view.shape()[d_.view.rank() - in_d], 2 + batch, 2 + batch, in_d));
      axes.back().classify();
    }
    return axes;
  }

  const Product& product_;
  const GemmOptions& options_;
  Argument a_;
  Argument b_;
  Argument d_;
  bool has_rows_;
  bool has_columns_;
  int matrix_axes_;  // Of D.
};

}  // namespace

Contraction checked_matmul(Operand a, Operand b, Operand d, const GemmOptions& options) {
  const Product product{"gemm", a, b, d, options.c, options.bias};
  return MatmulCheck(product, options).contraction();
}

}  // namespace estoc::detail
