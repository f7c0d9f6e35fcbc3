// Checks a product against the library's FP64 reference.
#pragma once

#include <optional>
#include <string_view>

#include <estoc/gemm.hpp>

#include "bench_device/verdict.hpp"

namespace estoc::cli {

/// Whether an entry of the manifest, or a candidate, is one of the plain references.
bool is_reference(std::string_view kernel);

/// What is known of the operands, which decides how large a partial sum can be.
enum class Inputs { independent_with_mean_zero, arbitrary };

/// The relative error that a right kernel may make in the sums of A @ B. It reads only their types and K. `b_rounding`
/// is the relative error with which the kernel may read each element of B.
double summing_error(const BenchDevice& device, Operand a, Operand b, Inputs inputs, Math math, double b_rounding);

class Verifier {
 public:
  /// Queues the reference product, in memory taken from the device. Of `options`, it reads `alpha`, `c`, `bias`,
  /// `activation` and `math`. C is added once, and must stay as it is. `b_rounding` is as above.
  Verifier(BenchDevice& device, Operand a, Operand b, Inputs inputs, const GemmOptions& options = {},
           double b_rounding = 0);

  /// `staged_in` is the type in which the product was stored before its activation, if it was.
  [[nodiscard]] Verdict check(Operand result, std::optional<DType> staged_in = {}) const;

 private:
  BenchDevice* device_;
  Expectation expected_;
};

}  // namespace estoc::cli
