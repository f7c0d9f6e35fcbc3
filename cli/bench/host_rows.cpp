#include "bench/host_rows.hpp"

#include <functional>
#include <numeric>

namespace estoc::cli {

std::int64_t elements_in(const Dims& extents) {
  return std::accumulate(extents.begin(), extents.end(), std::int64_t{1}, std::multiplies<>());
}

View rows_of(const View& array) {
  const std::int64_t columns = array.shape()[array.rank() - 1];
  return {array.data(),
          array.dtype(),
          {elements_in(array.shape()) / columns, columns},
          {array.strides()[array.rank() - 2], 1},
          array.device()};
}

HostRows::HostRows(BenchDevice& device, const View& array, double factor) : type_(array.dtype()), factor_(factor) {
  const View matrix = rows_of(array);
  columns_ = matrix.shape()[1];
  pitch_ = matrix.strides()[0];
  bytes_.resize(static_cast<std::size_t>(((matrix.shape()[0] - 1) * pitch_ + columns_) * size_of(type_)));
  device.copy_to_host(bytes_.data(), matrix.data(), bytes_.size());
}

std::vector<double> HostRows::operator[](std::int64_t row) const {
  std::vector<double> values(static_cast<std::size_t>(columns_));
  read(row, 0, values);
  return values;
}

void HostRows::read(std::int64_t row, std::int64_t first, std::span<double> values) const {
  with_elements(const_cast<std::byte*>(bytes_.data()), type_, [&](const auto* elements) {
    elements += row * pitch_ + first;
    for (double& value : values) value = factor_ * static_cast<double>(*elements++);
  });
}

}  // namespace estoc::cli
