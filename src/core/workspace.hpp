// The scratch memory of a call: the caller's workspace, or else an allocation that lasts for the call's kernels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include <estoc/buffer.hpp>
#include <estoc/numeric/arithmetic.hpp>

#include "core/kernel.hpp"
#include "cuda/backend.hpp"

namespace estoc::detail {

/// What is left of a workspace once its start is aligned.
std::span<std::byte> aligned_part(std::span<std::byte> workspace);

/// While it lives, the device is current, and there is a workspace: the given one, or else one of `bytes` of its own.
class LaunchScope {
 public:
  LaunchScope(Device device, std::size_t bytes, const Resources& given);

  /// False if the GPU has too little memory free.
  [[nodiscard]] bool ready() const { return ready_; }
  [[nodiscard]] const Resources& resources() const { return resources_; }

 private:
  Resources resources_;
  bool ready_ = true;
  std::optional<gpu::DeviceScope> current_;
  std::optional<gpu::Scratch> gpu_memory_;
  Buffer cpu_memory_;
};

/// Hands out aligned pieces of a workspace or, given none, only adds up their sizes.
class WorkspaceArena {
 public:
  explicit WorkspaceArena(std::byte* workspace) : workspace_(workspace) {}

  void* take(std::int64_t bytes) {
    const std::size_t start =
        std::exchange(used_, used_ + round_up(static_cast<std::size_t>(bytes), workspace_alignment));
    return workspace_ == nullptr ? nullptr : workspace_ + start;
  }

  [[nodiscard]] std::size_t used() const { return used_; }

 private:
  std::byte* workspace_;
  std::size_t used_ = 0;
};

}  // namespace estoc::detail
