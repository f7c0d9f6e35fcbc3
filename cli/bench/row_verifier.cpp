#include "bench/row_verifier.hpp"

#include <algorithm>
#include <random>
#include <utility>

#include "bench/host_rows.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

/// One at random from each of `count` equal stretches, since even steps would keep meeting the same head or tap and the
/// same place in a tile. The first row and the last are among them.
std::vector<std::int64_t> spread_sample(std::int64_t rows, std::int64_t count) {
  std::mt19937_64 engine(1);
  std::vector<std::int64_t> sample;
  for (std::int64_t place = 0; place < count; ++place) {
    const std::int64_t begin = place * rows / count;
    sample.push_back(begin + static_cast<std::int64_t>(engine() >> 1) % ((place + 1) * rows / count - begin));
  }
  sample.front() = 0;
  sample.back() = rows - 1;
  return sample;
}

}  // namespace

RowVerifier::RowVerifier(BenchDevice& device, std::string name, const View& array,
                         const std::function<ExpectedRow(std::int64_t row)>& expected,
                         std::function<std::string(std::int64_t row)> place, std::int64_t count)
    : device_(&device),
      name_(std::move(name)),
      rows_(rows_of(array)),
      place_(std::move(place)),
      sample_(spread_sample(rows_.shape()[0], std::min(rows_.shape()[0], count))) {
  std::vector<ExpectedRow> rows(sample_.size());
#pragma omp parallel for schedule(dynamic)
  for (std::size_t index = 0; index < rows.size(); ++index) rows[index] = expected(sample_[index]);

  const Dims one_row{1, rows_.shape()[1]};
  for (const ExpectedRow& row : rows) {
    // Within a single row, the columns' norms give each element a slack of its own.
    const View slack = device.upload(row.slack.data(), DType::f64, one_row);
    expected_.push_back({.accumulator = matrix_of(device.upload(row.values.data(), DType::f64, one_row)),
                         .summing = row.summing,
                         .partial_sum_of_norms = 1 / row.summing,
                         .column_norms = static_cast<const double*>(slack.data())});
  }
}

Verdict RowVerifier::check() const {
  Verdict verdict;
  for (std::size_t place = 0; place < sample_.size(); ++place) {
    const std::int64_t row = sample_[place];
    verdict.include(compare(*device_, matrix_of(rows_.slice(0, row, row + 1)), expected_[place]), place_(row));
  }
  verdict.include(check_finite(*device_, rows_), text("the rows of {} that need only be finite", name_));
  return verdict;
}

}  // namespace estoc::cli
