#include "ops/contraction/folding.hpp"

#include <cmath>

#include <estoc/numeric/arithmetic.hpp>

#include "core/kernel.hpp"

namespace estoc::detail {
namespace {

/// A copy reads and writes each byte, at about half of the memory's speed.
constexpr double copy_traffic = 4;

bool is_summed_first(const Contraction& contraction, Slot slot) {
  return slot <= slot_b && std::ranges::any_of(contraction.axes, [&](const ContractionAxis& axis) {
           return axis.role == (slot == slot_a ? Role::sum_of_a : Role::sum_of_b);
         });
}

/// Whether a copy of the array has an element for each index of such an axis.
bool spans(Slot slot, Role role) { return role != (slot == slot_a ? Role::n : slot == slot_b ? Role::m : Role::k); }

/// How far apart an axis puts neighbouring elements. Broadcast axes come last.
std::int64_t distance(const ContractionAxis& axis, Slot slot) {
  return axis.strides[slot] == 0 ? INT64_MAX : std::abs(axis.strides[slot]);
}

double launch_microseconds(Device device, double bytes) {
  constexpr double cpu_call_microseconds = 0.5;
  return streaming_microseconds(device, bytes) + (device.kind == Device::Kind::cpu ? cpu_call_microseconds : 0);
}

class Folder {
 public:
  Folder(const Contraction& contraction, SlotSet copied)
      : contraction_(contraction), result_{.copied = copied, .operands = contraction.operands} {
    // C is added when an expanded D becomes complex again.
    if (contraction.expanded == slot_d) {
      result_.operands.c = {};
      result_.operands.beta = 0;
    }
  }

  /// Empty if K stays in several axes, which no loop can serve without rounding the sum between its parts.
  std::optional<Folding> fold() && {
    list_groups();
    while (merge_a_pair()) continue;
    if (std::ranges::count(groups_, Role::k, [](const Group& group) { return group.axis.role; }) > 1) return {};
    result_.axes.reserve(groups_.size() + Folding::first_loop);
    for (const Role role : {Role::k, Role::m, Role::n}) take_matrix_axis(role);
    std::ranges::sort(groups_, std::greater(), [](const Group& group) { return group.axis.extent; });
    for (const Group& group : groups_) take(group);
    if (groups_.empty()) result_.axes.emplace_back();
    for (const Slot slot : {slot_a, slot_b, slot_c, slot_d}) {
      if (result_.copied[slot]) lay_out_copy(slot);
    }
    result_.microseconds += products_microseconds();
    return std::move(result_);
  }

 private:
  /// Merged axes, with the strides of the innermost.
  struct Group {
    ContractionAxis axis;
    std::uint32_t members = 0;  // A bit for each axis of the contraction.
  };

  template <class Visit>
  void for_each_member(const Group& group, Visit visit) {
    for (std::size_t index = 0; index < result_.places.size(); ++index) {
      if ((group.members >> index & 1) != 0) visit(result_.places[index]);
    }
  }

  void list_groups() {
    result_.places.resize(contraction_.axes.size());
    groups_.reserve(contraction_.axes.size());
    for (std::size_t index = 0; index < contraction_.axes.size(); ++index) {
      ContractionAxis axis = contraction_.axes[index];
      if (!result_.operands.c.present()) axis.strides[slot_c] = 0;
      if (axis.role <= Role::batch && (axis.extent != 1 || axis.pinned)) groups_.push_back({axis, 1U << index});
    }
    // Where copies leave the order free, it follows memory, so that they move long runs.
    const Slot for_k = contraction_.expanded == slot_a ? slot_b : slot_a;
    std::ranges::sort(groups_, {}, [&](const Group& group) {
      const Role role = group.axis.role;
      return std::pair(distance(group.axis, role == Role::k ? for_k : slot_d), group.members);
    });
  }

  [[nodiscard]] bool can_merge(const ContractionAxis& inner, const ContractionAxis& outer) const {
    return inner.role == outer.role && !inner.pinned && !outer.pinned && std::ranges::all_of(all_slots, [&](Slot slot) {
             return result_.copied[slot] || outer.strides[slot] == inner.strides[slot] * inner.extent;
           });
  }

  bool merge_a_pair() {
    for (Group& inner : groups_) {
      const auto outer = std::ranges::find_if(
          groups_, [&](const Group& other) { return &other != &inner && can_merge(inner.axis, other.axis); });
      if (outer == groups_.end()) continue;
      for_each_member(*outer, [&](Folding::Place& place) { place.step *= inner.axis.extent; });
      inner.axis.extent *= outer->axis.extent;
      inner.members |= outer->members;
      groups_.erase(outer);
      return true;
    }
    return false;
  }

  void take(const Group& group) {
    for_each_member(group, [&](Folding::Place& place) { place.axis = static_cast<int>(result_.axes.size()); });
    result_.axes.push_back(group.axis);
  }

  /// The longest of its role, unless another is the operand's contiguous axis, without which a kernel must repack it.
  void take_matrix_axis(Role role) {
    constexpr std::int64_t worthwhile_run = 16;
    const Slot operand = role == Role::n ? slot_b : slot_a;
    const auto best = std::ranges::max_element(groups_, {}, [&](const Group& group) {
      const ContractionAxis& axis = group.axis;
      const bool contiguous = !result_.copied[operand] && axis.strides[operand] == 1 && axis.extent >= worthwhile_run;
      return std::tuple(axis.role == role, axis.pinned, contiguous, axis.extent);
    });
    if (best == groups_.end() || best->axis.role != role) return result_.axes.push_back({.role = role});
    take(*best);
    groups_.erase(best);
  }

