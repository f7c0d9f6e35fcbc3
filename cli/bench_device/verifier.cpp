#include "bench_device/verifier.hpp"

#include <algorithm>
#include <cmath>

#include <estoc/manifest.hpp>

#include "text.hpp"

namespace estoc::cli {
namespace {

OperandMatrix transposed(OperandMatrix matrix) {
  std::swap(matrix.values.row_stride, matrix.values.column_stride);
  std::swap(matrix.scales.row_stride, matrix.scales.column_stride);
  std::swap(matrix.rows, matrix.columns);
  std::swap(matrix.block_rows, matrix.block_columns);
  std::swap(matrix.origin_row, matrix.origin_column);
  return matrix;
}

std::string reference_on(Device device) {
  for (const KernelInfo& kernel : kernels()) {
    if (kernel.operation == "gemm" && kernel.device == device.kind && is_reference(kernel.name)) return kernel.name;
  }
  fail("this build has no reference GEMM for {}", to_string(device));
}

std::int64_t batches_of(Operand operand) { return operand.data().rank() == 3 ? operand.data().shape()[0] : 1; }

View reference_product(BenchDevice& device, Operand a, Operand b) {
  const bool in_f64 = a.data().dtype() == DType::f64 || b.data().dtype() == DType::f64;
  const DType type = is_integer(a.data().dtype()) ? DType::s32 : in_f64 ? DType::f64 : DType::f32;
  const Dims shape{std::max(batches_of(a), batches_of(b)), matrix_of(a).rows, matrix_of(b).columns};
  const View product(device.take_array<std::byte>(shape[0] * shape[1] * shape[2] * size_of(type)), type, shape,
                     device.id());
  gemm(a, b, product, {.stream = device.stream(), .kernel = reference_on(device.id())});
  return product;
}

double summing_error(const BenchDevice& device, Operand a, Operand b, Math math) {
  const DType left = a.data().dtype();
  const DType right = b.data().dtype();
  if (is_integer(left)) return 0;
  // Each of the K additions may truncate, as tensor cores do. 128 more roundings cover the scales and the epilogue.
  const auto additions = static_cast<double>(matrix_of(a).columns + 128);
  if (left == DType::f64 && right == DType::f64) return additions * 0x1p-52;
  // An FP8 tensor core keeps 13 fraction bits while it sums a block of 128, whose errors add as a random walk.
  const double short_sums = device.on_gpu() && is_fp8(left) && is_fp8(right) ? 4 * std::sqrt(128.0) * 0x1p-13 : 0;
  // tf32 keeps 10 fraction bits of each operand. These errors also add as a random walk.
  const double short_operands = math == Math::tf32 ? 4 * 0x1p-9 : 0;
  return additions * 0x1p-23 + short_sums + short_operands;
}

const double* norms_of_rows(BenchDevice& device, const OperandMatrix& matrix) {
  auto* const norms = device.take_array<double>(matrix.rows);
  device.row_norms(matrix, norms);
  return norms;
}

}  // namespace

bool is_reference(std::string_view kernel) { return kernel.starts_with("reference"); }

Verifier::Verifier(BenchDevice& device, Operand a, Operand b, Inputs inputs, const GemmOptions& options)
    : device_(&device) {
  const View product = reference_product(device, a, b);
  const auto depth = static_cast<double>(std::max<std::int64_t>(matrix_of(a).columns, 1));
  const std::optional<View>& bias = options.bias;
  for (std::int64_t batch = 0; batch < product.shape()[0]; ++batch) {
    batches_.push_back(
        {.accumulator = matrix_of(product, batch),
         .alpha = options.alpha,
         .addend = options.c ? matrix_of(*options.c, batch).values : Strided{},
         .bias = bias ? Strided{bias->data(), bias->dtype(), 0, bias->strides()[0]} : Strided{},
         .activation = options.activation,
         .summing = summing_error(device, a, b, options.math),
         // No partial sum exceeds the product of the norms. With random signs, it is about sqrt(K) times smaller.
         .partial_sum_of_norms = inputs == Inputs::arbitrary ? 1 : 1 / std::sqrt(depth),
         .row_norms = norms_of_rows(device, matrix_of(a, batch)),
         .column_norms = norms_of_rows(device, transposed(matrix_of(b, batch)))});
  }
}

Verdict Verifier::check(Operand result, std::optional<DType> staged_in) const {
  Verdict verdict;
  for (std::int64_t batch = 0; batch < std::ssize(batches_) && verdict.failure.empty(); ++batch) {
    Expectation expected = batches_[static_cast<std::size_t>(batch)];
    if (staged_in) expected.staging = rounding_to(*staged_in).relative;
    verdict.include(compare(*device_, matrix_of(result, batch), expected),
                    batches_.size() > 1 ? text("batch {}", batch) : "");
  }
  return verdict;
}

}  // namespace estoc::cli
