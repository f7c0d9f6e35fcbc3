// The library's own Hopper GEMM with an epilogue of ours: a language model's logits, capped softly and then divided by
// each request's temperature. The mainloop, the planning and the checks of the arguments are the library's.
#include <estoc/kernel/custom_gemm.hpp>

#include "example.hpp"

namespace {

using namespace estoc;

struct CapAndCool {
  float cap;
  const float* log_temperatures;  // One for each row.

  __device__ float operator()(float logit, ElementIndex at) const {
    return cap * tanhf(logit / cap) * expf(-log_temperatures[at.row]);
  }
};

template <class T>
View view_of(const example::Matrix<T>& matrix, DType type) {
  const GlobalMatrix<T> global = matrix.view();
  return {global.data, type, {global.rows, global.columns}, {global.row_stride, 1}, Device::cuda()};
}

/// A `gap` after each row leaves the rows misaligned.
void check(int tokens, int vocabulary, int hidden, int gap = 0) {
  example::Matrix<bf16> states(tokens, hidden, 8, gap);
  example::Matrix<bf16> embeddings(vocabulary, hidden, 8, gap);
  example::Matrix<float> log_temperatures(1, tokens);
  example::Matrix<bf16> logits(tokens, vocabulary, 8, gap);
  states.fill(1);
  embeddings.fill(2);
  log_temperatures.fill(3);

  constexpr float cap = 30;
  custom_gemm<DType::bf16>(view_of(states, DType::bf16), view_of(embeddings, DType::bf16).transposed(),
                           view_of(logits, DType::bf16), CapAndCool{cap, log_temperatures.view().data}, {.alpha = 2});

  logits.check([&](std::int64_t row, std::int64_t column) {
    double sum = 0;
    double magnitude = 0;
    for (int k = 0; k < hidden; ++k) {
      const double term = 2 * states(row, k) * embeddings(column, k);
      sum += term;
      magnitude += std::fabs(term);
    }
    // The cap never magnifies the sum's error. The functor loses a few places of FP32, and the rounding half of BF16's.
    const double cooling = std::exp(-log_temperatures(0, row));
    const double value = cap * std::tanh(sum / cap) * cooling;
    const double drift = hidden * 0x1p-23 * magnitude * cooling + 0x1p-20 * std::fabs(value);
    return example::Expected{value, drift + 0x1p-8 * (std::fabs(value) + drift)};
  });
}

void check_all() {
  check(150, 520, 136);
  check(3, 301, 77, 1);
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(argc, argv, check_all, [] { std::puts("This example has no benchmark."); });
}
