#pragma once

#include <driver_types.h>

#include <cstdint>
#include <sstream>
#include <stdexcept>
#include <string>

namespace estoc::sim::detail {

/// Never leaves the simulator: the CUDA call under way returns its code.
struct Fault : std::runtime_error {
  Fault(cudaError_t error, const std::string& explanation) : std::runtime_error(explanation), code(error) {}

  cudaError_t code;
};

struct Hex {
  std::uint64_t value;
};

inline std::ostream& operator<<(std::ostream& out, Hex hex) { return out << "0x" << std::hex << hex.value << std::dec; }

inline std::ostream& operator<<(std::ostream& out, dim3 size) {
  return out << '(' << size.x << ',' << size.y << ',' << size.z << ')';
}

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

/// A CUDA call was given something that it cannot take.
template <class... Parts>
[[noreturn]] [[gnu::cold]] void refuse(cudaError_t code, const Parts&... parts) {
  throw Fault(code, text(parts...));
}

/// A kernel broke a rule of the hardware.
template <class... Parts>
[[noreturn]] [[gnu::cold]] void fail(const Parts&... parts) {
  refuse(cudaErrorLaunchFailure, parts...);
}

}  // namespace estoc::sim::detail
