// For test suites that have one test for each entry of the manifest. A build without CUDA has no GPU entries, so they
// must be allowed to be empty.
#pragma once

#include <algorithm>
#include <cctype>
#include <string>
#include <vector>

#include <estoc/manifest.hpp>

#include "support/device.hpp"

namespace estoc::test {

inline std::vector<std::string> entries_for(const std::string& operation) {
  std::vector<std::string> names;
  for (const KernelInfo& kernel : kernels()) {
    if (kernel.operation == operation && kernel.device == device().kind) names.push_back(kernel.name);
  }
  return names;
}

/// Whether this machine has the vector unit or the card that an entry's name asks for.
inline bool runs_here(const std::string& entry) {
  const std::string unit = cpu_info().vector_unit;
  if (entry.ends_with("avx512")) return unit == "avx512";
  if (entry.ends_with("avx2")) return unit != "portable";
  return !entry.starts_with("sm90") || gpu_info().compute_capability == 90;
}

inline std::string name_of_test(const testing::TestParamInfo<std::string>& entry) {
  std::string name = entry.param;
  std::replace_if(
      name.begin(), name.end(), [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  return name;
}

}  // namespace estoc::test
