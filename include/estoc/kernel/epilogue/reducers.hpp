// The ready reducers of `custom_gemm`. One of your own is likewise a type with static device functions:
//
//   State identity()               the state of no terms, of any trivially copyable type
//   State combine(State, State)    associative, but for rounding, and commutative
//   float finish(State)            the result; it may instead be a std::int32_t
//   State enter(float)             optional: the state of one term. Without it, the functor's terms are states
#pragma once

#include <cfloat>
#include <cmath>

#include <estoc/arch/math.hpp>
#include <estoc/config.hpp>

namespace estoc {
namespace detail {

ESTOC_DEVICE float approximate_exp(float value) { return arch::approximate_exp2(value * 1.44269504F); }

}  // namespace detail

namespace epilogue {

/// The sum of the terms in FP32, in a fixed order, or 0 if there are none.
struct Sum {
  ESTOC_DEVICE static float identity() { return 0; }
  ESTOC_DEVICE static float combine(float first, float second) { return first + second; }
  ESTOC_DEVICE static float finish(float sum) { return sum; }
};

/// The largest term: NaN if any is NaN, and minus infinity if there are none.
struct Max {
  ESTOC_DEVICE static float identity() { return -INFINITY; }
  ESTOC_DEVICE static float combine(float first, float second) { return arch::max_or_nan(first, second); }
  ESTOC_DEVICE static float finish(float largest) { return largest; }
};

/// The least term: NaN if any is NaN, and infinity if there are none.
struct Min {
  ESTOC_DEVICE static float identity() { return INFINITY; }
  ESTOC_DEVICE static float combine(float first, float second) { return arch::min_or_nan(first, second); }
  ESTOC_DEVICE static float finish(float least) { return least; }
};

/// The largest magnitude of a term: NaN if any is NaN, and 0 if there are none.
struct AbsMax : Max {
  ESTOC_DEVICE static float identity() { return 0; }
  ESTOC_DEVICE static float enter(float term) { return fabsf(term); }
};

/// `log(sum(exp(term)))`, which does not overflow. A term of minus infinity adds nothing, so it masks an element.
/// It is NaN if any term is NaN.
struct LogSumExp {
  /// Stands for `base + log(sum)`. The base is always finite, so that no infinity is subtracted from another.
  struct State {
    float base;
    float sum;
  };

  ESTOC_DEVICE static State identity() { return {-FLT_MAX, 0}; }
  ESTOC_DEVICE static State enter(float term) {
    const float base = fminf(fmaxf(term, -FLT_MAX), FLT_MAX);
    return {base, detail::approximate_exp(term - base)};
  }
  ESTOC_DEVICE static State combine(State first, State second) {
    const float base = fmaxf(first.base, second.base);
    return {base, first.sum * detail::approximate_exp(first.base - base) +
                      second.sum * detail::approximate_exp(second.base - base)};
  }
  ESTOC_DEVICE static float finish(State state) { return state.base + logf(state.sum); }
};

}  // namespace epilogue
}  // namespace estoc
