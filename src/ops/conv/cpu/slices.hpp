// A small output with a deep sum has too few tasks for the threads. So the sum is cut into slices that depend only on
// the problem, and their partial sums are then added in order.
#pragma once

#include "ops/conv/cpu/implicit_matrix.hpp"

namespace estoc::detail::cpu {

/// A GEMM with the problem's epilogue and limits, and no operands.
GemmProblem epilogue_of(const ConvProblem& problem);

class Slices {
 public:
  Slices(const ImplicitMatrix& output, const GemmProblem& epilogue, std::int64_t batches, std::int64_t count)
      : output_(output), epilogue_(epilogue), batches_(batches), count_(count) {}

  [[nodiscard]] std::int64_t count() const { return count_; }
  [[nodiscard]] std::size_t bytes() const { return count_ > 1 ? count_ * slice_size() * sizeof(float) : 0; }
  void keep_in(void* partials) { partials_ = static_cast<float*>(partials); }

  /// Takes one slice's sums of a region. If it is the only slice, they go straight to the output.
  void store(const Routines& routines, const GemmProblem& epilogue, std::int64_t slice, const Region& region,
             const Panels<float>& sums) const;
  void add_up(const Routines& routines, int threads) const;

 private:
  [[nodiscard]] std::int64_t slice_size() const { return batches_ * output_.rows.size() * output_.columns.size(); }
  [[nodiscard]] float* start_of(std::int64_t slice, const Region& region) const;

  ImplicitMatrix output_;
  GemmProblem epilogue_;
  std::int64_t batches_;
  std::int64_t count_;
  float* partials_ = nullptr;
};

}  // namespace estoc::detail::cpu
