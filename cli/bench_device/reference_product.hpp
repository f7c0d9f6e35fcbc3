#pragma once

#include <estoc/view.hpp>

#include "bench_device/bench_device.hpp"

namespace estoc::cli {

/// A @ B as [batches, M, N], summed in FP64 by the library's reference kernels. It is in s32 for integers, in f64 if an
/// operand is, and otherwise in f32.
View reference_product(BenchDevice& device, Operand a, Operand b);

/// What each element stands for, in f32.
View reference_values(BenchDevice& device, const Scaled& codes);

}  // namespace estoc::cli
