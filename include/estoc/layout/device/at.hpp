// Evaluation of a constant layout at run-time coordinates, as kernels need it.
#pragma once

#include <cstdint>
#include <utility>

#include "estoc/config.hpp"
#include "estoc/layout/device/layout.hpp"

namespace estoc {
namespace detail {

/// One summand of an offset: `index[coordinate] / divisor % modulus * stride`. A modulus of 0 means none.
struct Term {
  int coordinate = 0;
  std::int64_t divisor = 1;
  std::int64_t modulus = 0;
  std::int64_t stride = 0;
};

struct Terms {
  int count = 0;
  Term terms[Tuple::max_leaves] = {};
};

/// The fewest terms that evaluate `layout` at one index, or at one per top-level mode.
ESTOC_PORTABLE constexpr Terms plan_terms(const Layout& layout, bool is_per_mode) {
  const Tuple& shape = layout.shape;
  Terms plan;
  for (int coordinate = 0, first = 0, end = 0; first < shape.leaf_count; ++coordinate, first = end) {
    end = is_per_mode ? shape.end_of_mode(first) : shape.leaf_count;
    std::int64_t divisor = 1;
    for (int leaf = first; leaf < end; divisor *= shape.leaves[leaf++]) {
      const std::int64_t modulus = leaf == end - 1 ? 0 : shape.leaves[leaf];
      const std::int64_t stride = layout.stride.leaves[leaf];
      if (stride == 0 || modulus == 1 || divisor > INT32_MAX) continue;
      Term& last = plan.terms[plan.count > 0 ? plan.count - 1 : 0];
      if (last.coordinate == coordinate && last.divisor * last.modulus == divisor && stride % last.modulus == 0 &&
          stride / last.modulus == last.stride) {
        last.modulus *= modulus;
      } else {
        plan.terms[plan.count++] = {coordinate, divisor, modulus, stride};
      }
    }
  }
  return plan;
}

ESTOC_PORTABLE constexpr const Layout& unswizzled(const Layout& layout) { return layout; }

template <class Swizzled>
ESTOC_PORTABLE constexpr const Layout& unswizzled(const Swizzled& swizzled) {
  return swizzled.layout;
}

template <auto L, bool IsPerMode>
struct TermsOf {
  static constexpr Terms plan = plan_terms(unswizzled(L), IsPerMode);
};

template <int Coordinate, std::int64_t Divisor, std::int64_t Modulus, std::int64_t Stride>
ESTOC_HOST_DEVICE constexpr unsigned evaluate_term(const unsigned* indices) {
  unsigned digit = indices[Coordinate] / static_cast<unsigned>(Divisor);
  if constexpr (Modulus != 0 && Modulus <= INT32_MAX) digit %= static_cast<unsigned>(Modulus);
  return digit * static_cast<unsigned>(Stride);
}

template <class Of, int... I>
ESTOC_HOST_DEVICE constexpr unsigned sum_terms([[maybe_unused]] const unsigned* indices,
                                               std::integer_sequence<int, I...> /*terms*/) {
  return (0U + ... +
          evaluate_term<Of::plan.terms[I].coordinate, Of::plan.terms[I].divisor, Of::plan.terms[I].modulus,
                        Of::plan.terms[I].stride>(indices));
}

}  // namespace detail

/// The offset in a constant Layout or SwizzledLayout of one index, or of one index per top-level mode.
/// Indices must not be negative. It compiles to the 32-bit shifts and masks that one would write by hand.
template <auto L, class... Indices>
ESTOC_HOST_DEVICE constexpr int at(Indices... indices) {
  constexpr int count = sizeof...(Indices);
  static_assert(count == 1 || count == L.rank(), "at needs one index, or one for each top-level mode");
  static_assert(cosize(L) <= std::int64_t{INT32_MAX} + 1, "at needs a layout whose offsets fit in an int");
  using Of = detail::TermsOf<L, (count > 1)>;
  const unsigned values[] = {static_cast<unsigned>(indices)...};
  const unsigned offset = detail::sum_terms<Of>(values, std::make_integer_sequence<int, Of::plan.count>{});
  constexpr bool is_swizzled = requires { L.swizzle; };
  if constexpr (is_swizzled) {
    constexpr auto swizzle = L.swizzle;
    return static_cast<int>(swizzle(offset));
  } else {
    return static_cast<int>(offset);
  }
}

}  // namespace estoc
