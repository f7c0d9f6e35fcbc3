#pragma once

#include <string>

#include <estoc/tuning.hpp>

namespace estoc::cli {

/// Warns on the standard error of what the table holds that this machine will not use.
TuningTable load_tuning(const std::string& path);

/// Adds to the table in a file, which need not exist. Any number of processes may do so at once.
void add_to_tuning(const std::string& path, const TuningTable& measured);

/// Claims the output, and throws if `add_to_tuning` would, so that no measurement is wasted.
void require_extendable_tuning(const std::string& path);

}  // namespace estoc::cli
