// From a call's views to a `GemmProblem`, and on to the dispatcher. A `gemm` that is not one batch of real matrices
// gets there as a contraction.
#include "ops/gemm/call.hpp"

#include "core/dispatch.hpp"
#include "core/group_check.hpp"
#include "core/row_check.hpp"
#include "core/scaled_check.hpp"
#include "ops/contraction/matmul.hpp"
#include "ops/contraction/plan.hpp"
#include "ops/gemm/check.hpp"

namespace estoc {
namespace detail {
namespace {

class ProductCheck : ProductRules {
 public:
  using ProductRules::ProductRules;

  [[nodiscard]] GemmProblem problem() const {
    GemmProblem problem = GemmProblem::with_options(product_.call, options_);
    check_shapes();
    check_types();
    if (product_.groups != nullptr) {
      problem.grouping = checked_groups(*product_.groups);
    } else {
      require_batches_of(a_, d_);
      require_batches_of(b_, d_);
    }
    problem.batches = product_.groups != nullptr ? problem.grouping.groups : d_.batches();
    problem.m = product_rows();
    problem.n = b_.columns();
    problem.k = a_.columns();
    add_operands(problem);
    add_row_indices(problem);
    // Its scales are rescaled together along all of K, where another group's NaN would spoil them.
    if (problem.grouping.along_k() &&
        (problem.a.shuffled != MatrixAxis::none || problem.b.shuffled != MatrixAxis::none)) {
      fail<Error::Kind::unsupported>(product_.call, ": an operand is prepacked, but with k_ends neither may be");
    }
    return problem;
  }

  [[nodiscard]] GemmProblem operands() const {
    GemmProblem problem = GemmProblem::with_options(product_.call, options_);
    for (const Argument* argument : {&a_, &b_, &d_}) require_reachable(*argument, a_);
    is_complex(a_.view.dtype()) || is_complex(b_.view.dtype()) ? check_complex() : check_types();
    add_operands(problem);
    return problem;
  }

 private:
  /// A vector is one column.
  [[nodiscard]] std::int64_t columns_of_b() const { return b_.view.rank() < 2 ? 1 : b_.columns(); }

  void add_operands(GemmProblem& problem) const {
    const Matrix c = checked_addend();
    problem.device = d_.view.device();
    problem.a = checked_scaled_matrix(a_, product_.a);
    problem.b = checked_scaled_matrix(b_, product_.b);
    problem.c = beta_ == 0 ? Matrix{} : c;
    problem.beta = beta_;
    problem.bias = checked_bias(problem.batches);
    problem.d = matrix_of(d_.view);
    problem.d_scales = checked_output_scales();
    if (problem.quantize_a) check_quantize_a(*problem.quantize_a);
    if (problem.sums_fast()) check_fast_math(problem);
    check_overlaps();
  }

  void add_row_indices(GemmProblem& problem) const {
    for_each_row_index([&](const Argument& index) {
      if (product_.groups != nullptr && product_.groups->kind != GroupKind::ends &&
          product_.groups->kind != GroupKind::group_ids) {
        fail(index.subject(), " is given, but with groups only ends and group_ids take it");
      }
      if (d_.view.rank() == 2) return;
      // Python allocates d, so an operand that gave it its batch is the one to name.
      const bool b_has_batches = product_.groups == nullptr && b_.view.rank() > 2;
      const Argument& batched = a_.view.rank() > 2 ? a_ : b_has_batches ? b_ : d_;
      fail(batched.subject(), " is ", batched.view.shape(), ", but with ", index.path(), " it must have 2 axes");
    });
    if (options_.a_rows) problem.a_rows = checked_row_index(product_.argument("a_rows", *options_.a_rows), a_);
    if (options_.d_rows) problem.d_rows = checked_row_index(product_.argument("d_rows", *options_.d_rows), d_);
    if (options_.a_rows && !problem.a.is_values_and_scales()) {
      fail<Error::Kind::unsupported>(a_.subject(), " is ", a_.view.dtype(),
                                     ", but with a_rows it must have whole bytes",
                                     " as they were stored, and no parts but its scales");
    }
  }

  [[nodiscard]] Grouping checked_groups(const Groups& groups) const {
    // The groups divide the product's rows, however many D has.
    const View scattered(d_.view.data(), d_.view.dtype(), {product_rows(), 0}, d_.view.device());
    const Grouping grouping = checked_grouping(
        groups, options_.d_rows && d_.view.rank() == 2 ? product_.argument("d_rows", scattered) : d_, b_.batches());
    if (groups.kind == GroupKind::counts) {
      require_one_per_group(a_, groups, grouping.groups);
    } else {
      require_rank(a_, groups, 2);
    }
    if (groups.kind == GroupKind::k_ends) {
      require_rank(b_, groups, 2);
    } else {
      require_one_per_group(b_, groups, grouping.groups);
    }
    return grouping;
  }

