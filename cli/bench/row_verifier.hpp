// Checks one array that an operation writes, on a sample of its rows.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "bench_device/verdict.hpp"

namespace estoc::cli {

/// An element of a right result is within `summing * |value| + slack` of its value, before it is rounded.
struct ExpectedRow {
  std::vector<double> values;
  std::vector<double> slack;
  double summing = 0;
};

class RowVerifier {
 public:
  static constexpr std::int64_t most_sampled = 128;

  /// Works out the expected rows of a sample of up to `count`, on all the host's threads. `name` is the array's and
  /// `place` names a row, for failures.
  RowVerifier(BenchDevice& device, std::string name, const View& array,
              const std::function<ExpectedRow(std::int64_t row)>& expected,
              std::function<std::string(std::int64_t row)> place, std::int64_t count = most_sampled);

  /// What the array now holds. The rows that are not sampled must be finite.
  [[nodiscard]] Verdict check() const;

 private:
  BenchDevice* device_;
  std::string name_;
  View rows_;
  std::function<std::string(std::int64_t row)> place_;
  std::vector<std::int64_t> sample_;
  std::vector<Expectation> expected_;  // One for each of the sample.
};

}  // namespace estoc::cli
