#include "ops/reduce/check.hpp"

#include <bitset>

#include "core/arguments.hpp"
#include "core/message.hpp"
#include "ops/reduce/axes.hpp"
#include "ops/reduce/reducers.hpp"

namespace estoc {
namespace detail {
namespace {

constexpr std::string_view call = "reduce";

using AxisSet = std::bitset<Dims::max_rank>;
static_assert(AxisList<TermPlace>::max_rank == Dims::max_rank);

/// "(0, 2)".
std::string listed(const Dims& axes) {
  std::string text;
  for (const std::int64_t axis : axes) text += message(text.empty() ? "" : ", ", axis);
  return "(" + text + ")";
}

AxisSet checked_axes(const View& x, const std::optional<Dims>& axes) {
  if (!axes) return (1U << x.rank()) - 1;
  AxisSet reduced;
  for (const std::int64_t given : *axes) {
    if (given < -x.rank() || given >= x.rank()) {
      fail("reduce: axis ", given, " is out of range: x is ", x.shape(),
           x.rank() == 0 ? ", which has no axes" : message(", so its axes are ", -x.rank(), " to ", x.rank() - 1));
    }
    const std::int64_t axis = given < 0 ? given + x.rank() : given;
    if (reduced[axis]) fail("reduce: axes is ", listed(*axes), ", but axis ", axis, " must not be repeated");
    reduced[axis] = true;
  }
  return reduced;
}

void check_extents(const View& x, AxisSet reduced, Reduction reduction) {
  std::int64_t elements = 1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (reduced[axis] && x.shape()[axis] == 0 && picks_a_term(reduction)) {
      fail("reduce: x is ", x.shape(), " and axis ", axis, " is empty, but ", name_of(reduction),
           " needs at least one element");
    }
    // Strides of 0 allow more elements than memory could hold.
    if (!x.empty() && __builtin_mul_overflow(elements, x.shape()[axis], &elements)) {
      fail("reduce: x is ", x.shape(), ", but it must have fewer than 2^63 elements");
    }
  }
}

void check_out_shape(const View& x, AxisSet reduced, const View& out) {
  Dims without;
  Dims with_ones;
  Dims axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    with_ones.push_back(reduced[axis] ? 1 : x.shape()[axis]);
    if (reduced[axis]) {
      axes.push_back(axis);
    } else {
      without.push_back(x.shape()[axis]);
    }
  }
  if (out.shape() == without || out.shape() == with_ones) return;
  fail("reduce: out is ", out.shape(), ", but reducing ", x.shape(), " over axes ", listed(axes), " gives ", without,
       reduced.any() ? message(", or ", with_ones, " with the axes kept") : "");
}

void check_out_type(DType x, Reduction reduction, DType out) {
  const DType usual = reduced_type(x, reduction);
  const bool takes_s32 = !finds_index(reduction) && x != DType::s64;
  const bool allowed = is_floating(usual) ? is_floating(out) && size_in_bits(out) >= 16
                                          : out == usual || out == DType::s64 || (out == DType::s32 && takes_s32);
  if (allowed) return;
  const std::string integers =
      message(size_of(usual) == 1 ? message(usual, ", ") : "", takes_s32 ? "s32 or " : "", "s64");
  fail<Error::Kind::type>("reduce: out is ", out, ", but the ", name_of(reduction), " of ", x, " must be written as ",
                          is_floating(usual) ? "f64, f32, f16 or bf16" : integers);
}

/// 0 for an axis of extent 1, whatever the caller gave.
std::int64_t stride_of(const View& view, int axis) { return view.shape()[axis] == 1 ? 0 : view.strides()[axis]; }

void check_addend(const Argument& c, const Argument& out) {
  require_reachable(c, out);
  if (c.view.dtype() != out.view.dtype()) {
    fail<Error::Kind::type>(c.subject(), " is ", c.view.dtype(), ", but it must have out's type, ", out.view.dtype());
  }
  if (c.view.shape() != out.view.shape()) {
    fail(c.subject(), " is ", c.view.shape(), ", but it must have out's shape, ", out.view.shape());
  }
  bool exactly_out = c.view.data() == out.view.data();
  for (int axis = 0; axis < c.view.rank(); ++axis) exactly_out &= stride_of(c.view, axis) == stride_of(out.view, axis);
  if (!exactly_out) require_apart(out, c);
}

/// Returns beta.
double checked_epilogue(const Argument& out, const ReduceOptions& options) {
  if (is_integer(out.view.dtype()) && (options.c || options.alpha != 1)) {
    fail("reduce: ", options.c ? "c is given" : message("alpha is ", options.alpha), ", but out is ", out.view.dtype(),
         ", and only a floating-point result takes alpha, beta and c");
  }
  const double beta = options.beta.value_or(options.c ? 1 : 0);
  if (beta != 0 && !options.c) fail("reduce: beta is ", beta, ", but there is no c for it to multiply");
  if (options.c) check_addend({call, "c", *options.c}, out);
  return beta;
}

void check_workspace(const Argument& x, const Argument& out, const ReduceOptions& options) {
  const auto bytes = static_cast<std::int64_t>(options.workspace->size());
  const View view(options.workspace->data(), DType::u8, {bytes}, x.view.device());
  const Argument workspace{call, "workspace", view};
  require_reachable(workspace, x);
  require_apart(workspace, x);
  require_apart(workspace, out);
  if (options.c) require_apart(workspace, {call, "options.c", *options.c});
}

/// Innermost first, as indices count.
void list_axes(ReduceProblem& problem, const View& x, AxisSet reduced, const View& out, const View* c) {
  const bool keeps_axes = out.rank() == x.rank();
  std::int64_t index_stride = finds_index(problem.reduction) && !x.empty() ? 1 : 0;
  int out_axis = out.rank();
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    const std::int64_t extent = x.shape()[axis];
    if (keeps_axes || !reduced[axis]) --out_axis;
    if (reduced[axis]) {
      problem.reduced.axes[problem.reduced.rank++] = {extent, {x.strides()[axis], index_stride}};
      index_stride *= extent;
    } else {
      const OutputPlace stride{x.strides()[axis], out.strides()[out_axis], c != nullptr ? c->strides()[out_axis] : 0};
      problem.kept.axes[problem.kept.rank++] = {extent, stride};
    }
  }
}

}  // namespace

