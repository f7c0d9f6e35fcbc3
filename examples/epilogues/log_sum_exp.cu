// The normaliser of a cross-entropy loss: the log-sum-exp of each token's logits, which are never stored.
#include <estoc/kernel/custom_gemm.hpp>

#include "separate_kernels.hpp"

namespace {

using namespace estoc;

struct EveryLogit {
  __device__ void operator()(float logit, float& term) const { term = logit; }
};

void normalizers(const View& states, const View& embeddings, const View& lse, Stream stream = nullptr) {
  custom_gemm<DType::bf16>(states, embeddings.transposed(), std::nullopt, EveryLogit{}, {.stream = stream},
                           epilogue::reduce_per_row<epilogue::LogSumExp>(lse));
}

// The rest checks and times it.

using namespace example;

void check(const Layer& layer) {
  Matrix<float> lse(1, layer.m);
  normalizers(view_of(layer.x), view_of(layer.w), vector_of(lse));

  // The result is as far off as the worst logit, and a few places more from the exponentials and the sum.
  lse.check([&](std::int64_t /*row*/, std::int64_t token) {
    double sum = 0;
    double worst = 0;
    for (int word = 0; word < layer.n; ++word) {
      const Expected logit = layer.product(token, word);
      sum += std::exp(logit.value);
      worst = std::fmax(worst, logit.bound);
    }
    return Expected{std::log(sum), worst + 0x1p-16};
  });
}

void bench() {
  const Layer layer(4096, 32768, 4096);
  const Matrix<bf16> logits = layer.make_output();
  const Matrix<float> lse(1, layer.m);
  const View states = view_of(layer.x), embeddings = view_of(layer.w);
  compare(layer, {"fused", "gemm, then the log-sum-exp"}, [&](int variant, cudaStream_t stream) {
    if (variant == 0) return normalizers(states, embeddings, vector_of(lse), stream);
    gemm(states, embeddings.transposed(), view_of(logits), {.stream = stream});
    reduce_rows<epilogue::LogSumExp>(logits, lse, stream);
  });
}

void check_all() { for_each_layer(check); }

}  // namespace

int main(int argc, char** argv) { return example::run(argc, argv, check_all, bench); }