  [[nodiscard]] Matrix checked_addend() const {
    if (!product_.c) {
      if (beta_ == 0) return {};
      fail(product_.call, ": beta is ", beta_, ", but there is no ", product_.argument("c", d_.view).path(),
           " for it to multiply");
    }
    const Argument c = product_.argument("c", *product_.c);
    require_reachable(c, d_);
    if (is_fp8(d_.view.dtype())) {
      require_type(c, {DType::f32, DType::f16, DType::bf16});
    } else if (c.view.dtype() != d_.view.dtype()) {
      fail<Error::Kind::type>(c.subject(), " is ", c.view.dtype(), ", but it must have ", d_.name, "'s type, ",
                              d_.view.dtype());
    }
    Dims shape = d_.view.shape();
    if (gated()) shape[shape.size() - 1] = b_.columns();
    if (!broadcasts_to(c.view.shape(), shape)) {
      fail(c.subject(), " is ", c.view.shape(), ", but it must broadcast to ",
           gated() ? message("the shape of the product before ", activation_name()) : message(d_.name, "'s shape"),
           ", ", shape);
    }
    return matrix_of(c.view);
  }

  [[nodiscard]] Matrix checked_bias(std::int64_t batches) const {
    if (!product_.bias) return {};
    const Argument bias = product_.argument("bias", *product_.bias);
    require_reachable(bias, d_);
    if (is_integer(d_.view.dtype())) {
      require_type(bias, {DType::s32});
    } else {
      require_type(bias, wide_floats);
    }
    const bool grouped = product_.groups != nullptr;
    const Dims& shape = bias.view.shape();
    const std::int64_t columns = columns_of_b();
    if (shape != Dims{columns} && (!grouped || shape != Dims{batches, columns})) {
      fail(bias.subject(), " is ", shape, ", but it must be a vector of ", columns, ", one for each column of ",
           gated() ? "b" : "d", grouped ? message(", or ", Dims{batches, columns}, " for a row per group") : "");
    }
    const Matrix rows = matrix_of(bias.view);
    return {rows.data, rows.type, rows.row_stride, 0, rows.column_stride};
  }

  [[nodiscard]] Matrix checked_output_scales() const {
    const Scaled* const scaled = product_.d.scaled();
    if (scaled == nullptr) return {};
    if (scaled->block[0] != 1 || scaled->block[1] != output_block) {
      fail(d_.subject(), ".block is ", Dims{scaled->block[0], scaled->block[1]}, ", but an FP8 output's must be ",
           Dims{1, output_block});
    }
    if (scaled->origin[0] != 0 || scaled->origin[1] != 0) {
      fail(d_.subject(), ".origin is (", scaled->origin[0], ", ", scaled->origin[1],
           "), but an FP8 output's must be (0, 0)");
    }
    if (scaled->tensor_scale) fail(d_.subject(), " has a tensor_scale, but an FP8 output has only its blocks' scales");
    require_type(d_.scales(*scaled), {DType::f32});
    return checked_scaled_output(d_, *scaled).scales;
  }
};

}  // namespace

GemmProblem checked_product(const Product& product, const GemmOptions& options) {
  return ProductCheck(product, options).problem();
}

GemmProblem checked_operands(const Product& product, const GemmOptions& options) {
  return ProductCheck(product, options).operands();
}

GemmProblem checked_gemm(std::string_view call, Operand a, Operand b, Operand d, const GemmOptions& options,
                         const Groups* groups) {
  return checked_product({call, a, b, d, options.c, options.bias, groups}, options);
}

}  // namespace detail

using detail::CallOptions;
using detail::checked_gemm;
using detail::checked_matmul;
using detail::ContractionPlan;
using detail::GemmProblem;
using detail::is_one_gemm;

void gemm(Operand a, Operand b, Operand d, const GemmOptions& options) {
  const CallOptions common = CallOptions::of("gemm", options);
  if (is_one_gemm(a, b, d)) return detail::dispatch(checked_gemm("gemm", a, b, d, options), common);
  ContractionPlan(checked_matmul(a, b, d, options), common).run(common.for_launch());
}

void grouped_gemm(Operand a, Operand b, Operand d, const Groups& groups, const GemmOptions& options) {
  constexpr std::string_view call = "grouped_gemm";
  const GemmProblem problem = checked_gemm(call, a, b, d, options, &groups);
  if (!problem.empty() && problem.device.kind == Device::Kind::cpu) {
    const bool along_k = problem.grouping.along_k();
    // An end may be rounded up into its own group's padding, but not into the next group.
    const bool must_be_round = along_k && problem.grouping.alignment < problem.k_alignment();
    detail::require_valid_numbers(call, problem.grouping, along_k ? problem.k : problem.m,
                                  must_be_round ? problem.k_alignment() : 1);
  }
  detail::dispatch(problem, CallOptions::of(call, options));
}

}  // namespace estoc
