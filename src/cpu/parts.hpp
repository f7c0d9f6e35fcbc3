// The rows of a grouped problem, group by group. The groups' numbers have been checked.
#pragma once

#include <cstdint>
#include <vector>

#include <estoc/detail/matrix.hpp>

#include "core/group_parts.hpp"

namespace estoc::detail::cpu {

struct Part {
  std::int64_t batch = 0;
  Range rows;
};

/// The longest runs of rows that belong to one batch or group, in `layers` matrices of `rows` each.
std::vector<Part> parts_of(const Grouping& grouping, std::int64_t layers, std::int64_t rows);

/// One matrix of the batch, from an element on. An absent one stays absent.
Matrix starting_at(const Matrix& matrix, std::int64_t batch, std::int64_t row, std::int64_t column);
ScaledMatrix starting_at(const ScaledMatrix& matrix, std::int64_t batch, std::int64_t row, std::int64_t column);

}  // namespace estoc::detail::cpu
