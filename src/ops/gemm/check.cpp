#include "ops/gemm/check.hpp"

#include <cmath>
#include <iomanip>

#include "core/group_check.hpp"
#include "core/message.hpp"

namespace estoc::detail {
namespace {

constexpr std::initializer_list<DType> wide_floats{DType::f64, DType::f32, DType::f16, DType::bf16};

const char* name_of(Activation activation) {
  constexpr std::array names{"none", "relu", "gelu", "gelu_tanh", "silu", "swiglu"};
  return names.at(static_cast<std::size_t>(activation));
}

/// `matrix` has K along its columns.
void require_constant_along_k(const Argument& operand, const ScaledMatrix& matrix, std::int64_t k) {
  if (!matrix.scales.present() || matrix.columns.count(k) <= 1) return;
  fail(operand.subject(), " has ", matrix.columns.count(k), " scales along K, but with fast math it must have one");
}

class ProductCheck {
 public:
  ProductCheck(const Product& product, const GemmOptions& options)
      : product_(product),
        options_(options),
        a_(product.argument("a", product.a.data())),
        b_(product.argument("b", product.b.data())),
        d_(product.argument(product.d_name, product.d.data())),
        beta_(options.beta.value_or(product.c ? 1 : 0)) {}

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
    problem.m = a_.rows();
    problem.n = b_.columns();
    problem.k = a_.columns();
    add_operands(problem);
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
  [[nodiscard]] bool gated() const { return options_.activation == Activation::swiglu; }
  /// A vector is one column.
  [[nodiscard]] std::int64_t columns_of_b() const { return b_.view.rank() < 2 ? 1 : b_.columns(); }

  void add_operands(GemmProblem& problem) const {
    const Matrix c = checked_addend();
    problem.device = d_.view.device();
    problem.a = checked_scaled_matrix(a_, product_.a.scaled());
    problem.b = checked_scaled_matrix(b_, product_.b.scaled());
    problem.c = beta_ == 0 ? Matrix{} : c;
    problem.beta = beta_;
    problem.bias = checked_bias(problem.batches);
    problem.d = matrix_of(d_.view);
    problem.d_scales = checked_output_scales();
    if (problem.sums_fast()) {
      require_constant_along_k(a_, problem.a, problem.k);
      require_constant_along_k(b_, problem.b.transposed(), problem.k);
    }
    check_overlaps();
  }

  void check_shapes() const {
    for (const Argument* argument : {&a_, &b_, &d_}) {
      require_matrix(*argument);
      require_reachable(*argument, a_);
    }
    if (a_.columns() != b_.rows()) {
      fail(a_.subject(), " is ", a_.view.shape(), " and ", b_.path(), " is ", b_.view.shape(),
           ", but b must have as many rows as a has columns");
    }
    if (gated() && b_.columns() % 2 != 0) {
      fail(b_.subject(), " is ", b_.view.shape(), ", but swiglu needs an even number of columns");
    }
    const std::int64_t columns = gated() ? b_.columns() / 2 : b_.columns();
    if (d_.rows() != a_.rows() || d_.columns() != columns) {
      fail(d_.subject(), " is ", d_.view.shape(), ", but ", gated() ? "swiglu of " : "", "the product of ",
           a_.view.shape(), " and ", b_.view.shape(), " is ", Dims{a_.rows(), columns});
    }
  }

  void check_types() const {
    for (const Argument* operand : {&a_, &b_}) {
      require_type(*operand,
                   {DType::f64, DType::f32, DType::f16, DType::bf16, DType::e4m3, DType::e5m2, DType::s8, DType::u8});
    }
    if (is_integer(a_.view.dtype()) != is_integer(b_.view.dtype())) {
      fail<Error::Kind::type>(a_.subject(), " is ", a_.view.dtype(), " and ", b_.path(), " is ", b_.view.dtype(),
                              ", but the factors must both be integers or both be floating-point");
    }
    const DType output = d_.view.dtype();
    if (product_.d.scaled() != nullptr && !is_fp8(output)) {
      fail<Error::Kind::type>(d_.subject(), " has scales, but it is ", output, ", and only an FP8 output takes them");
    }
    if (is_integer(a_.view.dtype())) return check_integers();
    if (product_.d.scaled() != nullptr) return;
    if (is_fp8(output)) {
      fail<Error::Kind::type>(d_.subject(), " is ", output, ", but it must be f64, f32, f16 or bf16, or have scales");
    }
    require_type(d_, wide_floats);
    if (gated() && output == DType::f64) {
      fail<Error::Kind::type>(d_.subject(), " is f64, but with swiglu it must be f32, f16, bf16 or FP8");
    }
  }

