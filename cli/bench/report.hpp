// Shows each case as it finishes, on the terminal and in the CSV file, and sums up at the end.
#pragma once

#include <string>
#include <vector>

#include "bench/cases.hpp"
#include "files/file.hpp"

namespace estoc::cli {

class Report {
 public:
  /// With an empty `csv_path`, no file is written.
  Report(const std::vector<Case>& cases, std::string csv_path);

  void add(const Case& measured, const Outcome& outcome);
  void sum_up() const;

  /// Whether one of estoc's own results was wrong or missing. A peer's failure is only reported.
  [[nodiscard]] bool failed() const { return failures_ > 0; }

 private:
  /// One figure for each case of a suite and type.
  struct Series {
    std::string group;
    std::string against;  // A provider; empty for the sweep's fastest candidate.
    std::vector<std::pair<double, std::string>> ratios;
  };

  void print_case(const Case& measured, const Outcome& outcome);
  void print_sweep(const Case& measured, const Outcome& outcome);
  void record(const Case& measured, const std::string& against, double ratio);
  void write_rows(const Case& measured, const Outcome& outcome);

  std::size_t total_;
  std::size_t done_ = 0;
  std::size_t name_width_ = 0;
  std::string suite_;
  std::string csv_path_;
  OpenFile csv_{nullptr, nullptr};
  std::vector<Series> series_;
  int checked_ = 0;
  int failures_ = 0;
  float worst_share_of_bound_ = 0;
};

}  // namespace estoc::cli
