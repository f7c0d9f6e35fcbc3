#include "bench_device/verifier.hpp"

#include <algorithm>
#include <cmath>

#include "bench_device/reference_product.hpp"

namespace estoc::cli {
namespace {

/// How many whole roundings the K additions of a sum may add up to. Allowing one for each would pass a sum of millions
/// of terms with thousands missing, so beyond the depth of a layer it counts on the terms' random signs.
double roundings_in_sum(const BenchDevice& device, Operand a, Inputs inputs, Math math) {
  constexpr double deep_layer = 16384;
  const auto depth = static_cast<double>(matrix_of(a).columns);
  if (inputs == Inputs::arbitrary) return depth;
  // A tensor core truncates, so its errors share a sign, but only once for every 4 or 8 terms. Errors of rounding to
  // nearest add as a random walk.
  double terms_per_rounding = 1024;
  if (device.on_gpu() && math == Math::tf32) terms_per_rounding = 4;
  if (device.on_gpu() && size_of(a.data().dtype()) < 4) terms_per_rounding = 8;
  return std::min(depth, deep_layer + depth / terms_per_rounding);
}

const double* norms_of_rows(BenchDevice& device, OperandMatrix matrix, std::int64_t batches) {
  matrix.batches = batches;
  auto* const norms = device.take_array<double>(batches * matrix.rows);
  device.row_norms(matrix, norms);
  return norms;
}

}  // namespace

bool is_reference(std::string_view kernel) { return kernel.starts_with("reference"); }

double summing_error(const BenchDevice& device, Operand a, Operand b, Inputs inputs, Math math, double b_rounding) {
  const DType left = a.data().dtype();
  const DType right = b.data().dtype();
  if (is_integer(left)) return 0;
  // Each rounding may be a truncation. 128 more cover the scales and the epilogue.
  const double additions = roundings_in_sum(device, a, inputs, math) + 128;
  if (left == DType::f64 && right == DType::f64) return additions * 0x1p-52;
  // An FP8 tensor core keeps 13 fraction bits while it sums a block of 128, whose errors add as a random walk.
  // With fast math it also truncates its running sum after every 32 of K, always towards zero.
  const double truncations = math == Math::fast ? static_cast<double>(matrix_of(a).columns) / 32 : 0;
  const bool short_accumulator = device.on_gpu() && is_fp8(left) && is_fp8(right);
  const double short_sums = short_accumulator ? (4 * std::sqrt(128.0) + truncations) * 0x1p-13 : 0;
  // tf32 keeps 10 fraction bits of each operand. These errors, and those of a rounded B, also add as a random walk.
  const double short_operands = 4 * ((math == Math::tf32 ? 0x1p-9 : 0) + b_rounding);
  return additions * 0x1p-23 + short_sums + short_operands;
}

Verifier::Verifier(BenchDevice& device, Operand a, Operand b, Inputs inputs, const GemmOptions& options,
                   double b_rounding)
    : device_(&device) {
  const View product = reference_product(device, a, b);
  const auto depth = static_cast<double>(std::max<std::int64_t>(matrix_of(a).columns, 1));
  const std::optional<View>& bias = options.bias;
  const std::int64_t batches = product.shape()[0];
  expected_ = {.accumulator = matrix_of(product),
               .alpha = options.alpha,
               .addend = options.c ? matrix_of(*options.c).values : Strided{},
               .bias = bias ? Strided{bias->data(), bias->dtype(), 0, bias->strides()[0]} : Strided{},
               .activation = options.activation,
               .summing = summing_error(device, a, b, inputs, options.math, b_rounding),
               // No partial sum exceeds the product of the norms. With random signs, it is about sqrt(K) times smaller.
               .partial_sum_of_norms = inputs == Inputs::arbitrary ? 1 : 1 / std::sqrt(depth),
               .row_norms = norms_of_rows(device, matrix_of(a), batches),
               .column_norms = norms_of_rows(device, matrix_of(b).transposed(), batches)};
}

Verdict Verifier::check(Operand result, std::optional<DType> staged_in) const {
  Expectation expected = expected_;
  if (staged_in) expected.staging = rounding_to(*staged_in).relative;
  return compare(*device_, matrix_of(result), expected);
}

}  // namespace estoc::cli
