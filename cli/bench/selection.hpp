#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace estoc::cli {

/// The options that `estoc bench` and `estoc tune` share.
struct Selection {
  std::vector<std::string> suites;
  std::vector<std::string> shapes;
  std::vector<std::string> shape_files;
  std::vector<std::string> types;
  int random_shapes = 0;
  std::vector<std::string> regimes;
  std::uint64_t seed = 0;
  std::string case_pattern;
  std::string device;
  std::string kernel_pattern;
  double within = 0;
  int samples = 9;
  int threads = 0;
  std::string csv;
};

/// For help and errors.
std::string suite_names();
std::string regime_names();

}  // namespace estoc::cli
