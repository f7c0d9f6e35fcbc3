#include "gemm_check.hpp"

#include "arguments.hpp"
#include "message.hpp"

namespace estoc::detail {
namespace {

constexpr std::string_view call = "gemm";
constexpr std::initializer_list<DType> wide_floats{DType::f64, DType::f32, DType::f16, DType::bf16};

ScaledMatrix checked_factor(const Argument& factor, const Scaled* scaled, const Argument& d) {
  require_type(factor, {DType::f64, DType::f32, DType::f16, DType::bf16, DType::e4m3, DType::e5m2});
  require_batches_of(factor, d);
  const ScaledMatrix matrix = checked_scaled_matrix(factor, scaled);
  require_apart(d, factor);
  if (scaled != nullptr) require_apart(d, factor.scales(*scaled));
  return matrix;
}

Matrix checked_addend(const Argument& c, const Argument& d) {
  require_reachable(c, d);
  require_matrix(c);
  if (c.view.dtype() != d.view.dtype()) {
    fail<Error::Kind::type>(c.subject(), " is ", c.view.dtype(), ", but it must have d's type, ", d.view.dtype());
  }
  if (c.rows() != d.rows() || c.columns() != d.columns()) {
    fail(c.subject(), " is ", c.view.shape(), ", but it must have d's shape, ", d.view.shape());
  }
  require_batches_of(c, d);
  const Matrix addend = matrix_of(c.view);
  const Matrix output = matrix_of(d.view);
  const bool exactly_d = addend.data == output.data && addend.batch_stride == output.batch_stride &&
                         addend.row_stride == output.row_stride && addend.column_stride == output.column_stride;
  if (!exactly_d) require_apart(d, c);
  return addend;
}

Matrix checked_bias(const Argument& bias, const Argument& d) {
  require_reachable(bias, d);
  require_type(bias, wide_floats);
  if (bias.view.rank() != 1 || bias.view.shape()[0] != d.columns()) {
    fail(bias.subject(), " is ", bias.view.shape(), ", but it must be a vector of ", d.columns(),
         ", one for each column of d");
  }
  require_apart(d, bias);
  return matrix_of(bias.view);
}

/// Kernels write the workspace while they read the operands.
void check_workspace(Operand a, Operand b, const Argument& d, const GemmOptions& options) {
  const auto bytes = static_cast<std::int64_t>(options.workspace->size());
  const View view(options.workspace->data(), DType::u8, {bytes}, d.view.device());
  const Argument workspace{call, "workspace", view};
  require_reachable(workspace, d);
  require_apart(workspace, d);
  for (const auto& [name, factor] : {std::pair{"a", a}, std::pair{"b", b}}) {
    const Argument data{call, name, factor.data()};
    require_apart(workspace, data);
    if (factor.scaled() != nullptr) require_apart(workspace, data.scales(*factor.scaled()));
  }
  if (options.c) require_apart(workspace, {call, "options.c", *options.c});
  if (options.bias) require_apart(workspace, {call, "bias", *options.bias});
}

}  // namespace

GemmProblem checked_gemm(Operand a, Operand b, Operand d, const GemmOptions& options) {
  const Argument left{call, "a", a.data()};
  const Argument right{call, "b", b.data()};
  const Argument output{call, "d", d.data()};
  for (const Argument* argument : {&left, &right, &output}) {
    require_matrix(*argument);
    require_reachable(*argument, left);
  }
  if (left.columns() != right.rows()) {
    fail("gemm: a is ", left.view.shape(), " and b is ", right.view.shape(),
         ", but b must have as many rows as a has columns");
  }
  if (output.rows() != left.rows() || output.columns() != right.columns()) {
    fail("gemm: d is ", output.view.shape(), ", but the product of ", left.view.shape(), " and ", right.view.shape(),
         " is ", Dims{left.rows(), right.columns()});
  }
  if (d.scaled() != nullptr) fail<Error::Kind::type>("gemm: d has scales, but the output must be a plain view");
  require_type(output, wide_floats);
  require_output(output);
  require_not_negative(call, "max_threads", options.max_threads);
  require_not_negative(call, "max_sms", options.max_sms);
  if (options.activation > Activation::silu) {
    fail("gemm: activation is ", static_cast<int>(options.activation), ", which is not a value of estoc::Activation");
  }

  const double beta = options.beta.value_or(options.c ? 1 : 0);
  if (beta != 0 && !options.c) fail("gemm: beta is ", beta, ", but there is no c for it to multiply");
  const Matrix c = options.c ? checked_addend({call, "c", *options.c}, output) : Matrix{};
  if (options.workspace) check_workspace(a, b, output, options);

  return {.device = output.view.device(),
          .batches = output.batches(),
          .m = output.rows(),
          .n = output.columns(),
          .k = left.columns(),
          .a = checked_factor(left, a.scaled(), output),
          .b = checked_factor(right, b.scaled(), output),
          .c = beta == 0 ? Matrix{} : c,
          .bias = options.bias ? checked_bias({call, "bias", *options.bias}, output) : Matrix{},
          .d = matrix_of(output.view),
          .alpha = options.alpha,
          .beta = beta,
          .activation = options.activation,
          .allowance = {options.max_threads, options.max_sms, options.batch_invariant, options.constant_b}};
}

}  // namespace estoc::detail
