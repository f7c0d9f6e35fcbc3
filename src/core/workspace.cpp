#include "core/workspace.hpp"

namespace estoc::detail {

std::span<std::byte> aligned_part(std::span<std::byte> workspace) {
  const std::size_t padding = -reinterpret_cast<std::uintptr_t>(workspace.data()) % workspace_alignment;
  return workspace.subspan(min(padding, workspace.size()));
}

LaunchScope::LaunchScope(Device device, std::size_t bytes, const Resources& given) : resources_(given) {
  const bool on_gpu = device.kind == Device::Kind::cuda;
  if (on_gpu) current_.emplace(device.index);
  if (bytes == 0 || given.workspace != nullptr) return;
  if (on_gpu) {
    resources_.workspace = gpu_memory_.emplace(device.index, bytes, given.stream).data();
    ready_ = resources_.workspace != nullptr;
  } else {
    cpu_memory_ = Buffer(device, bytes);
    resources_.workspace = static_cast<std::byte*>(cpu_memory_.data());
  }
}

}  // namespace estoc::detail
