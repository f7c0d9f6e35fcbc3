// The rules of the layout algebra, and how a broken one is reported.
//
// Each rule is a function that is not constexpr and whose name is its message. Calling one throws at run time, and at
// compile time makes the compiler print that name. Compilers list the whole call stack first, so the algebra only
// records the rule in a Verdict, and the public function that the user called is the one to call it.
#pragma once

#include <cstdint>

#include "estoc/config.hpp"
#include "estoc/layout/device/tuple.hpp"

namespace estoc::detail {

/// An integer, tuple, layout or tiler that a message quotes.
struct RuleArgument {
  enum class Kind { absent, integer, tuple, layout, tiler };

  Kind kind = Kind::absent;
  std::int64_t integer = 0;
  const Tuple* shape = nullptr;
  const Tuple* stride = nullptr;
};

struct Call {
  const char* function;
  RuleArgument arguments[3];
};

ESTOC_PORTABLE constexpr RuleArgument quote(std::int64_t integer) { return {RuleArgument::Kind::integer, integer}; }
ESTOC_PORTABLE constexpr RuleArgument quote(const Tuple& tuple) { return {RuleArgument::Kind::tuple, 0, &tuple}; }

/// Defined in layout/host.hpp. It is a template only so that its definition may come later.
template <class = void>
[[noreturn]] void throw_broken_rule(const Call& call, const char* rule);

/// Device code cannot throw, so there a broken rule stops the kernel.
ESTOC_PORTABLE void refuse([[maybe_unused]] const Call& call, [[maybe_unused]] const char* rule) {
#if defined(__CUDA_ARCH__)
  __trap();
#else
  throw_broken_rule(call, rule);
#endif
}

namespace rule {

#define ESTOC_RULE(name) \
  ESTOC_PORTABLE void name(const Call& call) { refuse(call, #name); }

ESTOC_RULE(a_tuple_must_hold_1_to_32_integers_nested_at_most_16_deep)
ESTOC_RULE(shape_and_stride_must_be_nested_alike)
ESTOC_RULE(extents_must_be_positive)
ESTOC_RULE(strides_must_not_be_negative)
ESTOC_RULE(sizes_and_offsets_must_fit_in_63_bits)
ESTOC_RULE(mode_numbers_must_lie_within_the_rank)
ESTOC_RULE(a_coordinate_must_be_nested_like_the_shape)
ESTOC_RULE(an_index_must_not_be_negative)
ESTOC_RULE(only_a_slice_may_keep_a_whole_mode)
ESTOC_RULE(a_tiler_must_not_have_more_modes_than_the_layout)
ESTOC_RULE(a_composition_must_step_evenly_through_the_modes_of_the_outer_layout)
ESTOC_RULE(an_uneven_composition_must_be_small_enough_to_check_point_by_point)
ESTOC_RULE(a_complement_needs_each_stride_to_be_a_multiple_of_the_span_below_it)
ESTOC_RULE(an_inverse_needs_modes_that_do_not_overlap)
ESTOC_RULE(a_left_inverse_needs_each_stride_to_divide_the_next_larger)
ESTOC_RULE(element_widths_must_be_positive)
ESTOC_RULE(a_recast_needs_exactly_one_mode_of_stride_1)
ESTOC_RULE(a_recast_must_not_split_an_element)
ESTOC_RULE(swizzle_fields_must_lie_within_bits_0_to_62)
ESTOC_RULE(a_swizzle_must_have_a_nonzero_shift)
ESTOC_RULE(an_access_must_be_a_power_of_two_of_at_most_128_bits)
ESTOC_RULE(a_vector_must_be_contiguous_aligned_and_divide_the_values)

#undef ESTOC_RULE

}  // namespace rule

/// The first rule that an operation broke. The operation carries on with harmless values, and its result is dropped.
struct Verdict {
  using Rule = void (*)(const Call&);

  Rule broken = nullptr;
  bool failed = false;

  ESTOC_PORTABLE constexpr bool require(bool holds, Rule rule) {
    if (!holds && !failed) {
      broken = rule;
      failed = true;
    }
    return holds;
  }

  /// Of numbers that are not negative; 1 on overflow.
  ESTOC_PORTABLE constexpr std::int64_t product(std::int64_t a, std::int64_t b) {
    const bool fits = (a | b) <= INT32_MAX || a == 0 || b <= INT64_MAX / a;
    return fits || require(false, rule::sizes_and_offsets_must_fit_in_63_bits) ? a * b : 1;
  }

  ESTOC_PORTABLE constexpr std::int64_t sum(std::int64_t a, std::int64_t b) {
    return require(a <= INT64_MAX - b, rule::sizes_and_offsets_must_fit_in_63_bits) ? a + b : 1;
  }

  ESTOC_PORTABLE constexpr bool accepts(const Tuple& tuple) {
    return require(!tuple.is_malformed && tuple.leaf_count > 0 && tuple.depth() <= Tuple::max_depth,
                   rule::a_tuple_must_hold_1_to_32_integers_nested_at_most_16_deep);
  }
};

}  // namespace estoc::detail
