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

/// One matrix of the batch, from an element on. An absent one stays absent. No pointer can name the upper half
/// of a byte, so a matrix that starts there gets a batch stride of 1 and must be read as batch 1. The others get 0.
Matrix starting_at(const Matrix& matrix, std::int64_t batch, std::int64_t row, std::int64_t column);
ScaledMatrix starting_at(const ScaledMatrix& matrix, std::int64_t batch, std::int64_t row, std::int64_t column);

/// For a result of `starting_at`, or any other batch of one.
bool starts_inside_a_byte(const Matrix& matrix);

}  // namespace estoc::detail::cpu
