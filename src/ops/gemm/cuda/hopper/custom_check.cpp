// From the views of a `custom_gemm` to its problem.
#include "ops/gemm/cuda/hopper/custom_check.hpp"

#include <string>

#include "core/message.hpp"
#include "ops/gemm/call.hpp"

namespace estoc::detail {
namespace {

/// In place of an absent D, so that the product is checked by `gemm`'s rules. Nothing uses its address.
View stand_in_for_d(const CustomCall& call) {
  const Argument a{custom_gemm_name, "a", call.a.data()};
  const Argument b{custom_gemm_name, "b", call.b.data()};
  require_matrix(a);
  require_matrix(b);
  Dims shape;
  if (a.view.rank() == 3 || b.view.rank() == 3) shape.push_back(a.batches() == 1 ? b.batches() : a.batches());
  shape.push_back(a.rows());
  shape.push_back(b.columns());
  // C must have D's type, so here it chooses that.
  DType type = DType::bf16;
  if (const std::optional<View>& c = call.options.c) {
    require_type({custom_gemm_name, "c", *c}, {DType::f32, DType::f16, DType::bf16});
    type = c->dtype();
  }
  static float unused;
  return {&unused, type, shape, a.view.device()};
}

template <class... Reason>
[[noreturn]] void refuse(const Reason&... reason) {
  fail<Error::Kind::unsupported>(custom_gemm_name, ": ", reason...);
}

GemmProblem checked_for_functor(const Product& product, const GemmOptions& options) {
  // A gate or an index changes the shape of D, so these come before any complaint about that.
  if (GemmProblem::with_options(product.call, options).gated() ||
      (product.d.scaled() != nullptr && is_fp8(product.d.data().dtype()))) {
    refuse("the problem has SwiGLU or an FP8 d, but a functor can follow neither");
  }
  if (options.a_rows || options.d_rows) refuse("the problem has a_rows or d_rows, but it must not");
  GemmProblem problem = checked_product(product, options);
  if (problem.device.kind != Device::Kind::cuda) {
    refuse("the operands are on ", problem.device, ", but they must be on a GPU");
  }
  if (!problem.has_ordinary_operands()) {
    refuse("the problem has narrow or sparse weights, or quantize_a, but it must not");
  }
  if (!options.kernel.empty()) {
    refuse("kernel is \"", options.kernel, "\", but the template's arguments choose the kernel");
  }
  problem.math = Math::tf32;
  if (!product.stores_d) problem.d = {.type = problem.d.type};
  return problem;
}

std::string name_of_extra(std::size_t index, ExtraRole role) {
  constexpr const char* roles[]{"scalar", "per_row",    "per_column",     "input",
                                "output", "reduce_all", "reduce_per_row", "reduce_per_column"};
  return message("extras[", index, "] (", roles[static_cast<int>(role)], ")");
}

CheckedExtra checked_matrix(const Argument& extra, ExtraRole role, const Dims& shape) {
  if (role == ExtraRole::output) {
    require_shape(extra, shape, "of the product's shape");
  } else if (!broadcasts_to(extra.view.shape(), shape)) {
    fail(extra.subject(), " is ", extra.view.shape(), ", but it must broadcast to the product's shape, ", shape);
  }
  return {matrix_of(extra.view)};
}

CheckedExtra checked_scalar(const Argument& extra, const GemmProblem& problem) {
  const View& view = extra.view;
  const bool per_batch = view.shape() == Dims{problem.batches};
  if (!per_batch && view.rank() != 0 && view.shape() != Dims{1}) {
    fail(extra.subject(), " is ", view.shape(), ", but it must be a scalar or a vector of 1",
         problem.batches == 1 ? "" : message(", or of ", problem.batches, " for a value per batch"));
  }
  return {{view.data(), view.dtype(), stride_from_end(view, 1)}, per_batch};
}

CheckedExtra checked_vector(const Argument& extra, bool per_row, const GemmProblem& problem) {
  const View& view = extra.view;
  const std::int64_t length = per_row ? problem.m : problem.n;
  const Dims batched{problem.batches, length};
  if (view.shape() != Dims{length} && view.shape() != batched) {
    fail(extra.subject(), " is ", view.shape(), ", but it must be a vector of ", length, ", one for each ",
         per_row ? "row" : "column", " of the product",
         problem.batches == 1 ? "" : message(", or ", batched, " for a vector per batch"));
  }
  const Matrix row{view.data(), view.dtype(), stride_from_end(view, 2), 0, stride_from_end(view, 1)};
  return {per_row ? row.transposed() : row, view.rank() == 2};
}

CheckedExtra checked_extra(const Argument& extra, const ExtraKind& kind, const GemmProblem& problem,
                           const Dims& shape) {
  if (kind.gives_integers) {
    require_type(extra, {DType::s32});
  } else {
    require_type(extra, {DType::f32, DType::f16, DType::bf16});
  }
  switch (kind.role) {
    case ExtraRole::input:
    case ExtraRole::output: return checked_matrix(extra, kind.role, shape);
    case ExtraRole::scalar:
    case ExtraRole::reduce_all: return checked_scalar(extra, problem);
    case ExtraRole::per_row:
    case ExtraRole::reduce_per_row: return checked_vector(extra, true, problem);
    default: return checked_vector(extra, false, problem);
  }
}

}  // namespace

CustomProblem checked_custom_gemm(const CustomCall& call, std::span<const ExtraKind> kinds) {
  const GemmOptions& options = call.options;
  const HeldOperand d = call.d ? HeldOperand(*call.d) : HeldOperand(stand_in_for_d(call));
  const Product product{.call = custom_gemm_name,
                        .a = call.a,
                        .b = call.b,
                        .d = d,
                        .c = options.c,
                        .bias = options.bias,
                        .d_name = call.d ? "d" : "the product",
                        .stores_d = call.d.has_value()};
  CustomProblem custom{call, checked_for_functor(product, options), {}};
  if (kinds.empty()) return custom;

  std::vector<Argument> inputs;
  std::vector<Argument> outputs;
  product.for_each_input([&](const Argument& input) { inputs.push_back(input); });
  std::vector<std::string> names(kinds.size());
  for (std::size_t index = 0; index < kinds.size(); ++index) {
    names[index] = name_of_extra(index, kinds[index].role);
    const Argument extra = product.argument(names[index], *call.extras[index]);
    custom.extras.push_back(checked_extra(extra, kinds[index], custom.product, product.d.data().shape()));
    (is_read(kinds[index].role) ? inputs : outputs).push_back(extra);
    // D is not among the `outputs`, because it may be C.
    product.for_each_output([&](const Argument& output) { require_apart(output, extra); });
  }
  require_placement(inputs, outputs, options.workspace);
  return custom;
}

}  // namespace estoc::detail
