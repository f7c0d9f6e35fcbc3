// The problem that both GEMM examples solve: D = A @ W^T in BF16, with A [M,K], W [N,K] and D [M,N] all row-major.
#pragma once

#include <estoc/numeric/floats.hpp>

#include "example.hpp"

namespace example {

using Input = estoc::GlobalMatrix<const estoc::bf16>;
using Output = estoc::GlobalMatrix<estoc::bf16>;
using Gemm = void (*)(Input a, Input w, Output d, cudaStream_t stream);

class GemmProblem {
 public:
  /// A `gap` after each row leaves the rows misaligned.
  GemmProblem(int m, int n, int k, int gap = 0) : a_(m, k, 8, gap), w_(n, k, 8, gap), d_(m, n, 8, gap), depth_(k) {
    a_.fill(1);
    w_.fill(2);
  }

  void solve(Gemm gemm, cudaStream_t stream = nullptr) { gemm(a_.view(), w_.view(), d_.view(), stream); }

  void check(Gemm gemm, int every = 1) {
    solve(gemm);
    d_.check([&](std::int64_t row, std::int64_t column) { return product(row, column); }, every);
  }

 private:
  /// Each FP32 addition may lose one last place, and the rounding to BF16 half of one.
  [[nodiscard]] Expected product(std::int64_t row, std::int64_t column) const {
    double sum = 0;
    double magnitude = 0;
    for (int k = 0; k < depth_; ++k) {
      const double term = a_(row, k) * w_(column, k);
      sum += term;
      magnitude += std::fabs(term);
    }
    const double drift = depth_ * 0x1p-23 * magnitude;
    return {sum, drift + 0x1p-8 * (std::fabs(sum) + drift)};
  }

  Matrix<estoc::bf16> a_;
  Matrix<estoc::bf16> w_;
  Matrix<estoc::bf16> d_;
  int depth_;
};

/// Three copies of the operands take turns, so that they come from memory and not from L2.
inline void bench_gemm(Gemm gemm) {
  constexpr int size = 4096;
  GemmProblem problems[] = {{size, size, size}, {size, size, size}, {size, size, size}};
  problems[0].check(gemm, 1009);
  const double time = microseconds(
      1, 9, [&](int /*variant*/, int turn, cudaStream_t stream) { problems[turn % 3].solve(gemm, stream); })[0];
  std::printf("4096x4096x4096: %.1f us, %.0f TFLOP/s\n", time, 2e-6 * size * size * size / time);
}

}  // namespace example
