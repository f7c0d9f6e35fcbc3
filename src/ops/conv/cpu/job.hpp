// A forward pass or a weight gradient, cut into tasks. One thread does all of a task, in scratch memory of its own.
#pragma once

#include <memory>
#include <string>

#include "ops/conv/cpu/slices.hpp"

namespace estoc::detail::cpu {

class ConvJob {
 public:
  ConvJob() = default;
  ConvJob(const ConvJob&) = delete;
  ConvJob& operator=(const ConvJob&) = delete;
  virtual ~ConvJob() = default;

  [[nodiscard]] virtual Slices& slices() = 0;
  [[nodiscard]] virtual std::int64_t tasks() const = 0;
  [[nodiscard]] virtual std::size_t scratch_bytes() const = 0;
  /// It must not throw. `scratch` is aligned to a cache line.
  virtual void run(std::int64_t task, void* scratch) const = 0;
};

template <class Kind>
std::unique_ptr<ConvJob> make_job(const ConvProblem& problem, const Routines& routines, int threads) {
  return std::make_unique<Kind>(problem, routines, threads);
}

/// Every unit is priced as if its tiles were this wide, so that the widest is chosen.
inline constexpr std::int64_t priced_width = 16;

/// None of these is given an input gradient, only its phases.
struct ConvPath {
  const char* name;
  const char* description;
  std::string (*refusal)(const ConvProblem& problem);
  double (*cycles)(const ConvProblem& problem);  // Roughly, one thread's time.
  /// The threads change how the output is cut, but not its bits.
  std::unique_ptr<ConvJob> (*job)(const ConvProblem& problem, const Routines& routines, int threads);
};

extern const ConvPath implicit_gemm_path;
extern const ConvPath direct_path;

}  // namespace estoc::detail::cpu
