// An input gradient as forward passes, so that no kernel needs to know of it.
//
// The pixels of dx whose positions are equal modulo the stride are a phase. The same few taps reach all of a phase, and
// its neighbouring pixels read neighbouring pixels of dy. So it is a correlation of dy at stride 1, with those taps in
// reverse, into a strided view of dx. No product by an inserted zero is ever made.
#pragma once

#include <functional>

#include "ops/conv/problem.hpp"

namespace estoc::detail {

/// Visits the problem itself, unless it is an input gradient. Then it visits a forward problem for each phase, and
/// together they write each element once. A phase that no tap reaches has none, and is still to be written.
void for_each_phase(const ConvProblem& problem, const std::function<void(const ConvProblem&)>& visit);

}  // namespace estoc::detail
