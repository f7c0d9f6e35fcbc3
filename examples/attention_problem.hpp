// Operands for the attention example, the right result in FP64, and the benchmark.
#pragma once

#include "attention_operands.hpp"
#include "example.hpp"

namespace example {

using Attention = void (*)(const AttentionOperands& operands, cudaStream_t stream);

class AttentionProblem {
 public:
  /// A large `spread` of the queries makes a row's largest score jump from step to step, which forces rescaling.
  AttentionProblem(std::int64_t batches, std::int64_t queries, std::int64_t keys, std::int64_t heads, float spread = 1)
      : q_(batches * queries, heads * head_size),
        k_(batches * keys, heads * head_size),
        v_(batches * keys, heads * head_size),
        o_(batches * queries, heads * head_size),
        queries_(queries),
        keys_(keys),
        weights_(keys) {
    q_.fill(1, spread);
    k_.fill(2);
    v_.fill(3);
  }

  void solve(Attention attend, cudaStream_t stream = nullptr) {
    attend({heads_of(q_, queries_), heads_of(k_, keys_), heads_of(v_, keys_), heads_of(o_, queries_)}, stream);
  }

  void check(Attention attend, int every = 1) {
    solve(attend);
    o_.check([&](std::int64_t row, std::int64_t column) { return mean(row, column); }, every);
  }

 private:
  static Heads heads_of(const Matrix<estoc::bf16>& matrix, std::int64_t tokens) {
    const estoc::GlobalMatrix<estoc::bf16> all = matrix.view();
    return {all.data, {all.rows / tokens, tokens, all.columns}, {tokens * all.row_stride, all.row_stride, 1}};
  }

  /// Rounding a weight to BF16 may lose half of its last place, as may rounding the result. FP32 loses far less.
  Expected mean(std::int64_t row, std::int64_t column) {
    const std::int64_t first_key = row / queries_ * keys_;
    const std::int64_t head = column - column % head_size;
    if (row != weighed_row_ || head != weighed_head_) weigh(row, head, first_key);
    double sum = 0;
    double magnitude = 0;
    for (std::int64_t key = 0; key < keys_; ++key) {
      const double term = weights_[key] * v_(first_key + key, column);
      sum += term;
      magnitude += std::fabs(term);
    }
    return {sum, (0x1p-8 + 0x1p-12) * (magnitude + std::fabs(sum))};
  }

  /// The scores are small enough for FP64 to take their exponentials as they are.
  void weigh(std::int64_t row, std::int64_t head, std::int64_t first_key) {
    double total = 0;
    for (std::int64_t key = 0; key < keys_; ++key) {
      double score = 0;
      for (std::int64_t i = head; i < head + head_size; ++i) score += q_(row, i) * k_(first_key + key, i);
      weights_[key] = std::exp(score / std::sqrt(head_size));
      total += weights_[key];
    }
    for (double& weight : weights_) weight /= total;
    weighed_row_ = row;
    weighed_head_ = head;
  }

  Matrix<estoc::bf16> q_, k_, v_, o_;
  std::int64_t queries_;
  std::int64_t keys_;
  // A head's columns are checked one after another, so they share its weights.
  std::vector<double> weights_;
  std::int64_t weighed_row_ = -1;
  std::int64_t weighed_head_ = -1;
};

inline void check_attention(Attention attend) {
  AttentionProblem(1, 1, 1, 1).check(attend);
  AttentionProblem(1, 128, 256, 1).check(attend);
  AttentionProblem(2, 131, 300, 5, 6).check(attend);
}

/// The operands are far too large for L2. CMake links the library, and nvcc by itself leaves it out.
inline void bench_attention(Attention attend) {
  constexpr int batches = 4;
  constexpr int length = 4096;
  constexpr int heads = 16;
#if defined(EXAMPLE_HAS_LIBRARY)
  const std::vector<Attention> kernels{attend, library_attention};
#else
  const std::vector<Attention> kernels{attend};
#endif
  AttentionProblem problem(batches, length, length, heads);
  for (const Attention kernel : kernels) problem.check(kernel, 100003);
  const std::vector<double> times =
      microseconds(static_cast<int>(kernels.size()), 4,
                   [&](int variant, int /*turn*/, cudaStream_t stream) { problem.solve(kernels[variant], stream); });
  constexpr double megaflops = 4e-6 * batches * heads * length * length * head_size;
  std::printf("4x4096x16/16x128/128: %.1f us, %.0f TFLOP/s\n", times[0], megaflops / times[0]);
  if (times.size() == 1) return;
  std::printf("estoc::attention: %.1f us, so the example has %.3f of its speed\n", times[1], times[1] / times[0]);
}

}  // namespace example
