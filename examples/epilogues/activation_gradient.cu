// A step of a backward pass. The product is the gradient of y = silu(z), which becomes that of z without being stored.
// The gradient of the bias in z is the sum of each of its columns.
#include <estoc/kernel/custom_gemm.hpp>
#include <estoc/reduce.hpp>

#include "separate_kernels.hpp"

namespace {

using namespace estoc;

__device__ float silu_slope(float z) {
  const float gate = arch::approximate_reciprocal(1 + arch::approximate_exp2(-1.44269504F * z));
  return gate * (1 + z * (1 - gate));
}

struct ThroughSilu {
  __device__ float operator()(float dy, float z, float& bias_term) const {
    bias_term = dy * silu_slope(z);
    return bias_term;
  }
};

void backward(const View& upstream, const View& w, const View& z, const View& dz, const View& dbias,
              Stream stream = nullptr) {
  custom_gemm<DType::bf16>(upstream, w.transposed(), dz, ThroughSilu{}, {.stream = stream}, epilogue::input(z),
                           epilogue::reduce_per_column<epilogue::Sum>(dbias));
}

// The rest checks and times it.

using namespace example;

void check(const Layer& layer) {
  Matrix<bf16> z = layer.make_output();
  Matrix<bf16> dz = layer.make_output();
  Matrix<float> dbias(1, layer.n);
  z.fill(3);
  backward(view_of(layer.x), view_of(layer.w), view_of(z), view_of(dz), vector_of(dbias));

  // The slope is under 1.1, and the fast functions leave it right to 2^-18.
  const auto right_dz = [&](std::int64_t row, std::int64_t column) {
    const auto [dy, bound] = layer.product(row, column);
    const double gate = 1 / (1 + std::exp(-z(row, column)));
    return Expected{dy * gate * (1 + z(row, column) * (1 - gate)), 1.1 * bound + 0x1p-18 * std::fabs(dy)};
  };
  dz.check([&](std::int64_t row, std::int64_t column) { return in_bf16(right_dz(row, column)); });
  dbias.check([&](std::int64_t /*row*/, std::int64_t column) {
    Expected sum;
    for (int row = 0; row < layer.m; ++row) {
      const Expected term = right_dz(row, column);
      sum.value += term.value;
      sum.bound += term.bound + layer.m * 0x1p-23 * std::fabs(term.value);
    }
    return sum;
  });
}

struct TimesSlope {
  __device__ float operator()(float dy, float z) const { return dy * silu_slope(z); }
};

void bench() {
  const Layer layer(4096, 4096, 4096);
  Matrix<bf16> z = layer.make_output();
  const Matrix<bf16> dz = layer.make_output();
  const Matrix<float> dbias(1, layer.n);
  z.fill(3);
  const View upstream = view_of(layer.x), w = view_of(layer.w);
  compare(layer, {"fused", "gemm, then the slope, then reduce"}, [&](int variant, cudaStream_t stream) {
    if (variant == 0) return backward(upstream, w, view_of(z), view_of(dz), vector_of(dbias), stream);
    gemm(upstream, w.transposed(), view_of(dz), {.stream = stream});
    elementwise(TimesSlope{}, stream, dz, dz, z);
    reduce(view_of(dz), Reduction::sum, vector_of(dbias), {.axes = Dims{0}, .stream = stream});
  });
}

void check_all() { for_each_layer(check); }

}  // namespace

int main(int argc, char** argv) { return example::run(argc, argv, check_all, bench); }
