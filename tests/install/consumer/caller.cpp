#include <array>

#include <estoc/estoc.hpp>

int main() {
  const std::array<float, 6> a{1, 2, 3, 4, 5, 6};
  std::array<float, 4> d{};
  const estoc::View rows(a.data(), estoc::DType::f32, {2, 3});
  estoc::gemm(rows, rows.transposed(), estoc::View(d.data(), estoc::DType::f32, {2, 2}));
  return d == std::array<float, 4>{14, 32, 32, 77} ? 0 : 1;
}
