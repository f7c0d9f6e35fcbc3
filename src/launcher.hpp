// Runs what the planner chose.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include <estoc/buffer.hpp>

#include "cuda/backend.hpp"
#include "planner.hpp"

namespace estoc::detail {

/// The stream, and the caller's workspace from its first aligned byte.
Resources resources_of(const GemmOptions& options);

/// While it lives, the device is current, and there is a workspace: the caller's, or else one of `bytes` of its own.
class Launcher {
 public:
  Launcher(Device device, std::size_t bytes, const Resources& given);

  /// False if the GPU has too little memory free.
  [[nodiscard]] bool ready() const { return ready_; }
  [[nodiscard]] const Resources& resources() const { return resources_; }

  void run(const GemmProblem& problem, const Choice& choice) const;

 private:
  Resources resources_;
  bool ready_ = true;
  std::optional<gpu::DeviceScope> current_;
  std::optional<gpu::Scratch> gpu_memory_;
  Buffer cpu_memory_;
};

/// Returns false, having queued nothing, if the scratch memory cannot be had.
bool try_launch(const GemmProblem& problem, const Choice& choice, const Resources& resources);

[[noreturn]] void fail_for_scratch(std::string_view call, Device device, const Choice& choice);

/// Whether a choice whose scratch memory cannot be had may give way to one that needs the least.
inline bool may_economise(const GemmOptions& options) { return !options.batch_invariant && options.kernel.empty(); }

/// Plans and launches a problem that is not empty.
void run_product(std::string_view call, const GemmProblem& problem, const GemmOptions& options);

}  // namespace estoc::detail
