// The calls of `einsum`. Each turns labelled axes into a contraction.
#include <estoc/einsum.hpp>
#include <estoc/tuning.hpp>

#include "ops/contraction/plan.hpp"
#include "ops/gemm/call.hpp"

namespace estoc {
namespace detail {
namespace {

/// An operand's part in one label, which it may have several times, once or not at all.
struct LabelledAxis {
  std::int64_t extent = 1;
  std::int64_t stride = 0;

  LabelledAxis(const View& view, std::string_view name, const std::string& labels, char label) {
    const auto first = static_cast<int>(labels.find(label));
    for (int axis = 0; axis < view.rank(); ++axis) {
      if (labels[axis] != label) continue;
      extent = view.shape()[axis];
      stride += stride_from_end(view, view.rank() - axis);
      if (extent != view.shape()[first]) {
        fail("einsum: ", name, " is ", view.shape(), ", but its axes ", first, " and ", axis, " are both ", label,
             ", so they must have one extent");
      }
    }
  }
};

/// An axis for each label, the output's first. Their strides in C and D, and their roles, are still to be set.
std::vector<ContractionAxis> labelled_axes(std::string_view subscripts, const EinsumLabels& labels, const View& a,
                                           const View& b) {
  std::vector<ContractionAxis> axes;
  const std::string all = labels.out + labels.a + labels.b;
  axes.reserve(all.size());
  double terms = 1;
  for (std::size_t place = 0; place < all.size(); ++place) {
    const char label = all[place];
    if (all.find(label) != place) continue;
    const LabelledAxis in_a(a, "a", labels.a, label);
    const LabelledAxis in_b(b, "b", labels.b, label);
    if (in_a.extent != in_b.extent && in_a.extent != 1 && in_b.extent != 1) {
      fail("einsum: a is ", a.shape(), " and b is ", b.shape(), ", but \"", subscripts, "\" pairs axis ",
           labels.a.find(label), " of a with axis ", labels.b.find(label),
           " of b, so they must be equal, or one of them 1");
    }
    const Role if_summed = in_a.extent == in_b.extent ? Role::k : in_b.extent == 1 ? Role::sum_of_a : Role::sum_of_b;
    axes.push_back({in_a.extent == 1 ? in_b.extent : in_a.extent, {in_a.stride, in_b.stride}, if_summed});
    if (place >= labels.out.size()) terms *= static_cast<double>(axes.back().extent);
  }
  // Strides of 0 allow more terms than memory could hold.
  if (terms > 0x1p56) fail("einsum: a is ", a.shape(), " and b is ", b.shape(), ", but a sum has at most 2^56 terms");
  return axes;
}

/// `reduce` adds narrower floats in FP32 and gives no 8-bit integers, so some sums must stay inside the product.
bool can_sum_first(const GemmProblem& operands, Slot slot) {
  const auto is_f64 = [&](Slot other) { return real_type(matrix_in(operands, other).type) == DType::f64; };
  return !is_integer(matrix_in(operands, slot).type) &&
         (is_f64(slot) || !(is_f64(slot_a) || is_f64(slot_b) || is_f64(slot_d)));
}

Contraction checked_einsum(std::string_view subscripts, const View& a, const View& b, const View& out,
                           const EinsumOptions& options) {
  const EinsumLabels labels = einsum_labels(subscripts, a.rank(), b.rank());
  Contraction result{.axes = labelled_axes(subscripts, labels, a, b)};
  Dims shape;
  for (std::size_t axis = 0; axis < labels.out.size(); ++axis) shape.push_back(result.axes[axis].extent);
  if (out.shape() != shape) {
    fail("einsum: out is ", out.shape(), ", but \"", subscripts, "\" of ", a.shape(), " and ", b.shape(), " is ",
         shape);
  }
  const GemmOptions as_gemm{.alpha = options.alpha,
                            .beta = options.beta,
                            .workspace = options.workspace,
                            .max_threads = options.max_threads,
                            .max_sms = options.max_sms,
                            .math = options.math};
  result.operands = checked_operands(
      {.call = "einsum", .a = a, .b = b, .d = out, .c = options.c, .bias = as_gemm.bias, .d_name = "out"}, as_gemm);

  int from_end = out.rank();
  for (ContractionAxis& axis : result.axes) {
    if (from_end > 0) {
      axis.strides[slot_d] = stride_from_end(out, from_end);
      if (options.c && result.operands.c.present()) axis.strides[slot_c] = stride_from_end(*options.c, from_end);
      axis.classify();
      --from_end;
    } else if (axis.role != Role::k && !can_sum_first(result.operands, axis.role == Role::sum_of_a ? slot_a : slot_b)) {
      axis.role = Role::k;
    }
  }
  result.simplify_empty_sum();
  return result;
}

}  // namespace
}  // namespace detail

void einsum(std::string_view subscripts, const View& a, const View& b, const View& out, const EinsumOptions& options) {
  const auto common = detail::CallOptions::of("einsum", options);
  detail::ContractionPlan(detail::checked_einsum(subscripts, a, b, out, options), common).run(common.for_launch());
}

std::vector<Candidate> einsum_candidates(std::string_view subscripts, const View& a, const View& b, const View& out,
                                         const EinsumOptions& options) {
  return detail::contraction_candidates(detail::checked_einsum(subscripts, a, b, out, options),
                                        detail::CallOptions::of("einsum", options));
}

void TuningTable::record_einsum(std::string_view subscripts, const View& a, const View& b, const View& out,
                                const EinsumOptions& options, double microseconds) {
  detail::record_contraction(*this, detail::checked_einsum(subscripts, a, b, out, options),
                             detail::CallOptions::of("einsum", options), "out", out, microseconds);
}

}  // namespace estoc
