#include "ops/gemm/cpu/routines.hpp"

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

void activate_all(Activation activation, float* values, std::int64_t count) {
  activate_each(activation, values, count);
}

void activate_all(Activation activation, double* values, std::int64_t count) {
  activate_each(activation, values, count);
}

}  // namespace estoc::detail::cpu
