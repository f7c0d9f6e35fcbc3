// Composition: the layout of i -> outer(inner(i)), or a refusal where there is none.
//
// `outer` reads its argument as digits, one per leaf. While adding two arguments carries from no digit into the next,
// outer(x + y) = outer(x) + outer(y). So `inner` is cut into runs that do not carry, and if all the runs together
// cannot overflow a digit, each is a leaf of the result. Otherwise the function can still be a layout by coincidence,
// when carries cancel; that is decided by evaluating it.
#pragma once

#include <cstdint>

#include "estoc/config.hpp"
#include "estoc/layout/device/layout.hpp"
#include "estoc/numeric/arithmetic.hpp"

namespace estoc::detail {

/// Adds leaves [first, end) of `layout` in their simplest form, as one mode.
ESTOC_PORTABLE constexpr void add_coalesced(Draft& draft, const Layout& layout, int first, int end) {
  const int start = draft.leaf_count();
  for (int leaf = first; leaf < end; ++leaf) {
    if (layout.shape.leaves[leaf] > 1) draft.merge_leaf(layout.shape.leaves[leaf], layout.stride.leaves[leaf], start);
  }
  draft.enclose_leaves(start);
}

ESTOC_PORTABLE constexpr Layout coalesce(const Layout& layout, Verdict& verdict) {
  Draft draft;
  add_coalesced(draft, layout, 0, layout.shape.leaf_count);
  return draft.finish(verdict);
}

ESTOC_PORTABLE constexpr Layout coalesce_modes(const Layout& layout, Verdict& verdict) {
  if (layout.shape.is_integer()) return coalesce(layout, verdict);
  Draft draft;
  for (int first = 0, end = 0; first < layout.shape.leaf_count; first = end) {
    end = layout.shape.end_of_mode(first);
    add_coalesced(draft, layout, first, end);
  }
  return draft.finish_modes(verdict);
}

/// Like `coalesce`, but the same function past the size too: the last leaf stays even if its extent is 1.
ESTOC_PORTABLE constexpr Layout digits_of(const Layout& layout, Verdict& verdict) {
  Draft draft;
  for (int leaf = 0; leaf < layout.shape.leaf_count; ++leaf) {
    const std::int64_t extent = layout.shape.leaves[leaf];
    if (extent > 1 || leaf == layout.shape.leaf_count - 1) draft.merge_leaf(extent, layout.stride.leaves[leaf]);
  }
  return draft.finish_leaves(verdict);
}

ESTOC_PORTABLE constexpr std::int64_t offset_of_index(const Layout& layout, std::int64_t index, Verdict& verdict) {
  return offset_of_index(layout, 0, layout.shape.leaf_count, index, verdict);
}

/// Adds the runs of one leaf `extent:step` to `draft`, and their largest digits to `used`. False if they carry.
ESTOC_PORTABLE constexpr bool add_runs(Draft& draft, const Layout& digits, std::int64_t extent, std::int64_t step,
                                       std::int64_t* used, Verdict& verdict) {
  const int bounded_digits = digits.shape.leaf_count - 1;
  const std::int64_t* bases = digits.shape.leaves;
  const int start = draft.leaf_count();
  while (extent > 1) {
    std::int64_t run = extent;
    std::int64_t rest = step;
    for (int digit = 0; digit < bounded_digits; rest /= bases[digit++]) {
      if (rest % bases[digit] != 0) run = min(run, ceil_div(bases[digit], rest % bases[digit]));
    }
    if (extent % run != 0) return false;
    rest = step;
    for (int digit = 0; digit < bounded_digits; rest /= bases[digit++]) {
      const std::int64_t largest = (run - 1) * (rest % bases[digit]);
      if (largest >= bases[digit] - used[digit]) return false;
      used[digit] += largest;
    }
    draft.merge_leaf(run, offset_of_index(digits, step, verdict), start);
    extent /= run;
    if (extent > 1) step *= run;
  }
  draft.enclose_leaves(start);
  return true;
}

/// Builds the composition with the nesting of `inner`, each leaf replaced by its runs. False if they carry.
ESTOC_PORTABLE constexpr bool compose_runs(Draft& draft, const Layout& digits, const Layout& inner, Verdict& verdict) {
  std::int64_t used[Tuple::max_leaves] = {};
  int open_brackets[Tuple::max_depth] = {};
  int level = 0;
  for (int leaf = 0; leaf < inner.shape.leaf_count; ++leaf) {
    for (int i = 0; i < inner.shape.opens[leaf]; ++i) open_brackets[level++] = draft.leaf_count();
    if (!add_runs(draft, digits, inner.shape.leaves[leaf], inner.stride.leaves[leaf], used, verdict)) return false;
    for (int i = 0; i < inner.shape.closes[leaf]; ++i) draft.enclose(open_brackets[--level]);
  }
  return true;
}

/// Composes by evaluation. A coalesced layout is fixed by its values, so each mode has one candidate: read it off,
/// then compare every point.
class PointwiseComposition {
 public:
  static constexpr std::int64_t max_evaluations = 1 << 20;

