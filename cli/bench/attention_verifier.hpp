// Checks one array that attention writes, on a sample of its rows.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "bench/attention_reference.hpp"

namespace estoc::cli {

class AttentionVerifier {
 public:
  static constexpr std::int64_t most_sampled = 128;

  /// Works out the sample's expected rows, on all the host's threads. `name` is the array's, for failures.
  AttentionVerifier(BenchDevice& device, std::string name, const View& array,
                    const std::function<ExpectedRow(std::int64_t row)>& expected);

  /// What the array now holds. The rows that are not sampled must be finite.
  [[nodiscard]] Verdict check() const;

 private:
  BenchDevice* device_;
  std::string name_;
  View rows_;
  std::int64_t heads_;
  std::vector<std::int64_t> sample_;
  std::vector<Expectation> expected_;  // One for each of the sample.
};

}  // namespace estoc::cli
