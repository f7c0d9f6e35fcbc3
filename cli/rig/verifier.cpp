#include "rig/verifier.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include <estoc/gemm.hpp>

#include "text.hpp"

namespace estoc::cli {
namespace {

Strided matrix_of(const View& view, std::int64_t batch) {
  const int rank = view.rank();
  const std::int64_t offset = rank == 3 && view.shape()[0] > 1 ? batch * view.strides()[0] : 0;
  return {static_cast<std::byte*>(view.data()) + offset * size_of(view.dtype()), view.dtype(), view.strides()[rank - 2],
          view.strides()[rank - 1]};
}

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

template <class T>
T* take_array(Rig& rig, std::int64_t count) {
  return reinterpret_cast<T*>(rig.take(static_cast<std::size_t>(count) * sizeof(T)));
}

View take_product(Rig& rig, const Dims& shape, bool in_f64) {
  const DType type = in_f64 ? DType::f64 : DType::f32;
  std::int64_t bytes = size_of(type);
  for (const std::int64_t extent : shape) bytes *= extent;
  return {take_array<std::byte>(rig, bytes), type, shape, rig.device()};
}

bool either(Operand a, Operand b, DType type) { return a.data().dtype() == type || b.data().dtype() == type; }

double summing_error(const Rig& rig, Operand a, Operand b) {
  // Every addition may truncate, as tensor cores do; the spare ones pay for scaling.
  const auto additions = static_cast<double>(factor_of(a).columns + 128);
  if (a.data().dtype() == DType::f64 && b.data().dtype() == DType::f64) return additions * 0x1p-52;
  // An FP8 tensor core keeps 13 fraction bits while it sums a block of 128, whose errors add as a random walk.
  const bool fp8_tensor_core = rig.on_gpu() && is_fp8(a.data().dtype()) && is_fp8(b.data().dtype());
  return additions * 0x1p-23 + (fp8_tensor_core ? 4 * std::sqrt(128.0) * 0x1p-13 : 0);
}

struct Rounding {
  double relative;
  double absolute;
  double overflow;
};

Rounding rounding_to(DType type) {
  switch (type) {
    case DType::f64: return {0x1p-53, 0x1p-1000, HUGE_VAL};
    case DType::f16: return {0x1p-11, 0x1p-25, 0x1.ffep15};
    case DType::bf16: return {0x1p-8, 0x1p-126, 0x1.ffp127};
    default: return {0x1p-24, 0x1p-126, 0x1.ffffffp127};
  }
}

}  // namespace

Factor factor_of(Operand operand, std::int64_t batch) {
  const View& data = operand.data();
  Factor factor{.values = matrix_of(data, batch),
                .rows = data.shape()[data.rank() - 2],
                .columns = data.shape()[data.rank() - 1]};
  if (const Scaled* scaled = operand.scaled()) {
    factor.scales = matrix_of(scaled->scales, batch);
    factor.block_rows = scaled->block[0];
    factor.block_columns = scaled->block[1];
    factor.origin_row = scaled->origin[0];
    factor.origin_column = scaled->origin[1];
  }
  return factor;
}

bool is_reference(std::string_view kernel) { return kernel.starts_with("reference"); }

Verifier::Verifier(Rig& rig, Operand a, Operand b, const Dims& product_shape, Inputs inputs)
    : rig_(&rig),
      expected_(take_product(rig, product_shape, either(a, b, DType::f64))),
      batches_(product_shape.size() == 3 ? product_shape[0] : 1),
      m_(factor_of(a).rows),
      n_(factor_of(b).columns),
      row_norms_(take_array<double>(rig, batches_ * m_)),
      column_norms_(take_array<double>(rig, batches_ * n_)),
      summing_error_(summing_error(rig, a, b)),
      // No partial sum exceeds the product of the norms. With random signs, it is about sqrt(K) times smaller.
      partial_sum_of_norms_(inputs == Inputs::arbitrary
                                ? 1
                                : 1 / std::sqrt(static_cast<double>(std::max<std::int64_t>(factor_of(a).columns, 1)))) {
  gemm(a, b, expected_, {.stream = rig.stream(), .kernel = reference_on(rig.device())});
  for (std::int64_t batch = 0; batch < batches_; ++batch) {
    rig.row_norms(factor_of(a, batch), row_norms_ + batch * m_);
    rig.row_norms(transposed(factor_of(b, batch)), column_norms_ + batch * n_);
  }
}

Comparison Verifier::comparison(const View& product, std::int64_t batch) const {
  const Rounding rounding = rounding_to(product.dtype());
  return {.actual = matrix_of(product, batch),
          .expected = matrix_of(expected_, batch),
          .rows = m_,
          .columns = n_,
          .row_norms = row_norms_ + batch * m_,
          .column_norms = column_norms_ + batch * n_,
          .rounding = rounding.relative + rounding_to(expected_.dtype()).relative,
          .underflow = rounding.absolute,
          .overflow = rounding.overflow,
          .summing = summing_error_,
          .partial_sum_of_norms = partial_sum_of_norms_};
}

std::string Verifier::describe(const Comparison& compared, const Tally& tally) const {
  const auto first = static_cast<std::int64_t>(tally.first_wrong);
  const auto last = static_cast<std::int64_t>(tally.last_wrong);
  const auto fetch_first = [&](const Strided& matrix) {
    const std::int64_t offset = first / n_ * matrix.row_stride + first % n_ * matrix.column_stride;
    alignas(double) std::array<std::byte, sizeof(double)> element{};
    rig_->copy_to_host(element.data(), static_cast<std::byte*>(matrix.data) + offset * size_of(matrix.type),
                       static_cast<std::size_t>(size_of(matrix.type)));
    return read_element(element.data(), matrix.type, 0);
  };
  return text(
      "{} of {} elements are wrong, by up to {:.3g} times the bound: [{},{}] is {:.6g}, not {:.6g}; the last "
      "is [{},{}]",
      tally.wrong, m_ * n_, tally.worst_share, first / n_, first % n_, fetch_first(compared.actual),
      fetch_first(compared.expected), last / n_, last % n_);
}

Verdict Verifier::check(const View& product) const {
  Verdict verdict;
  for (std::int64_t batch = 0; batch < batches_; ++batch) {
    const Comparison compared = comparison(product, batch);
    const Tally tally = rig_->compare(compared);
    verdict.worst_share_of_bound = std::max(verdict.worst_share_of_bound, tally.worst_share);
    if (tally.wrong > 0) {
      verdict.failure = (batches_ > 1 ? text("in batch {}, ", batch) : "") + describe(compared, tally);
      break;
    }
  }
  return verdict;
}

}  // namespace estoc::cli
