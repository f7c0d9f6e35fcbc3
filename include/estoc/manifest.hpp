#pragma once

#include <string>
#include <vector>

#include <estoc/device.hpp>

namespace estoc {

/// One entry of the manifest.
struct KernelInfo {
  std::string name;
  std::string operation;  ///< The call that it serves, such as "gemm" or "quantize".
  Device::Kind device = Device::Kind::cpu;
  std::string description;
};

/// Every kernel and reference in this build, whether or not this machine can run it. It does not start CUDA.
const std::vector<KernelInfo>& kernels();

}  // namespace estoc
