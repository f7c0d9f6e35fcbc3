// One case of a benchmark, ready to run, and what running it finds. Nothing here is particular to GEMM.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <estoc/tuning.hpp>

#include "bench_device/bench_device.hpp"
#include "bench_device/verdict.hpp"

namespace estoc::cli {

enum class Role {
  estoc,      // The public call with default options.
  variant,    // The same with a setting changed, or a baseline to compare it with.
  candidate,  // One kernel of a sweep.
  peer,       // Another library. Of several providers that share its name, only the fastest is reported.
  prelude,    // The trial's prelude, timed alone.
};

/// What one call does.
struct Load {
  double operations = 0;
  double bytes = 0;  // What it must read and write.
  int copies = 1;    // Of the operands, which calls take in turn.
};

/// One way to compute a case.
struct Provider {
  std::string name;
  Role role = Role::estoc;
  std::string kernel;
  double estimated_microseconds = 0;
  std::string refusal;  // If not empty, nothing below is called.
  std::function<void(int copy)> call;
  std::function<void()> poison;    // Fills the output of copy 0 with NaN.
  std::function<Verdict()> check;  // Verifies the output of copy 0.
  bool accumulates = false;        // Each call adds to its output, so a single call is verified.
  std::optional<Load> load;        // For a baseline that has operands of its own.
};

struct Result;

/// Makes a tuning table that holds only the choice of this result's kernel.
using TuningFor = std::function<TuningTable(const Result&)>;

struct Trial {
  Load load;
  bool host_time = false;  // Times how long a call holds the host, not the device.
  std::vector<Provider> providers;
  TuningFor tuning_for;           // Empty if no table can hold this problem.
  std::function<void()> prelude;  // If there is one, it precedes every timed call, and its own time is subtracted.

  /// Adds what `make` gives, under this name. If that throws, the row fails, or for a peer is refused, with the reason.
  void add(const std::string& name, Role role, const std::function<Provider()>& make);
};

struct Result {
  std::string provider;
  Role role = Role::estoc;
  std::string kernel;
  double estimated_microseconds = 0;
  std::optional<double> microseconds;  // Absent if it failed or was refused.
  std::string note;
  bool failed = false;
  float worst_share_of_bound = 0;
  Load load;
  bool same_work = true;  // Whether it solved the same problem as the trial's other providers.
};

struct Outcome {
  std::vector<Result> results;
  TuningFor tuning_for;
  std::string fatal;                  // Names the provider, if one left the device unusable.
  std::optional<std::size_t> choice;  // The result that a tuning table should hold, if one was picked.

  /// The fastest result with this role; null if none has a time.
  [[nodiscard]] const Result* fastest(Role role) const;
};

/// Checks each provider, and takes the median of its samples, with the providers interleaved.
Outcome run_trial(BenchDevice& device, const Trial& trial, int samples);

}  // namespace estoc::cli
