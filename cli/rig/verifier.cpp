#include "rig/verifier.hpp"

#include <algorithm>
#include <cmath>

#include <estoc/manifest.hpp>

#include "text.hpp"

namespace estoc::cli {
namespace {

Factor transposed(Factor factor) {
  std::swap(factor.values.row_stride, factor.values.column_stride);
  std::swap(factor.scales.row_stride, factor.scales.column_stride);
  std::swap(factor.rows, factor.columns);
  std::swap(factor.block_rows, factor.block_columns);
  std::swap(factor.origin_row, factor.origin_column);
  return factor;
}

std::string reference_on(Device device) {
  for (const KernelInfo& kernel : kernels()) {
    if (kernel.operation == "gemm" && kernel.device == device.kind && is_reference(kernel.name)) return kernel.name;
  }
  fail("this build has no reference GEMM for {}", to_string(device));
}

std::int64_t batches_of(Operand operand) { return operand.data().rank() == 3 ? operand.data().shape()[0] : 1; }

View reference_product(Rig& rig, Operand a, Operand b) {
  const bool in_f64 = a.data().dtype() == DType::f64 || b.data().dtype() == DType::f64;
  const DType type = is_integer(a.data().dtype()) ? DType::s32 : in_f64 ? DType::f64 : DType::f32;
  const Dims shape{std::max(batches_of(a), batches_of(b)), factor_of(a).rows, factor_of(b).columns};
  const View product(rig.take_array<std::byte>(shape[0] * shape[1] * shape[2] * size_of(type)), type, shape,
                     rig.device());
  gemm(a, b, product, {.stream = rig.stream(), .kernel = reference_on(rig.device())});
  return product;
}

double summing_error(const Rig& rig, Operand a, Operand b, Math math) {
  const DType left = a.data().dtype();
  const DType right = b.data().dtype();
  if (is_integer(left)) return 0;
  // Every addition may truncate, as tensor cores do; the spare ones pay for scaling.
  const auto additions = static_cast<double>(factor_of(a).columns + 128);
  if (left == DType::f64 && right == DType::f64) return additions * 0x1p-52;
  // An FP8 tensor core keeps 13 fraction bits while it sums a block of 128, whose errors add as a random walk.
  const double short_sums = rig.on_gpu() && is_fp8(left) && is_fp8(right) ? 4 * std::sqrt(128.0) * 0x1p-13 : 0;
  // So do those of terms whose factors are both cut to 10 fraction bits.
  const double short_factors = math == Math::tf32 ? 4 * 0x1p-9 : 0;
  return additions * 0x1p-23 + short_sums + short_factors;
}

const double* norms_of_rows(Rig& rig, const Factor& factor) {
  auto* const norms = rig.take_array<double>(factor.rows);
  rig.row_norms(factor, norms);
  return norms;
}

}  // namespace

bool is_reference(std::string_view kernel) { return kernel.starts_with("reference"); }

Verifier::Verifier(Rig& rig, Operand a, Operand b, Inputs inputs, const GemmOptions& options) : rig_(&rig) {
  const View product = reference_product(rig, a, b);
  const auto depth = static_cast<double>(std::max<std::int64_t>(factor_of(a).columns, 1));
  const std::optional<View>& bias = options.bias;
  for (std::int64_t batch = 0; batch < product.shape()[0]; ++batch) {
    batches_.push_back(
        {.sums = factor_of(product, batch),
         .alpha = options.alpha,
         .addend = options.c ? factor_of(*options.c, batch).values : Strided{},
         .bias = bias ? Strided{bias->data(), bias->dtype(), 0, bias->strides()[0]} : Strided{},
         .activation = options.activation,
         .summing = summing_error(rig, a, b, options.math),
         // No partial sum exceeds the product of the norms. With random signs, it is about sqrt(K) times smaller.
         .partial_sum_of_norms = inputs == Inputs::arbitrary ? 1 : 1 / std::sqrt(depth),
         .row_norms = norms_of_rows(rig, factor_of(a, batch)),
         .column_norms = norms_of_rows(rig, transposed(factor_of(b, batch)))});
  }
}

Verdict Verifier::check(Operand result, std::optional<DType> staged_in) const {
  Verdict verdict;
  for (std::int64_t batch = 0; batch < std::ssize(batches_) && verdict.failure.empty(); ++batch) {
    Expectation expected = batches_[static_cast<std::size_t>(batch)];
    if (staged_in) expected.staging = rounding_to(*staged_in).relative;
    verdict.include(compare(*rig_, factor_of(result, batch), expected),
                    batches_.size() > 1 ? text("batch {}", batch) : "");
  }
  return verdict;
}

}  // namespace estoc::cli
