// The loop that `estoc bench` and `estoc tune` share.
#pragma once

#include <vector>

#include "bench/cases.hpp"

namespace estoc::cli {

enum class WithPeers { no, yes };

/// Claims the output of --csv, if there is one. `table` is the tuning table that the command reads or writes.
void claim_csv(const Selection& selection, const std::string& table);

/// Measures each case in turn, reports it, and passes its outcome to `then`. Returns the exit status, or exits at once
/// if a kernel took the GPU down.
int measure_cases(const std::vector<Case>& cases, const Selection& selection, ProviderOptions asked,
                  WithPeers with_peers, const std::function<void(const Outcome&)>& then = {});

}  // namespace estoc::cli
