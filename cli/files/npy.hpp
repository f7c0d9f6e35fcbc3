// NumPy's format for one array.
#pragma once

#include <string>

#include "files/tensor.hpp"

namespace estoc::cli {

/// Reads versions 1 to 3, in either order of axes and of bytes.
Tensor read_npy(const std::string& path);

/// Writes a row-major tensor on the CPU atomically, in f32 if the format lacks its type.
void write_npy(const std::string& path, const Tensor& tensor);

}  // namespace estoc::cli
