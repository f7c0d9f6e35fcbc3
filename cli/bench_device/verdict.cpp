#include "bench_device/verdict.hpp"

#include <algorithm>

#include "text.hpp"

namespace estoc::cli {
namespace {

Strided strided_of(const View& view, std::int64_t batch) {
  const int rank = view.rank();
  const std::int64_t offset = rank == 3 && view.shape()[0] > 1 ? batch * view.strides()[0] : 0;
  return {static_cast<std::byte*>(view.data()) + offset * size_of(view.dtype()), view.dtype(), view.strides()[rank - 2],
          view.strides()[rank - 1]};
}

}  // namespace

void Verdict::include(const Verdict& part, const std::string& place) {
  worst_share_of_bound = std::max(worst_share_of_bound, part.worst_share_of_bound);
  if (!failure.empty() || part.failure.empty()) return;
  failure = place.empty() ? part.failure : text("in {}, {}", place, part.failure);
}

OperandMatrix matrix_of(Operand operand, std::int64_t batch) {
  const View& data = operand.data();
  OperandMatrix matrix{.values = strided_of(data, batch),
                       .rows = data.shape()[data.rank() - 2],
                       .columns = data.shape()[data.rank() - 1]};
  if (const Scaled* scaled = operand.scaled()) {
    matrix.scales = strided_of(scaled->scales, batch);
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
  const std::int64_t columns = actual.columns;
  comparison.only = first;
  const auto [found, wanted] = device.compare(comparison).example;
  return {
      text("{} of {} elements are wrong{}, by up to {:.3g} times the bound: [{},{}] is {:.6g}, not {:.6g}; the last "
           "is [{},{}]",
           tally.wrong, actual.rows * columns, actual.scales.data == nullptr ? "" : " or have too large a scale",
           tally.worst_share, first / columns, first % columns, found, wanted, last / columns, last % columns),
      tally.worst_share};
}

}  // namespace estoc::cli
