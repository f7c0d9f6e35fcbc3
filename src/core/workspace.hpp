// The scratch memory of a call: the caller's workspace, or else an allocation that lasts for the call's kernels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include <estoc/allocator.hpp>
#include <estoc/numeric/arithmetic.hpp>

#include "core/kernel.hpp"
#include "cuda/backend.hpp"

namespace estoc::detail {

/// What is left of a workspace once its start is aligned.
std::span<std::byte> aligned_part(std::span<std::byte> workspace);

/// False past half of a GPU's memory, where a copy cannot fit beside its operand. What is free plays no part, since a
/// result's bits must not depend on that.
bool fits_beside_operands(Device device, std::size_t scratch_bytes);

struct LaunchOptions {
  std::string_view call;  // Starts any error.
  Stream stream = nullptr;
  std::byte* workspace = nullptr;
  Allocator* allocator = nullptr;
};

/// While it lives, the device is current, and there is a workspace: the given one, or else an allocation.
class LaunchScope {
 public:
  /// `kernel` may be null if the offer needs no scratch memory.
  LaunchScope(Device device, const AnyKernel* kernel, const Offer& offer, const LaunchOptions& options);

  [[nodiscard]] const Resources& resources() const { return resources_; }

 private:
  struct Release {
    Allocator* allocator;
    Stream stream;
    void operator()(void* data) const noexcept { allocator->release(data, stream); }
  };

  gpu::DeviceScope current_;
  Resources resources_;
  std::unique_ptr<void, Release> scratch_;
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
