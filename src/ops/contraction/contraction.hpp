// A product of two tensors that has passed its checks: a list of axes, each with a stride in every array. It has no
// kernels of its own. folding.hpp merges its axes into those of a GEMM, steps.hpp spells that out as copies and
// products, and plan.hpp chooses their kernels and runs them.
#pragma once

#include <algorithm>
#include <array>
#include <bitset>
#include <vector>

#include "ops/gemm/problem.hpp"

namespace estoc::detail {

/// The arrays of a product. The bias is not among them, because it lies along one axis that is pinned.
enum Slot : std::uint8_t { slot_a, slot_b, slot_c, slot_d, slot_a_scales, slot_b_scales, slot_d_scales };
inline constexpr std::array all_slots{slot_a, slot_b, slot_c, slot_d, slot_a_scales, slot_b_scales, slot_d_scales};
using SlotSet = std::bitset<all_slots.size()>;
using SlotStrides = std::array<std::int64_t, all_slots.size()>;

template <class Problem>
auto& matrix_in(Problem& problem, Slot slot) {
  return *std::array{&problem.a.values, &problem.b.values, &problem.c,       &problem.d,
                     &problem.a.scales, &problem.b.scales, &problem.d_scales}[slot];
}

/// The axis of a GEMM that an axis can join. One that only A or only B has may be summed before the product.
enum class Role : std::uint8_t { k, m, n, batch, sum_of_a, sum_of_b };

struct ContractionAxis {
  std::int64_t extent = 1;
  SlotStrides strides{};  // 0 where an array is broadcast, and so everywhere if the extent is 1.
  Role role = Role::batch;
  /// It must be the GEMM's M or N by itself, because blocks of scales, the bias or SwiGLU count along it.
  bool pinned = false;

  [[nodiscard]] bool in_output() const { return role == Role::m || role == Role::n || role == Role::batch; }

  /// For an axis of the output. It can join M if B does not change along it, and N if A does not.
  void classify() {
    const bool b_is_shared = strides[slot_b] == 0 && strides[slot_b_scales] == 0;
    const bool a_is_shared = strides[slot_a] == 0 && strides[slot_a_scales] == 0;
    role = b_is_shared ? Role::m : a_is_shared ? Role::n : Role::batch;
  }
};

struct Contraction {
  GemmProblem operands;  // As `checked_operands` gives it.
  std::vector<ContractionAxis> axes;
  /// A, B or D, if that stands for a complex array as a real one of twice the size: see complex.hpp.
  std::optional<Slot> expanded{};

  /// Nothing is to be written.
  [[nodiscard]] bool empty() const {
    return std::ranges::any_of(axes, [](const ContractionAxis& axis) { return axis.extent == 0 && axis.in_output(); });
  }

  /// A sum of no terms reads neither operand. It gets one empty K, so that nothing is copied or addressed.
  void simplify_empty_sum() {
    const auto is_summed = [](const ContractionAxis& axis) { return !axis.in_output(); };
    if (std::ranges::none_of(axes, [&](const auto& axis) { return is_summed(axis) && axis.extent == 0; })) return;
    std::erase_if(axes, is_summed);
    for (ContractionAxis& axis : axes) {
      for (const Slot slot : {slot_a, slot_b, slot_a_scales, slot_b_scales}) axis.strides[slot] = 0;
    }
    axes.push_back({.extent = 0, .role = Role::k});
  }
};

}  // namespace estoc::detail
