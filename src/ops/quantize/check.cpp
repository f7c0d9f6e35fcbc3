#include "ops/quantize/check.hpp"

#include <cmath>

#include "core/arguments.hpp"
#include "core/group_check.hpp"
#include "core/message.hpp"
#include "core/scaled_check.hpp"

namespace estoc::detail {
namespace {

constexpr std::initializer_list<DType> wide_types{DType::f32, DType::f16, DType::bf16};

void require_shape_from(const Argument& out, const Argument& x, bool gated) {
  Dims shape = x.view.shape();
  if (gated) {
    if (x.columns() % 2 != 0) fail(x.subject(), " is ", shape, ", but swiglu needs an even number of columns");
    shape[shape.size() - 1] /= 2;
  }
  if (out.view.shape() == shape) return;
  fail(out.subject(), " is ", out.view.shape(), ", but it must have x's shape", gated ? " at half the width, " : ", ",
       shape);
}

Grouping checked_rows(const Groups& groups, const Argument& x, const Argument& out, const Scaled& scaled) {
  if (groups.kind == GroupKind::k_ends) {
    fail(x.call, ": groups are k_ends, but they must divide the rows: ends, group_ids or counts");
  }
  if (scaled.block[0] != 1) {
    fail(out.subject(), ".block is ", Dims{scaled.block[0], scaled.block[1]},
         ", but with groups it must be one row high");
  }
  const Grouping grouping = checked_grouping(groups, x, INT32_MAX);
  if (scaled.tensor_scale) fail(out.subject(), " has a tensor_scale, but with groups it must not");
  out.for_each_part(&scaled, [&](const Argument& part) { require_apart(part, numbers_of(x.call, groups)); });
  return grouping;
}

void check_zeros(const Argument& out, const Scaled& scaled) {
  const DType type = out.view.dtype();
  const bool is_unsigned = type == DType::u4 || type == DType::u8;
  if (scaled.zeros) return require_type(out.part(*scaled.zeros, ".zeros"), {is_unsigned ? DType::u8 : DType::s8});
  if (is_unsigned) fail<Error::Kind::type>(out.subject(), " is ", type, ", but unsigned codes need zeros to fill");
}

void check_tensor_scale(const Argument& out, const Scaled& scaled, const Matrix& factors) {
  if (!scaled.tensor_scale) return;
  if (scaled.scales.dtype() != DType::e4m3 || scaled.zeros) {
    fail(out.subject(), " has a tensor_scale, but that needs e4m3 scales and no zeros");
  }
  if (factors.row_stride != 0 || factors.column_stride != 0) {
    fail(out.subject(), ".tensor_scale is ", scaled.tensor_scale->shape(), ", but an output has one for each matrix");
  }
}

/// Different threads write different blocks.
void require_whole_bytes(const Argument& out, const ScaledMatrix& matrix) {
  const Matrix& codes = matrix.values;
  if (!is_sub_byte(codes.type) || out.view.empty()) return;
  const bool down = codes.row_stride == 1;
  const bool across = codes.column_stride == 1;
  if (codes.batch_stride != 1 && (!down || matrix.rows.uniform_over(2, out.rows())) &&
      (!across || matrix.columns.uniform_over(2, out.columns()))) {
    return;
  }
  fail(out.subject(), " has strides ", out.view.strides(), " and blocks of ",
       Dims{matrix.rows.block, matrix.columns.block}, " from origin (", matrix.rows.origin, ", ", matrix.columns.origin,
       "), but two ", codes.type, " codes that share a byte must be in one block");
}

QuantizeProblem checked_output(std::string_view call, std::string_view name, const View& x, const Scaled& out,
                               const QuantizeOptions& options) {
  const Argument input{call, "x", x};
  const Argument output{call, name, out.data};
  require_matrix(input);
  require_type(input, {DType::f64, DType::f32, DType::f16, DType::bf16});
  require_codes(output);
  require_reachable(input, input);
  require_reachable(output, input);
  require_shape_from(output, input, options.swiglu);
  const ScaledMatrix quantized = checked_scaled_output(output, out);
  require_output(output);
  output.for_each_part(&out, [&](const Argument& part) { require_apart(part, input); });
  check_zeros(output, out);
  check_tensor_scale(output, out, quantized.tensor_scale);
  require_whole_bytes(output, quantized);
  if (out.scales.dtype() == DType::e8m0 && !options.pow2) {
    fail(output.subject(), ".scales is e8m0, which holds only powers of two, but pow2 is not set");
  }
  // Below this, eps over the largest e5m2 value is no longer a normal f32.
  constexpr float least_eps = 1e-33F;
  if (!std::isfinite(options.eps) || options.eps < least_eps) {
    fail(call, ": eps is ", options.eps, ", but it must be finite and at least ", least_eps);
  }
  require_not_negative(call, "max_threads", options.max_threads);
  const Grouping grouping = options.groups ? checked_rows(*options.groups, input, output, out) : Grouping{};
  const QuantizeProblem problem{.device = x.device(),
                                .batches = options.groups && grouping.groups == 0 ? 0 : output.batches(),
                                .rows = output.rows(),
                                .columns = output.columns(),
                                .x = matrix_of(x),
                                .out = quantized,
                                .grouping = grouping,
                                .eps = options.eps,
                                .pow2 = options.pow2,
                                .reciprocal = options.reciprocal,
                                .gated = options.swiglu,
                                .limits = {options.max_threads}};
  if (options.groups && !problem.empty() && problem.device.kind == Device::Kind::cpu) {
    require_valid_numbers(call, grouping, problem.rows);
  }
  return problem;
}

}  // namespace

QuantizeProblem checked_quantize(const View& x, const Scaled& out, const QuantizeOptions& options) {
  return checked_output("quantize", "out", x, out, options);
}

QuantizeBothProblem checked_quantize_both(const View& x, const Scaled& first, const Scaled& second,
                                          const QuantizeOptions& options) {
  constexpr std::string_view call = "quantize_both";
  const QuantizeProblem one = checked_output(call, "first", x, first, options);
  const QuantizeProblem other = checked_output(call, "second", x, second, options);
  Argument{call, "second", second.data}.for_each_part(&second, [&](const Argument& written) {
    Argument{call, "first", first.data}.for_each_part(&first,
                                                      [&](const Argument& part) { require_apart(written, part); });
  });
  return {one.device, one.limits, {one, other}};
}

DequantizeProblem checked_dequantize(const Scaled& x, const View& out, const DequantizeOptions& options) {
  constexpr std::string_view call = "dequantize";
  const Argument input{call, "x", x.data};
  const Argument output{call, "out", out};
  require_matrix(input);
  require_codes(input);
  require_type(output, wide_types);
  require_reachable(input, input);
  require_reachable(output, input);
  require_shape_from(output, input, false);
  const ScaledMatrix quantized = checked_scaled_matrix(input, x);
  require_output(output);
  input.for_each_part(&x, [&](const Argument& part) { require_apart(output, part); });
  require_not_negative(call, "max_threads", options.max_threads);
  return {out.device(), input.batches(), input.rows(),         input.columns(),
          quantized,    matrix_of(out),  {options.max_threads}};
}

}  // namespace estoc::detail
