#include "cpu/routines.hpp"

#include <cstdlib>

#include <estoc/numeric/activate.hpp>

namespace estoc::detail::cpu {
namespace {

template <class Real>
void activate_each(Activation activation, Real* values, std::int64_t count) {
  if (activation == Activation::relu) {
    // With the activation a constant, this loop is vectorised.
    for (std::int64_t i = 0; i < count; ++i) values[i] = activate(Activation::relu, values[i]);
  } else if (activation != Activation::none) {
    for (std::int64_t i = 0; i < count; ++i) values[i] = activate(activation, values[i]);
  }
}

}  // namespace

bool lies_by_columns(const Matrix& matrix) {
  if (matrix.row_stride == 0) return false;
  return matrix.column_stride == 0 || std::abs(matrix.row_stride) < std::abs(matrix.column_stride);
}

void activate_all(Activation activation, float* values, std::int64_t count) {
  activate_each(activation, values, count);
}

void activate_all(Activation activation, double* values, std::int64_t count) {
  activate_each(activation, values, count);
}

}  // namespace estoc::detail::cpu
