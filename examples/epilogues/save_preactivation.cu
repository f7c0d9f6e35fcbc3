// A linear layer's forward pass for training: y = gelu(z) with z = x @ w.T + bias, where the backward pass needs z too.
#include <estoc/kernel/custom_gemm.hpp>
#include <estoc/numeric/activate.hpp>

#include "separate_kernels.hpp"

namespace {

using namespace estoc;

struct SaveAndActivate {
  __device__ float operator()(float product, float bias, float& z) const {
    z = product + bias;
    return activate(Activation::gelu, z);
  }
};

void forward(const View& x, const View& w, const View& bias, const View& z, const View& y, Stream stream = nullptr) {
  custom_gemm<DType::bf16>(x, w.transposed(), y, SaveAndActivate{}, {.stream = stream}, epilogue::per_column(bias),
                           epilogue::output(z));
}

// The rest checks and times it.

using namespace example;

void check(const Layer& layer) {
  Matrix<float> bias(1, layer.n);
  Matrix<bf16> z = layer.make_output();
  Matrix<bf16> y = layer.make_output();
  bias.fill(3);
  forward(view_of(layer.x), view_of(layer.w), vector_of(bias), view_of(z), view_of(y));

  const auto right_z = [&](std::int64_t row, std::int64_t column) {
    const Expected product = layer.product(row, column);
    const double value = product.value + bias(0, column);
    return Expected{value, product.bound + 0x1p-23 * std::fabs(value)};
  };
  z.check([&](std::int64_t row, std::int64_t column) { return in_bf16(right_z(row, column)); });
  // GELU's slope is under 1.2, and the library's is right to 2^-21 of its argument.
  y.check([&](std::int64_t row, std::int64_t column) {
    const auto [value, bound] = right_z(row, column);
    return in_bf16({value * std::erfc(-value / std::sqrt(2.0)) / 2, 1.2 * bound + 0x1p-21 * std::fabs(value)});
  });
}

struct Gelu {
  __device__ float operator()(float z) const { return activate(Activation::gelu, z); }
};

void bench() {
  const Layer layer(4096, 4096, 4096);
  Matrix<float> biases(1, layer.n);
  const Matrix<bf16> z = layer.make_output();
  const Matrix<bf16> y = layer.make_output();
  biases.fill(3);
  const View x = view_of(layer.x), w = view_of(layer.w), bias = vector_of(biases);
  const auto run = [&](int variant, cudaStream_t stream) {
    if (variant == 0) {
      forward(x, w, bias, view_of(z), view_of(y), stream);
    } else if (variant == 1) {
      gemm(x, w.transposed(), view_of(z), {.bias = bias, .stream = stream});
      elementwise(Gelu{}, stream, y, z);
    } else if (variant == 2) {
      gemm(x, w.transposed(), view_of(y), {.bias = bias, .activation = Activation::gelu, .stream = stream});
    } else {
      gemm(x, w.transposed(), view_of(y), {.stream = stream});
    }
  };
  compare(layer, {"fused", "gemm, then GELU", "gemm with the bias and GELU, saving nothing", "plain gemm"}, run);
}

void check_all() { for_each_layer(check); }

}  // namespace

int main(int argc, char** argv) { return example::run(argc, argv, check_all, bench); }
