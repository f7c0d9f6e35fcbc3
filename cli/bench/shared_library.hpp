#pragma once

#include <string>
#include <vector>

namespace estoc::cli {

/// A library that stays loaded until the process ends, since its threads may outlive their user.
class SharedLibrary {
 public:
  /// Loads the file that the environment variable names or, if that is unset, the first of `places` that loads.
  /// A place is a name for the dynamic loader to search for, or a path, which may hold wildcards.
  SharedLibrary(const char* variable, const std::vector<std::string>& places);

  /// Unloads and loads it, so that it reads the environment again. Functions that were taken from it become invalid.
  void reload();

  [[nodiscard]] bool has(const std::string& symbol) const;

  template <class Function>
  [[nodiscard]] Function* function(const std::string& symbol) const {
    return reinterpret_cast<Function*>(address(symbol));
  }

 private:
  [[nodiscard]] void* address(const std::string& symbol) const;

  void* handle_ = nullptr;
  std::string file_;
};

/// Where a Python wheel would have put `file`, for each Python on the PATH.
std::vector<std::string> places_in_python_packages(const std::string& file);

}  // namespace estoc::cli
