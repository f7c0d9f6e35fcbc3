#pragma once

#include "bench/selection.hpp"

namespace estoc::cli {

struct TuneArguments {
  Selection selection;
  std::string table = "estoc.tuning";
};

/// `estoc tune`: times the candidates for each case, and adds the fastest right one to a tuning table.
int run_tune(const TuneArguments& arguments);

}  // namespace estoc::cli
