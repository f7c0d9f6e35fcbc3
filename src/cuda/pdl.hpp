#pragma once

#include <estoc/device.hpp>

namespace estoc::detail {

/// Whether a portable kernel may use programmatic dependent launch (PDL), and so start before the previous one ends.
/// Later cards' code is made from the PTX for sm_80, by the build or the driver, and that has no instruction to wait.
inline bool supports_pdl(Device device) { return gpu_info(device.index).compute_capability == 90; }

}  // namespace estoc::detail
