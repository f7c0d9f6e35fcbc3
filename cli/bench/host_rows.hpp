// An array as a matrix whose rows run along its last axis, and a copy of it for a reference to read.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "bench_device/bench_device.hpp"

namespace estoc::cli {

std::int64_t elements_in(const Dims& extents);

/// The matrix of an array's rows, which must be evenly spaced.
View rows_of(const View& array);

/// A copy of an array on the host, whose elements are multiplied by a factor as they are read.
class HostRows {
 public:
  HostRows() = default;
  HostRows(BenchDevice& device, const View& array, double factor = 1);

  [[nodiscard]] std::vector<double> operator[](std::int64_t row) const;
  /// Fills `values` with the part of a row that starts at column `first`.
  void read(std::int64_t row, std::int64_t first, std::span<double> values) const;
  [[nodiscard]] std::int64_t columns() const { return columns_; }

 private:
  std::vector<std::byte> bytes_;
  DType type_ = DType::f32;
  std::int64_t columns_ = 0;
  std::int64_t pitch_ = 0;
  double factor_ = 1;
};

}  // namespace estoc::cli
