// Folds a reduction's patch, in plain loops that the compiler vectorises for the unit whose file includes them.
// They need nothing of a Unit, so it is the unnamed namespace that keeps each file's copy to itself.
#pragma once

#include <array>
#include <cstdint>
#include <type_traits>

#include "ops/reduce/cpu/narrow_extremum.hpp"
#include "ops/reduce/cpu/routines.hpp"
#include "ops/reduce/reducers.hpp"

// Tells GCC that a loop's steps are independent, and keeps it from unrolling the loop away before it is vectorised.
#if defined(__clang__)
#define ESTOC_VECTORISE
#else
#define ESTOC_VECTORISE _Pragma("GCC ivdep") _Pragma("GCC unroll 2")
#endif

namespace estoc::detail::cpu {
namespace {

/// Memory delivers more when it is read in several places at once.
inline constexpr int streams = 8;

/// `totals[j]` gets the combination of `term(line, j)` over all lines. Eight lines, far apart, are combined pairwise at
/// a time, which also spares loads and stores of the totals, and keeps rounding errors small.
template <class Total, class Term, class Combine>
void fold_lines(Total* totals, int width, int lines, Total identity, Term term, Combine combine) {
  const int apart = lines / streams;
  if (apart == 0) {
    ESTOC_VECTORISE
    for (int j = 0; j < width; ++j) totals[j] = combine(identity, term(0, j));
  } else {
    ESTOC_VECTORISE
    for (int j = 0; j < width; ++j) totals[j] = identity;
  }
  for (int line = 0; line < apart; ++line) {
    ESTOC_VECTORISE
    for (int j = 0; j < width; ++j) {
      const auto pair = [&](int first) {
        return combine(term(line + first * apart, j), term(line + (first + 1) * apart, j));
      };
      totals[j] = combine(totals[j], combine(combine(pair(0), pair(2)), combine(pair(4), pair(6))));
    }
  }
  for (int line = max(streams * apart, 1); line < lines; ++line) {
    ESTOC_VECTORISE
    for (int j = 0; j < width; ++j) totals[j] = combine(totals[j], term(line, j));
  }
}

template <std::size_t Count, class Total, class Combine>
Total fold_halves(const std::array<Total, Count>& totals, Combine combine) {
  if constexpr (Count == 1) {
    return totals[0];
  } else {
    std::array<Total, Count / 2> halves;
    ESTOC_VECTORISE
    for (std::size_t j = 0; j < Count / 2; ++j) halves[j] = combine(totals[j], totals[j + Count / 2]);
    return fold_halves(halves, combine);
  }
}

/// Combines `lines * Lanes` terms of a run, from `first` on.
template <int Lanes, class Total, class Term, class Combine>
Total fold_run(std::int64_t first, int lines, Total identity, Term term, Combine combine) {
  std::array<Total, Lanes> totals;
  fold_lines(
      totals.data(), Lanes, lines, identity,
      [&](std::int64_t line, int lane) { return term(first + line * Lanes, lane); }, combine);
  return fold_halves(totals, combine);
}

/// `enter(value, output, term)` makes an accumulator of one element.
template <class Value, class Total, class Enter, class Combine>
[[gnu::noinline, gnu::flatten]] void fold_patch(const Patch& patch, Total* totals, Total identity, Enter enter,
                                                Combine combine) {
  const auto* const values = static_cast<const Value*>(patch.data);
  const auto outputs = static_cast<int>(patch.outputs);
  const auto terms = static_cast<int>(patch.terms);
  const std::int64_t pitch = patch.along_terms ? patch.output_stride : patch.term_stride;
  if (!patch.along_terms) {
    const auto term = [&](int line, int output) { return enter(values[line * pitch + output], output, line); };
    return fold_lines(totals, outputs, terms, identity, term, combine);
  }

  // A run is folded in wide lines if it is long, then in narrow ones, and then term by term. The widths are the same on
  // every unit, so that all give the same bits.
  constexpr int narrow = 64 / sizeof(Value);
  constexpr int wide = 4 * narrow;
  const int wide_lines = terms / (streams * wide) * streams;
  const int narrow_lines = (terms - wide_lines * wide) / narrow;
  const int apart = ceil_div(outputs, streams);
  for (int first = 0; first < apart; ++first) {
    for (int output = first; output < outputs; output += apart) {
      const Value* const run = values + output * pitch;
      const auto term = [&](std::int64_t start, int lane) {
        return enter(run[start + lane], output, static_cast<int>(start) + lane);
      };
      Total total = identity;
      if (narrow_lines > 0) total = fold_run<narrow>(wide_lines * wide, narrow_lines, identity, term, combine);
      if (wide_lines > 0) total = combine(total, fold_run<wide>(0, wide_lines, identity, term, combine));
      for (int last = terms - terms % narrow; last < terms; ++last) total = combine(total, term(last, 0));
      totals[output] = total;
    }
  }
}

template <int Count>
float sum_pairwise(const float* terms) {
  if constexpr (Count == 1) {
    return terms[0];
  } else {
    return sum_pairwise<Count / 2>(terms) + sum_pairwise<Count - Count / 2>(terms + Count / 2);
  }
}

/// With the length of packed runs a constant, the compiler shuffles whole vectors of outputs out of them.
template <int Terms>
[[gnu::noinline, gnu::flatten]] void sum_short_runs(const float* values, std::int64_t outputs, float* sums) {
  constexpr int lanes = 16;
  const auto sum = [&](std::int64_t output) { sums[output] = 0 + sum_pairwise<Terms>(values + output * Terms); };
  const std::int64_t apart = outputs / (streams * lanes) * lanes;
  for (std::int64_t first = 0; first < apart; first += lanes) {
    for (std::int64_t start = first; start < streams * apart; start += apart) {
      ESTOC_VECTORISE
      for (int lane = 0; lane < lanes; ++lane) sum(start + lane);
    }
  }
  for (std::int64_t output = streams * apart; output < outputs; ++output) sum(output);
}

/// With the reduction a constant, the loops have no branches.
template <class Value, Reduction Kind>
void fold_totals(const Patch& patch, void* accumulators) {
  static constexpr Total<Value> reducer(Kind);
  fold_patch<Value>(
      patch, static_cast<typename Total<Value>::Accumulator*>(accumulators), reducer.identity(),
      [](Value value, int /*output*/, int /*term*/) { return reducer.enter(value, 0); },
      [](auto a, auto b) { return reducer(a, b); });
}

template <class Reducer>
void fold_extrema(const Reducer& reducer, const Patch& patch, void* accumulators) {
  using Value = typename Reducer::Value;
  fold_patch<Value>(
      patch, static_cast<typename Reducer::Accumulator*>(accumulators), reducer.identity(),
      [reducer](Value value, int /*output*/, int /*term*/) { return reducer.enter(value, 0); }, reducer);
}

/// A NaN anywhere is the extremum.
template <class Element>
bool is_extremum(Element element, Element extremum) {
  if constexpr (std::is_floating_point_v<Element>) return (element == extremum) | (__builtin_isnan(element) != 0);
  return element == extremum;
}

/// From `term` on, the start of the first block of `Count` that holds the extremum or is cut short.
template <int Count, class Element>
int skip_to_extremum(const Element* run, int term, int terms, Element extremum) {
  using Flag = std::conditional_t<sizeof(Element) == 1, std::uint8_t,
                                  std::conditional_t<sizeof(Element) == 4, std::uint32_t, std::uint64_t>>;
  for (; term + Count <= terms; term += Count) {
    Flag found = 0;
    ESTOC_VECTORISE
    for (int i = 0; i < Count; ++i) found |= is_extremum(run[term + i], extremum) ? Flag(-1) : Flag(0);
    if (found != 0) break;
  }
  return term;
}

/// For each output, the term with the lowest index that is its extremum.
template <class Element>
[[gnu::noinline, gnu::flatten]] void find_places(const Patch& patch, const Element* extrema, std::int32_t* places) {
  const std::int64_t outputs = patch.outputs;
  if (patch.along_terms && patch.index_stride >= 0 && patch.terms >= 128) {
    const auto terms = static_cast<int>(patch.terms);
    for (std::int64_t i = 0; i < outputs; ++i) {
      const Element* const run = static_cast<const Element*>(patch.data) + i * patch.output_stride;
      int term = skip_to_extremum<512 / sizeof(Element)>(run, 0, terms, extrema[i]);
      term = skip_to_extremum<16>(run, term, terms, extrema[i]);
      while (term + 1 < terms && !is_extremum(run[term], extrema[i])) ++term;
      places[i] = term;
    }
    return;
  }
  // The lowest index is the last term's if indices fall.
  const std::int32_t reversal = patch.index_stride < 0 ? -1 : 0;
  constexpr std::int32_t nowhere = INT32_MAX;
  const auto place = [extrema, reversal](Element element, int output, int term) {
    return is_extremum(element, extrema[output]) ? term ^ reversal : nowhere;
  };
  fold_patch<Element>(patch, places, nowhere, place, [](std::int32_t a, std::int32_t b) { return min(a, b); });
  for (std::int64_t i = 0; i < outputs; ++i) places[i] ^= reversal;
}

/// Pairs of a key and an index would not be vectorised. So one pass finds each extremum, and a second finds its place.
template <class Reducer>
[[gnu::noinline, gnu::flatten]] void fold_indices(Reduction reduction, const Reducer reducer, const Patch patch,
                                                  void* accumulators) {
  using Element = typename Reducer::Value;
  std::array<typename Reducer::Accumulator, most_patch_outputs> keys;
  std::array<Element, most_patch_outputs> extrema;
  std::array<std::int32_t, most_patch_outputs> places;
  extrema[0] = 0;  // GCC cannot tell that a patch has an output.
  fold_extrema(reducer, patch, keys.data());
  for (std::int64_t i = 0; i < patch.outputs; ++i) extrema[i] = static_cast<Element>(reducer.result(keys[i]));
  find_places(patch, extrema.data(), places.data());

  using Indices = IndexOfExtremum<decltype(reducer.result(keys[0]))>;
  auto* const found = static_cast<typename Indices::Accumulator*>(accumulators);
  for (std::int64_t i = 0; i < patch.outputs; ++i) {
    found[i] = Indices(reduction).enter(reducer.result(keys[i]), patch.first_index + places[i] * patch.index_stride);
  }
}

template <class Reducer>
void fold_selection(Reduction reduction, const Reducer& reducer, const Patch& patch, void* accumulators) {
  if (finds_index(reduction)) return fold_indices(reduction, reducer, patch, accumulators);
  fold_extrema(reducer, patch, accumulators);
}

template <class Value>
void fold_values(Reduction reduction, const Patch& patch, void* accumulators) {
  if (picks_a_term(reduction)) {
    return fold_selection(reduction, Extremum<Value>(reduction), patch, accumulators);
  }
  if (reduction == Reduction::prod) return fold_totals<Value, Reduction::prod>(patch, accumulators);
  if (reduction == Reduction::sumsq) return fold_totals<Value, Reduction::sumsq>(patch, accumulators);
  fold_totals<Value, Reduction::sum>(patch, accumulators);
}

[[gnu::flatten]] inline void fold(Reduction reduction, const Patch& patch, void* accumulators) {
  if (patch.along_terms && patch.output_stride == patch.terms && sums_short_runs(reduction, patch.type, patch.terms)) {
    const auto sum = patch.terms == 2   ? sum_short_runs<2>
                     : patch.terms == 3 ? sum_short_runs<3>
                     : patch.terms == 4 ? sum_short_runs<4>
                     : patch.terms == 8 ? sum_short_runs<8>
                                        : sum_short_runs<16>;
    return sum(static_cast<const float*>(patch.data), patch.outputs, static_cast<float*>(accumulators));
  }
  if (patch.type == DType::f32) return fold_values<float>(reduction, patch, accumulators);
  if (patch.type == DType::f64) return fold_values<double>(reduction, patch, accumulators);
  if (patch.type == DType::s64) return fold_values<std::int64_t>(reduction, patch, accumulators);
  if (patch.type == DType::s32) {
    return fold_selection(reduction, NarrowExtremum<std::uint32_t>(reduction, patch.type), patch, accumulators);
  }
  fold_selection(reduction, NarrowExtremum<std::uint8_t>(reduction, patch.type), patch, accumulators);
}

}  // namespace

}  // namespace estoc::detail::cpu