ReduceProblem checked_reduce(const View& x, Reduction reduction, const View& out, const ReduceOptions& options) {
  const Argument input{call, "x", x};
  const Argument output{call, "out", out};
  check_out_type(x.dtype(), reduction, out.dtype());
  require_reachable(input, input);
  require_reachable(output, input);
  const AxisSet reduced = checked_axes(x, options.axes);
  check_extents(x, reduced, reduction);
  check_out_shape(x, reduced, out);
  require_output(output);
  require_apart(output, input);
  const double beta = checked_epilogue(output, options);
  if (options.workspace) check_workspace(input, output, options);
  require_not_negative(call, "max_threads", options.max_threads);

  const View* const c = beta != 0 && options.c ? &*options.c : nullptr;
  ReduceProblem problem{.device = x.device(),
                        .reduction = reduction,
                        .x_type = x.dtype(),
                        .out_type = out.dtype(),
                        .x = x.data(),
                        .out = out.data(),
                        .c = c != nullptr ? c->data() : nullptr,
                        .alpha = options.alpha,
                        .beta = beta,
                        .limits = {options.max_threads}};
  list_axes(problem, x, reduced, out, c);
  arrange_axes(problem);
  return problem;
}

}  // namespace detail

DType reduced_type(DType x, Reduction reduction) {
  detail::require_enumerator("reduce", "reduction", reduction, Reduction::argmax, "estoc::Reduction");
  if ((!is_floating(x) && !is_integer(x)) || is_sub_byte(x)) {
    detail::fail<Error::Kind::type>("reduce: x is ", x,
                                    ", but it must be f64, f32, f16, bf16, e4m3, e5m2, s8, u8, s32 or s64");
  }
  if (detail::finds_index(reduction)) return DType::s64;
  const bool widens = is_fp8(x) || (is_integer(x) && !detail::finds_extremum(reduction));
  return widens ? detail::value_type(x, reduction) : x;
}

}  // namespace estoc
