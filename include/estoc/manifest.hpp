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

/// False for a GPU before sm_80, on which every operation is an error. If there is no such GPU, the error says why.
bool has_kernels_for(Device device);

/// Loads every kernel that the device can run, into the context that a call from this thread would use. CUDA otherwise
/// loads each at its first use, which fails if the GPU is full by then: see `is_out_of_memory`. It needs a driver for
/// CUDA 12.4 or later, and does nothing for the CPU.
void load_kernels(Device device);

}  // namespace estoc