  ESTOC_PORTABLE constexpr PointwiseComposition(const Layout& outer, const Layout& inner, Verdict& verdict)
      : outer_(outer), inner_(inner), verdict_(verdict) {}

  ESTOC_PORTABLE constexpr Layout solve() {
    Draft draft;
    std::int64_t step = 1;
    for (int mode = 0; mode < inner_.rank(); ++mode) {
      const std::int64_t extent = size(mode_or_unit(inner_, mode, verdict_));
      add_candidate(draft, extent, step);
      step *= extent;
    }
    if (!inner_.shape.is_integer()) draft.enclose(0);
    const Layout candidate = draft.finish(verdict_);
    // The last point has the most carries, so a mismatch usually shows at once.
    for (std::int64_t index = step - 1; index > 0 && !verdict_.failed; --index) {
      require_even(offset_of_index(candidate, index, verdict_) == value(index));
    }
    return verdict_.failed ? Layout{} : candidate;
  }

 private:
  ESTOC_PORTABLE constexpr void add_candidate(Draft& draft, std::int64_t extent, std::int64_t step) {
    const int start = draft.leaf_count();
    while (extent > 1 && !verdict_.failed) {
      const std::int64_t stride = value(step);
      std::int64_t run = 2;
      for (std::int64_t last = stride; run < extent && !verdict_.failed; ++run, last += stride) {
        if (value(step * run) - last != stride) break;
      }
      require_even(extent % run == 0);
      draft.add_leaf(run, stride);
      extent /= run;
      step *= run;
    }
    draft.enclose_leaves(start);
  }

  ESTOC_PORTABLE constexpr std::int64_t value(std::int64_t index) {
    verdict_.require(++evaluations_ <= max_evaluations,
                     rule::an_uneven_composition_must_be_small_enough_to_check_point_by_point);
    return offset_of_index(outer_, offset_of_index(inner_, index, verdict_), verdict_);
  }

  ESTOC_PORTABLE constexpr void require_even(bool holds) {
    verdict_.require(holds, rule::a_composition_must_step_evenly_through_the_modes_of_the_outer_layout);
  }

  const Layout& outer_;
  const Layout& inner_;
  Verdict& verdict_;
  std::int64_t evaluations_ = 0;
};

ESTOC_PORTABLE constexpr Layout compose(const Layout& outer, const Layout& inner, Verdict& verdict) {
  const Layout digits = digits_of(outer, verdict);
  if (Draft draft; compose_runs(draft, digits, inner, verdict)) return draft.finish(verdict);
  // Leaves that carry one by one may not once joined: (2,3):(1,2) steps evenly through a digit of base 3 only as 6:1.
  const Layout joined = coalesce_modes(inner, verdict);
  if (Draft draft; compose_runs(draft, digits, joined, verdict)) return draft.finish(verdict);
  return PointwiseComposition(digits, joined, verdict).solve();
}

}  // namespace estoc::detail