  void check_complex() const {
    for (const Argument* operand : {&a_, &b_}) {
      require_type(*operand, {DType::c128, DType::c64, DType::f64, DType::f32, DType::f16, DType::bf16});
    }
    const DType output = d_.view.dtype();
    if (!is_complex(output)) {
      fail<Error::Kind::type>(d_.subject(), " is ", output, ", but with a complex operand it must be c64 or c128");
    }
    const bool scaled = product_.a.scaled() || product_.b.scaled() || product_.d.scaled();
    if (scaled || product_.bias) {
      fail<Error::Kind::type>(product_.call, ": there ", scaled ? "are scales" : "is a bias",
                              ", but a complex product takes only alpha, beta and c, which broadcasts");
    }
    if (options_.activation != Activation::none) {
      fail(product_.call, ": activation is ", name_of(options_.activation),
           ", but with a complex operand it must be none");
    }
  }

  void check_integers() const {
    if (d_.view.dtype() != DType::s32) {
      fail<Error::Kind::type>(d_.subject(), " is ", d_.view.dtype(), ", but with integer factors it must be s32");
    }
    if (product_.a.scaled() != nullptr || product_.b.scaled() != nullptr) {
      fail<Error::Kind::type>((product_.a.scaled() != nullptr ? a_ : b_).subject(),
                              " has scales, but integer factors take none");
    }
    for (const auto& [name, value] : {std::pair{"alpha", options_.alpha}, std::pair{"beta", beta_}}) {
      if (value >= INT32_MIN && value <= INT32_MAX && value == std::trunc(value)) continue;
      fail(product_.call, ": ", name, " is ", std::setprecision(15), value,
           ", but with integer operands it must be a whole number that fits in s32");
    }
    if (options_.activation > Activation::relu) {
      fail(product_.call, ": activation is ", name_of(options_.activation),
           ", but with integer operands it must be none or relu");
    }
  }

  [[nodiscard]] Grouping checked_groups(const Groups& groups) const {
    const Grouping grouping = checked_grouping(groups, d_, b_.batches());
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
           gated() ? "the shape of the product before swiglu" : message(d_.name, "'s shape"), ", ", shape);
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
    require_type(d_.scales(*scaled), {DType::f32});
    return checked_scaled_output(d_, *scaled).scales;
  }

  [[nodiscard]] bool c_is_d() const {
    if (!product_.c || gated() || matrix_of(*product_.c) != matrix_of(d_.view)) return false;
    for (int from_end = 4; from_end <= d_.view.rank(); ++from_end) {
      if (stride_from_end(*product_.c, from_end) != stride_from_end(d_.view, from_end)) return false;
    }
    return true;
  }

  void check_overlaps() const {
    const auto require_apart_from_inputs = [&](const Argument& written, bool except_c) {
      product_.for_each_input([&](const Argument& input) {
        if (!except_c || input.name != "c") require_apart(written, input);
      });
      if (product_.groups != nullptr) require_apart(written, numbers_of(product_.call, *product_.groups));
    };
    require_output(d_);
    product_.for_each_output([&](const Argument& output) { require_apart_from_inputs(output, c_is_d()); });
    if (!options_.workspace) return;

    // Kernels write the workspace while they read the operands.
    const auto bytes = static_cast<std::int64_t>(options_.workspace->size());
    const View view(options_.workspace->data(), DType::u8, {bytes}, d_.view.device());
    const Argument workspace{product_.call, "workspace", view};
    require_reachable(workspace, d_);
    product_.for_each_output([&](const Argument& output) { require_apart(workspace, output); });
    require_apart_from_inputs(workspace, false);
  }

  const Product& product_;
  const GemmOptions& options_;
  Argument a_;
  Argument b_;
  Argument d_;
  double beta_;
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

}  // namespace estoc::detail
