#include "ops/contraction/steps.hpp"

#include <iomanip>

#include "core/message.hpp"
#include "ops/contraction/complex.hpp"
#include "ops/contraction/folding.hpp"
#include "ops/reduce/axes.hpp"

namespace estoc::detail {
namespace {

/// `to = alpha * from + beta * addend`, with `from` summed over some axes.
struct StridedCopy {
  using Kept = AxisList<OutputPlace>::Axis;

  Matrix from;  // Only their addresses and types count.
  Matrix to;
  std::vector<Kept> kept;  // With a stride in each.
  AxisList<TermPlace> summed;
  double alpha = 1;
  const void* addend = nullptr;  // Of `to`'s type.
  double beta = 0;
  bool reads_scratch = false;
  bool writes_scratch = true;

  [[nodiscard]] StridedCopy starting_at(const OutputPlace& place) const {
    StridedCopy part = *this;
    part.from.data = moved_by(from.data, place.x * size_of(from.type));
    part.to.data = moved_by(to.data, place.out * size_of(to.type));
    part.addend = moved_by(addend, place.c * size_of(to.type));
    return part;
  }

  void append_to(std::vector<ContractionSteps::Copy>& copies, const GemmProblem& operands) const {
    if (std::ssize(kept) > AxisList<OutputPlace>::max_rank) {
      const auto shortest = std::ranges::min_element(kept, {}, &Kept::extent);
      StridedCopy rest = *this;
      rest.kept.erase(rest.kept.begin() + (shortest - kept.begin()));
      for (std::int64_t index = 0; index < shortest->extent; ++index) {
        rest.append_to(copies, operands);
        rest = rest.starting_at(shortest->stride);
      }
      return;
    }
    // The largest of one term keeps its bits, where a sum would lose the sign of a zero. No reduction writes FP8.
    const bool moves_bits = summed.rank == 0;
    const bool as_bytes = moves_bits && size_of(from.type) == 1;
    ReduceProblem problem{.device = operands.device,
                          .reduction = moves_bits ? Reduction::max : Reduction::sum,
                          .x_type = as_bytes ? DType::u8 : from.type,
                          .out_type = as_bytes ? DType::u8 : to.type,
                          .x = from.data,
                          .out = to.data,
                          .c = addend,
                          .reduced = summed,
                          .alpha = alpha,
                          .beta = beta,
                          .limits = {operands.limits.max_threads, operands.limits.max_sms}};
    for (const Kept& axis : kept) problem.kept.axes[problem.kept.rank++] = axis;
    arrange_axes(problem);
    copies.push_back({problem, reads_scratch, writes_scratch});
  }
};

std::int64_t stride_in_copy(const Folding& folding, std::size_t axis, Slot slot) {
  const Folding::Place place = folding.places[axis];
  return place.axis < 0 ? 0 : folding.axes[place.axis].strides[slot] * place.step;
}

/// Between the caller's array and `scratch`: into D, and out of any other. It leaves out the axes of an expansion.
StridedCopy copy_of(const Contraction& contraction, const Folding& folding, Slot slot, const Matrix& scratch) {
  StridedCopy copy{matrix_in(contraction.operands, slot), scratch};
  const std::size_t count = contraction.axes.size() - (contraction.expanded == slot ? 2 : 0);
  for (std::size_t index = 0; index < count; ++index) {
    const ContractionAxis& axis = contraction.axes[index];
    if (slot <= slot_b && axis.role == (slot == slot_a ? Role::sum_of_a : Role::sum_of_b)) {
      copy.summed.axes[copy.summed.rank++] = {axis.extent, {axis.strides[slot]}};
    } else if (const std::int64_t stride = stride_in_copy(folding, index, slot); stride != 0) {
      const std::int64_t in_c = contraction.expanded == slot_d && slot == slot_d ? axis.strides[slot_c] : 0;
      copy.kept.push_back({axis.extent, {axis.strides[slot], stride, in_c}});
    }
  }
  if (slot == slot_d) {
    std::swap(copy.from, copy.to);
    std::swap(copy.reads_scratch, copy.writes_scratch);
    for (StridedCopy::Kept& axis : copy.kept) std::swap(axis.stride.x, axis.stride.out);
  }
  return copy;
}

/// The copies that write [[x, y], [-y, x]] for each x + iy, where `real_parts` would write only the first x.
std::array<StridedCopy, 3> expanding(const StridedCopy& real_parts, std::int64_t row, std::int64_t column) {
  std::array copies{real_parts, real_parts.starting_at({1, row}), real_parts.starting_at({0, row + column})};
  copies[0].kept.push_back({2, {1, column}});
  copies[1].alpha = -1;
  return copies;
}

/// The copies that make each [[p, q], [r, s]] into (p - s) + i(q + r), where `real_parts` would write only p. The sums
/// are taken in scratch memory, so that only the last copy writes D.
std::array<StridedCopy, 3> collapsing(const StridedCopy& real_parts, std::int64_t row, std::int64_t column,
                                      const GemmProblem& operands) {
  StridedCopy adding{.from = real_parts.from,
                     .to = real_parts.from,
                     .kept = real_parts.kept,
                     .addend = real_parts.from.data,
                     .beta = 1,
                     .reads_scratch = true};
  for (StridedCopy::Kept& axis : adding.kept) axis.stride.out = axis.stride.c = axis.stride.x;
  std::array copies{adding.starting_at({row + column, 0, 0}), adding.starting_at({row, column, column}), real_parts};
  copies[0].alpha = -1;
  copies[2].kept.push_back({2, {column, 1, operands.c.present() ? 1 : 0}});
  copies[2].addend = operands.c.data;
  copies[2].beta = operands.beta;
  return copies;
}

GemmProblem product_of(const Folding& folding) {
  GemmProblem product = folding.operands;
  const auto& axes = folding.axes;
  product.batches = axes[Folding::batch].extent;
  product.m = axes[Folding::m].extent;
  product.n = axes[Folding::n].extent;
  product.k = axes[Folding::k].extent;
  for (const Slot slot : all_slots) {
    Matrix& matrix = matrix_in(product, slot);
    matrix.batch_stride = axes[Folding::batch].strides[slot];
    matrix.row_stride = axes[slot == slot_b || slot == slot_b_scales ? Folding::k : Folding::m].strides[slot];
    matrix.column_stride = axes[slot == slot_a || slot == slot_a_scales ? Folding::k : Folding::n].strides[slot];
  }
  // The copy is written just before the product.
  if (folding.copied[slot_b]) product.constant_b = false;
  return product;
}

/// Past half of a GPU's memory, a copy is made only if nothing else will do.
double room_for_copies(Device device, const CallOptions& options) {
  if (options.workspace) return static_cast<double>(options.workspace->size());
  return device.kind == Device::Kind::cuda ? static_cast<double>(gpu_info(device.index).memory_bytes) / 2 : 0x1p58;
}

}  // namespace

ContractionSteps::ContractionSteps(const Contraction& contraction, const CallOptions& options) {
  const double room = room_for_copies(contraction.operands.device, options);
  const std::vector<Contraction> forms =
      is_complex(contraction.operands.d.type) ? real_forms(contraction) : std::vector<Contraction>();
  const Contraction* real = forms.empty() ? &contraction : &forms.front();
  Folding folding = best_folding(*real, room);
  for (std::size_t form = 1; form < forms.size(); ++form) {
    if (Folding other = best_folding(forms[form], room); is_better(other, folding, room)) {
      folding = std::move(other);
      real = &forms[form];
    }
  }
  const double bytes = folding.scratch_bytes();
  if (options.workspace && bytes > room) {
    fail(options.call, ": workspace has ", options.workspace->size(), " aligned bytes, but the call's copies need ",
         std::fixed, std::setprecision(0), bytes);
  }
  if (bytes >= 0x1p58) fail(options.call, ": the call's copies need ", bytes, " bytes, but the most is 2^58");

  product = product_of(folding);
  loops.assign(folding.axes.begin() + Folding::first_loop, folding.axes.end());
  copied = folding.copied;
  for (const Slot slot : {slot_a, slot_b, slot_c, slot_d}) {
    if (!copied[slot]) continue;
    Matrix& scratch = matrix_in(product, slot);
    scratch.data = reinterpret_cast<void*>(stand_in_workspace + copy_bytes);
    copy_bytes += static_cast<std::size_t>(folding.copy_bytes[slot]);
    const StridedCopy copy = copy_of(*real, folding, slot, scratch);
    std::vector<Copy>& copies = slot == slot_d ? copies_out : copies_in;
    if (real->expanded != slot) {
      copy.append_to(copies, product);
      continue;
    }
    const std::int64_t row = stride_in_copy(folding, folding.places.size() - 2, slot);
    const std::int64_t column = stride_in_copy(folding, folding.places.size() - 1, slot);
    const auto parts = slot == slot_d ? collapsing(copy, row, column, real->operands) : expanding(copy, row, column);
    for (const StridedCopy& part : parts) part.append_to(copies, product);
  }
}

}  // namespace estoc::detail
