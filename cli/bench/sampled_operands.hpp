// The operands of an operation whose results are checked on a sample of their rows.
#pragma once

#include <vector>

#include "bench/row_verifier.hpp"
#include "bench/storage.hpp"

namespace estoc::cli {

/// Makes packed arrays of any rank.
class ArrayMaker {
 public:
  explicit ArrayMaker(BenchDevice& device) : device_(&device) {}

  [[nodiscard]] View unfilled(const Dims& extents, DType type) const;
  /// Normal values, which are the same for the same seed.
  [[nodiscard]] View input(const Dims& extents, DType type, std::uint64_t seed, float deviation = 1) const;
  /// It lies between guard bands, and joins `outputs`.
  View output(const Dims& extents, DType type);

  [[nodiscard]] const std::vector<GuardedOutput>& outputs() const { return outputs_; }

 private:
  BenchDevice* device_;
  std::vector<GuardedOutput> outputs_;
};

/// Makes `provider` poison these outputs, and check their guard bands and their rows.
void judge_rows(Provider& provider, const std::vector<GuardedOutput>& outputs,
                const std::vector<RowVerifier>& verifiers);

/// Equal copies of a call. `Arguments` has `options`, `run()` and `candidates()`.
template <class Arguments>
class SampledOperands {
 public:
  [[nodiscard]] const Load& load() const { return load_; }
  [[nodiscard]] const Arguments& operator[](int copy) const { return copies_[static_cast<std::size_t>(copy)]; }

  /// Makes `provider` poison what a call writes in the first copy, and check it.
  void judge(Provider& provider) const { judge_rows(provider, outputs_, verifiers_); }

 protected:
  /// `next_copy` takes an `ArrayMaker`, and gives the `Arguments` that it has made with it.
  template <class NextCopy>
  SampledOperands(BenchDevice& device, const Load& load, const NextCopy& next_copy) : load_(load) {
    load_.copies = copies_for(device, load_.bytes);
    ArrayMaker arrays(device);
    copies_.push_back(next_copy(arrays));
    outputs_ = arrays.outputs();
    while (std::ssize(copies_) < load_.copies) copies_.push_back(next_copy(arrays));
  }

  void add(RowVerifier verifier) { verifiers_.push_back(std::move(verifier)); }

 private:
  Load load_;
  std::vector<Arguments> copies_;
  std::vector<GuardedOutput> outputs_;  // Of the first copy, as are the verifiers.
  std::vector<RowVerifier> verifiers_;
};

}  // namespace estoc::cli
