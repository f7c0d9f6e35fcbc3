#pragma once

#include <string>

namespace estoc::cli {

/// `estoc kernels`: the entries of the manifest whose name, operation, device or description matches `filter`.
int run_kernels(const std::string& filter);

}  // namespace estoc::cli
