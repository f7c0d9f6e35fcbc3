// The loop that `estoc bench` and `estoc tune` share.
#pragma once

#include <vector>

#include "bench/cases.hpp"

namespace estoc::cli {

enum class Peers { without, with };

/// Measures and reports each case in turn. Returns the exit status, or exits at once if a kernel took the GPU down.
int run_cases(const std::vector<Case>& cases, const Selection& selection, Lineup lineup, Peers peers);

}  // namespace estoc::cli
