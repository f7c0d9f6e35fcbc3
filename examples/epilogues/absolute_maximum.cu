// A product with its largest magnitude, from which a quantiser takes the scale of the whole tensor.
#include <estoc/kernel/custom_gemm.hpp>
#include <estoc/reduce.hpp>

#include "layer.hpp"

namespace {

using namespace estoc;

struct KeepAndMeasure {
  __device__ float operator()(float product, float& term) const {
    term = product;
    return product;
  }
};

void multiply(const View& x, const View& w, const View& y, const View& amax, Stream stream = nullptr) {
  custom_gemm<DType::bf16>(x, w.transposed(), y, KeepAndMeasure{}, {.stream = stream},
                           epilogue::reduce_all<epilogue::AbsMax>(amax));
}

// The rest checks and times it.

using namespace example;

void check(const Layer& layer) {
  Matrix<bf16> y = layer.make_output();
  Matrix<float> amax(1, 1);
  multiply(view_of(layer.x), view_of(layer.w), view_of(y), vector_of(amax));

  Expected largest;
  y.check([&](std::int64_t row, std::int64_t column) {
    const Expected product = layer.product(row, column);
    largest = {std::fmax(largest.value, std::fabs(product.value)), std::fmax(largest.bound, product.bound)};
    return in_bf16(product);
  });
  amax.check([&](std::int64_t /*row*/, std::int64_t /*column*/) { return largest; });
}

void bench() {
  const Layer layer(4096, 4096, 4096);
  const Matrix<bf16> y = layer.make_output();
  const Matrix<float> amax(1, 1);
  const View x = view_of(layer.x), w = view_of(layer.w);
  compare(layer, {"fused", "gemm, then reduce"}, [&](int variant, cudaStream_t stream) {
    if (variant == 0) return multiply(x, w, view_of(y), vector_of(amax), stream);
    gemm(x, w.transposed(), view_of(y), {.stream = stream});
    reduce(view_of(y), Reduction::absmax, view_of(amax), {.stream = stream});
  });
}

void check_all() { for_each_layer(check); }

}  // namespace

int main(int argc, char** argv) { return example::run(argc, argv, check_all, bench); }
