#include "ops/gemm/check.hpp"

#include "core/group_check.hpp"
#include "core/message.hpp"

namespace estoc::detail {

void ProductRules::check_shapes() const {
  for (const Argument* argument : {&a_, &b_, &d_}) {
    require_matrix(*argument);
    require_reachable(*argument, a_);
  }
  if (a_.columns() != b_.rows()) {
    fail(a_.subject(), " is ", a_.view.shape(), " and ", b_.path(), " is ", b_.view.shape(),
         ", but b must have as many rows as a has columns");
  }
  if (gated() && b_.columns() % 2 != 0) {
    fail(b_.subject(), " is ", b_.view.shape(), ", but ", activation_name(), " needs an even number of columns");
  }
  const std::int64_t columns = gated() ? b_.columns() / 2 : b_.columns();
  for_each_row_index([](const Argument& index) {
    if (index.view.rank() != 1) fail(index.subject(), " is ", index.view.shape(), ", but it must be a vector");
  });
  const std::int64_t rows = product_rows();
  if ((d_.rows() != rows && !options_.d_rows) || d_.columns() != columns) {
    fail(d_.subject(), " is ", d_.view.shape(), ", but ", gated() ? message(activation_name(), " of ") : "",
         "the product of ", options_.a_rows ? message(rows, " a_rows of ") : "", a_.view.shape(), " and ",
         b_.view.shape(), " is ", Dims{rows, columns});
  }
  if (options_.d_rows && options_.d_rows->shape()[0] != rows) {
    fail(product_.call, ": d_rows is a vector of ", options_.d_rows->shape()[0], ", but the product has ", rows,
         " rows");
  }
}

void ProductRules::check_types() const {
  for (const auto& [argument, operand] : {std::pair{&a_, product_.a}, std::pair{&b_, product_.b}}) {
    if (!is_sub_byte(argument->view.dtype())) {
      require_type(*argument,
                   {DType::f64, DType::f32, DType::f16, DType::bf16, DType::e4m3, DType::e5m2, DType::s8, DType::u8});
    } else if (operand.scaled() == nullptr) {
      fail<Error::Kind::type>(argument->subject(), " is ", argument->view.dtype(), ", but 4-bit codes need scales");
    }
  }
  const auto is_whole = [](Operand operand) {
    const bool has_scales =
        operand.packing().sparse ? operand.scaled()->tensor_scale.has_value() : operand.scaled() != nullptr;
    return is_integer(operand.data().dtype()) && !has_scales;
  };
  if (is_integer(a_.view.dtype()) != is_integer(b_.view.dtype()) && (is_whole(product_.a) || is_whole(product_.b))) {
    fail<Error::Kind::type>(a_.subject(), " is ", a_.view.dtype(), " and ", b_.path(), " is ", b_.view.dtype(),
                            ", but the factors must both be integers or both be floating-point",
                            ", unless the integers have scales");
  }
  if (product_.a.packing().sparse && product_.b.packing().sparse) {
    fail<Error::Kind::unsupported>(a_.subject(), " and ", b_.path(), " are both sparse, but only one may be");
  }
  const DType output = d_.view.dtype();
  if (product_.d.packing().axis != MatrixAxis::none) fail(d_.subject(), " is prepacked, but an output must not be");
  if (product_.d.scaled() != nullptr && !is_fp8(output)) {
    fail<Error::Kind::type>(d_.subject(), " has scales, but it is ", output, ", and only an FP8 output takes them");
  }
  if (is_whole(product_.a) && is_whole(product_.b)) return check_integers();
  if (output == DType::s32 && is_integer(a_.view.dtype()) && is_integer(b_.view.dtype())) {
    fail<Error::Kind::type>((is_whole(product_.a) ? b_ : a_).subject(),
                            " has scales, but integer factors take none if ", d_.name,
                            " is s32; with scales it must be floating-point");
  }
  if (product_.d.scaled() != nullptr) return;
  if (is_fp8(output)) {
    fail<Error::Kind::type>(d_.subject(), " is ", output, ", but it must be f64, f32, f16 or bf16, or have scales");
  }
  require_type(d_, wide_floats);
  if (gated() && output == DType::f64) {
    fail<Error::Kind::type>(d_.subject(), " is f64, but with ", activation_name(), " it must be f32, f16, bf16 or FP8");
  }
}

void ProductRules::check_complex() const {
  for (const Argument* operand : {&a_, &b_}) {
    require_type(*operand, {DType::c128, DType::c64, DType::f64, DType::f32, DType::f16, DType::bf16});
  }
  const DType output = d_.view.dtype();
  if (!is_complex(output)) {
    fail<Error::Kind::type>(d_.subject(), " is ", output, ", but with a complex operand it must be c64 or c128");
  }
  const bool scaled = product_.a.scaled() || product_.b.scaled() || product_.d.scaled();
  if (options_.quantize_a)
    fail<Error::Kind::type>(product_.call, ": quantize_a is set, but a complex product takes none");
  if (scaled || product_.bias) {
    fail<Error::Kind::type>(product_.call, ": there ", scaled ? "are scales" : "is a bias",
                            ", but a complex product takes only alpha, beta and c, which broadcasts");
  }
  if (options_.activation != Activation::none) {
    fail(product_.call, ": activation is ", activation_name(), ", but with a complex operand it must be none");
  }
}

void ProductRules::check_integers() const {
  if (d_.view.dtype() != DType::s32) {
    fail<Error::Kind::type>(d_.subject(), " is ", d_.view.dtype(), ", but with integer factors it must be s32");
  }
  require_integer_epilogue(product_.call, options_.alpha, beta_, options_.activation);
}

bool ProductRules::c_is_d() const {
  if (!product_.c || gated() || matrix_of(*product_.c) != matrix_of(d_.view)) return false;
  for (int from_end = 4; from_end <= d_.view.rank(); ++from_end) {
    if (stride_from_end(*product_.c, from_end) != stride_from_end(d_.view, from_end)) return false;
  }
  return true;
}

void ProductRules::check_overlaps() const {
  const auto require_apart_from_inputs = [&](const Argument& written, bool except_c) {
    product_.for_each_input([&](const Argument& input) {
      if (!except_c || input.name != "c") require_apart(written, input);
    });
    for_each_row_index([&](const Argument& index) { require_apart(written, index); });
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

void ProductRules::check_quantize_a(const std::array<std::int64_t, 2>& block) const {
  const auto refuse = [&](const auto&... reason) {
    fail(product_.call, ": quantize_a is ", Dims{block[0], block[1]}, ", but ", reason...);
  };
  if (min(block[0], block[1]) < 1 || max(block[0], block[1]) > std::int64_t{1} << 62) {
    refuse("its extents must be from 1 to 2^62");
  }
  if (product_.a.scaled() != nullptr) refuse(a_.path(), " has scales already");
  require_type(a_, {DType::f32, DType::f16, DType::bf16});
  if (product_.groups == nullptr) return;
  if (product_.groups->kind == GroupKind::k_ends) refuse("groups along K do not take it");
  if (block[0] != 1) refuse("with groups its blocks must be one row high");
}

void ProductRules::check_fast_math(const GemmProblem& problem) const {
  const auto require_one_scale = [](const Argument& operand, std::int64_t scales) {
    if (scales > 1) fail(operand.subject(), " has ", scales, " scales along K, but with fast math it must have one");
  };
  if (problem.a.scales.present()) require_one_scale(a_, problem.a.columns.count(a_.columns()));
  if (problem.quantize_a) require_one_scale(a_, Blocking{(*problem.quantize_a)[1]}.count(a_.columns()));
  if (problem.b.scales.present()) require_one_scale(b_, problem.b.rows.count(b_.rows()));
}

}  // namespace estoc::detail
