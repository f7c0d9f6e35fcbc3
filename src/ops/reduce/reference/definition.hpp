// A reduction term by term, in FP64 or in 64-bit integers. The host's and the device's references share it.
#pragma once

#include <cstdint>

#include "ops/reduce/reducers.hpp"

namespace estoc::detail {

template <class Visit>
void visit_reference_reducer(const ReduceProblem& problem, Visit visit) {
  if (value_type(problem.x_type, problem.reduction) == DType::s64) {
    visit_reducer<std::int64_t>(problem.reduction, visit);
  } else {
    visit_reducer<double>(problem.reduction, visit);
  }
}

template <class Value>
ESTOC_HOST_DEVICE Value term_at(const ReduceProblem& problem, std::int64_t offset) {
  return visit_term_type<Value>(
      problem.x_type, [&]<class T>(T) { return static_cast<Value>(static_cast<const T*>(problem.x)[offset]); });
}

/// Combines every `step`-th term of one output, from term `first` on.
template <class Reducer>
ESTOC_HOST_DEVICE auto combine_terms(const ReduceProblem& problem, const Reducer& reducer, const OutputPlace& output,
                                     std::int64_t first, std::int64_t step) {
  auto combined = reducer.identity();
  ESTOC_NO_UNROLL
  for (std::int64_t number = first; number < problem.reduced.count; number += step) {
    const TermPlace term = problem.reduced.place_of(number);
    const auto value = term_at<typename Reducer::Value>(problem, output.x + term.x);
    combined = reducer(combined, reducer.enter(value, term.index));
  }
  return combined;
}

}  // namespace estoc::detail
