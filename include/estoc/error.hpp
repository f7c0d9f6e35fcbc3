#pragma once

#include <stdexcept>
#include <string>

namespace estoc {

/// Every failure of the library. The message names the argument, its value and the rule it broke.
class Error : public std::runtime_error {
 public:
  enum class Kind {
    value,        ///< A shape, stride, option or address is wrong.
    type,         ///< An element type is wrong.
    unsupported,  ///< The call is valid, but the kernel that was asked for cannot serve it.
    device,       ///< The device is missing or out of memory, or its driver reported a failure.
  };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  [[nodiscard]] Kind kind() const noexcept { return kind_; }

 private:
  Kind kind_;
};

}  // namespace estoc
