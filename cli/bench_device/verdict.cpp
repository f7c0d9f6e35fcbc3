#include "bench_device/verdict.hpp"

#include <algorithm>

#include "text.hpp"

namespace estoc::cli {
namespace {

std::int64_t batches_of(const View& view) { return view.rank() == 3 ? view.shape()[0] : 1; }

Strided strided_of(const View& view) {
  const int rank = view.rank();
  return {view.data(), view.dtype(), view.strides()[rank - 2], view.strides()[rank - 1],
          batches_of(view) > 1 ? view.strides()[0] : 0};
}

std::string indices_of(const OperandMatrix& matrix, std::int64_t position) {
  const std::int64_t row = position / matrix.columns;
  const std::string batch = matrix.batches > 1 ? text("{},", row / matrix.rows) : "";
  return text("[{}{},{}]", batch, row % matrix.rows, position % matrix.columns);
}

}  // namespace

void Verdict::include(const Verdict& part, const std::string& place) {
  worst_share_of_bound = std::max(worst_share_of_bound, part.worst_share_of_bound);
  if (!failure.empty() || part.failure.empty()) return;
  failure = place.empty() ? part.failure : text("in {}, {}", place, part.failure);
}

OperandMatrix matrix_of(Operand operand) {
  const View& data = operand.data();
  OperandMatrix matrix{.values = strided_of(data),
                       .rows = data.shape()[data.rank() - 2],
                       .columns = data.shape()[data.rank() - 1],
                       .batches = batches_of(data)};
  if (const Scaled* scaled = operand.scaled()) {
    matrix.scales = strided_of(scaled->scales);
    matrix.block_rows = scaled->block[0];
    matrix.block_columns = scaled->block[1];
    matrix.origin_row = scaled->origin[0];
    matrix.origin_column = scaled->origin[1];
  }
  return matrix;
}

Rounding rounding_to(DType type) {
  switch (type) {
    case DType::f64: return {0x1p-53, 0x1p-1000};
    case DType::f32: return {0x1p-24, 0x1p-126, 0x1.ffffffp127};
    case DType::f16: return {0x1p-11, 0x1p-25, 0x1.ffep15};
    case DType::bf16: return {0x1p-8, 0x1p-126, 0x1.ffp127};
    case DType::e4m3: return {.relative = 0x1p-4, .absolute = 0x1p-10, .full_scale = 448};
    case DType::e5m2: return {.relative = 0x1p-3, .absolute = 0x1p-17, .full_scale = 57344};
    default: return {};
  }
}

Verdict compare(BenchDevice& device, const OperandMatrix& actual, const Expectation& expected) {
  Comparison comparison{actual, expected, rounding_to(actual.values.type)};
  const Tally tally = device.compare(comparison);
  if (tally.wrong == 0) return {.worst_share_of_bound = tally.worst_share};

  const auto first = static_cast<std::int64_t>(tally.first_wrong);
  const auto last = static_cast<std::int64_t>(tally.last_wrong);
  comparison.only = first;
  const auto [found, wanted] = device.compare(comparison).example;
  return {text("{} of {} elements are wrong{}, by up to {:.3g} times the bound: {} is {:.6g}, not {:.6g}; the last "
               "is {}",
               tally.wrong, actual.batches * actual.rows * actual.columns,
               actual.scales.data == nullptr ? "" : " or have too large a scale", tally.worst_share,
               indices_of(actual, first), found, wanted, indices_of(actual, last)),
          tally.worst_share};
}

Verdict check_finite(BenchDevice& device, const View& actual) {
  const double zero = 0;
  const Expectation finite{.accumulator = {.values = {device.upload(&zero, DType::f64, {1}).data(), DType::f64}},
                           .summing = 1,
                           .partial_sum_of_norms = rounding_to(actual.dtype()).overflow / 2};
  return compare(device, matrix_of(actual), finite);
}

}  // namespace estoc::cli