  /// The distance between the nearest elements that a folded axis has in the caller's array.
  [[nodiscard]] std::int64_t least_distance(int folded, Slot slot) const {
    std::int64_t least = INT64_MAX;
    for (std::size_t index = 0; index < result_.places.size(); ++index) {
      if (result_.places[index].axis == folded) least = min(least, distance(contraction_.axes[index], slot));
    }
    return least;
  }

  /// Packed matrices, by rows or by columns as the caller's are. Long lines start on 16 bytes, as TMA needs.
  void lay_out_copy(Slot slot) {
    DType& type = matrix_in(result_.operands, slot).type;
    if (is_summed_first(contraction_, slot) && type != DType::f64) type = DType::f32;
    if (slot == slot_d && contraction_.expanded == slot_d && result_.operands.has_f64()) type = DType::f64;
    int inner = slot <= slot_b ? Folding::k : Folding::n;
    int outer = slot == slot_b ? Folding::n : Folding::m;
    if (least_distance(outer, slot) < least_distance(inner, slot)) std::swap(inner, outer);

    constexpr double too_many = 0x1p58;  // For any memory. Such a copy is never made, so its strides do not matter.
    double elements = 1;
    std::int64_t stride = 1;
    const auto add = [&](ContractionAxis& axis, std::int64_t alignment) {
      axis.strides[slot] = 0;
      if (axis.extent == 1 || !spans(slot, axis.role)) return;
      axis.strides[slot] = stride;
      const std::int64_t pitch = axis.extent >= 4 * alignment ? round_up(axis.extent, alignment) : axis.extent;
      elements *= static_cast<double>(pitch);
      if (elements < too_many) stride *= pitch;
    };
    add(result_.axes[inner], 16 / size_of(type));
    add(result_.axes[outer], 1);
    for (ContractionAxis& axis : std::span(result_.axes).subspan(Folding::batch)) add(axis, 1);

    const auto alignment = static_cast<double>(workspace_alignment);
    result_.copy_bytes[slot] = std::ceil(elements * size_of(type) / alignment) * alignment;
    result_.microseconds += launch_microseconds(result_.operands.device, copy_traffic * result_.copy_bytes[slot]);
  }

  /// A matrix that is contiguous along neither axis costs a kernel about as much as a copy.
  [[nodiscard]] double traffic_of(Slot slot, int rows, int columns, double passes) const {
    const ContractionAxis& one = result_.axes[rows];
    const ContractionAxis& other = result_.axes[columns];
    const double elements = static_cast<double>(one.extent) * static_cast<double>(other.extent);
    const bool scattered = elements > 1 && one.strides[slot] != 1 && other.strides[slot] != 1;
    return elements * size_in_bits(matrix_in(result_.operands, slot).type) / 8 *
           (passes + (scattered ? copy_traffic : 0));
  }

  /// Every folding has the same arithmetic. They differ in their launches, and in how often an operand is read: once
  /// for each tile of the other, so that a short M or N wastes reads.
  [[nodiscard]] double products_microseconds() const {
    constexpr double tile = 128;
    const auto extent = [&](int axis) { return static_cast<double>(result_.axes[axis].extent); };
    const double bytes = traffic_of(slot_a, Folding::m, Folding::k, std::max(extent(Folding::n) / tile, 1.0)) +
                         traffic_of(slot_b, Folding::k, Folding::n, std::max(extent(Folding::m) / tile, 1.0)) +
                         traffic_of(slot_d, Folding::m, Folding::n, 1);
    double launches = 1;
    for (int loop = Folding::first_loop; loop < std::ssize(result_.axes); ++loop) launches *= extent(loop);
    return launches * launch_microseconds(result_.operands.device, extent(Folding::batch) * bytes);
  }

  const Contraction& contraction_;
  Folding result_;
  std::vector<Group> groups_;
};

/// One GEMM with all of M and all of N, on which no further copy could improve.
bool is_complete(const Folding& folding) {
  return folding.axes.size() == Folding::first_loop && folding.axes[Folding::batch].role == Role::batch;
}

}  // namespace

bool is_better(const Folding& one, const Folding& other, double most_bytes) {
  const auto rank = [&](const Folding& folding) {
    return std::pair(std::max(folding.scratch_bytes(), most_bytes), folding.microseconds);
  };
  return rank(one) < rank(other);
}

Folding best_folding(const Contraction& contraction, double most_bytes) {
  const GemmProblem& operands = contraction.operands;
  SlotSet needed;
  for (const Slot slot : {slot_a, slot_b, slot_d})
    needed[slot] = contraction.expanded == slot || is_summed_first(contraction, slot);
  SlotSet allowed;
  const bool has_elements = std::ranges::none_of(contraction.axes, [](auto& axis) { return axis.extent == 0; });
  allowed[slot_a] = has_elements && operands.a.is_values_and_scales();
  allowed[slot_b] = has_elements && operands.b.is_values_and_scales();
  allowed[slot_c] = operands.c.present() && contraction.expanded != slot_d;
  allowed[slot_d] = !operands.gated_or_quantized();

  std::optional<Folding> best;
  std::vector<SlotSet> complete;
  for (unsigned bits = 0; bits < 2U << slot_d; ++bits) {
    const SlotSet copied(bits);
    const auto includes = [&](SlotSet part) { return (copied & part) == part; };
    if (!includes(needed) || (copied & ~allowed).any() || std::ranges::any_of(complete, includes)) continue;
    std::optional<Folding> folding = Folder(contraction, copied).fold();
    if (!folding) continue;
    if (is_complete(*folding)) {
      if (copied == needed) return *std::move(folding);
      complete.push_back(copied);
    }
    if (!best || is_better(*folding, *best, most_bytes)) best = std::move(folding);
  }
  // Copies of both operands always merge K.
  return *std::move(best);  // NOLINT(bugprone-unchecked-optional-access)
}

}  // namespace estoc::detail
