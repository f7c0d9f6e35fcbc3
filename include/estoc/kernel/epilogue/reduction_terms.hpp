// From the terms that a functor sets to the states that a reducer combines.
#pragma once

#include <cstdint>
#include <type_traits>

#include <estoc/kernel/epilogue/reducers.hpp>
#include <estoc/tile/reduction.hpp>

namespace estoc::detail {

template <class Reducer>
using StateOf = decltype(Reducer::identity());

template <class Reducer>
using ResultOf = decltype(Reducer::finish(Reducer::identity()));

template <class Reducer>
concept IsReducer = requires(StateOf<Reducer> state) {
  state = Reducer::combine(state, state);
  requires std::is_trivially_copyable_v<StateOf<Reducer>> && sizeof(state) <= 64;
  requires std::is_same_v < ResultOf<Reducer>,
  float > || std::is_same_v<ResultOf<Reducer>, std::int32_t>;
};

template <class Reducer>
concept EntersFloats = requires {
  Reducer::enter(0.0F);
};

/// What the functor sets.
template <class Reducer>
using TermOf = std::conditional_t<EntersFloats<Reducer>, float, StateOf<Reducer>>;

/// A reducer's `combine` as a value, which is how the reductions of tile/ take it.
template <class Reducer>
struct Combine {
  ESTOC_DEVICE StateOf<Reducer> operator()(const StateOf<Reducer>& first, const StateOf<Reducer>& second) const {
    return Reducer::combine(first, second);
  }
};

/// How a lane folds its terms of one row or column. It first makes each an `Item`, of which there is a neutral one to
/// stand in for the elements past an edge.
template <class Reducer>
struct Folding {
  using Item = StateOf<Reducer>;

  ESTOC_DEVICE static Item neutral() { return Reducer::identity(); }
  ESTOC_DEVICE static Item item(const TermOf<Reducer>& term) {
    if constexpr (EntersFloats<Reducer>) {
      return Reducer::enter(term);
    } else {
      return term;
    }
  }
  template <int Count>
  ESTOC_DEVICE static Item fold(const Item (&items)[Count]) {
    return thread_reduce(items, Combine<Reducer>());
  }
};

/// With their largest found first, the terms take one exponential each, and not three.
template <>
struct Folding<epilogue::LogSumExp> {
  using Item = float;

  ESTOC_DEVICE static float neutral() { return -INFINITY; }
  ESTOC_DEVICE static float item(float term) { return term; }
  template <int Count>
  ESTOC_DEVICE static epilogue::LogSumExp::State fold(const float (&terms)[Count]) {
    const float base = epilogue::LogSumExp::enter(thread_reduce(terms, Combine<epilogue::Max>())).base;
    float sum = 0;
    ESTOC_UNROLL
    for (const float term : terms) sum += approximate_exp(term - base);
    return {base, sum};
  }
};

}  // namespace estoc::detail
