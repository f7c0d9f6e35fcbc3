#include "rig/rig.hpp"

#include <algorithm>

#include <estoc/numeric/arithmetic.hpp>

namespace estoc::cli {

std::byte* Rig::take(std::size_t bytes) {
  constexpr std::size_t alignment = 256;
  bytes = round_up(bytes, alignment);
  if (blocks_.empty() || bytes > blocks_.back().size() - used_of_last_block_) {
    blocks_.emplace_back(device_, std::max(bytes, least_block_bytes_));
    used_of_last_block_ = 0;
  }
  std::byte* const start = static_cast<std::byte*>(blocks_.back().data()) + used_of_last_block_;
  used_of_last_block_ += bytes;
  return start;
}

void Rig::give_back_all() {
  wait();
  used_of_last_block_ = 0;
  if (blocks_.size() <= 1) return;
  // Keeping the largest block means that a run of growing cases soon stops allocating, yet never hoards.
  const auto smaller = [](const Buffer& first, const Buffer& second) { return first.size() < second.size(); };
  std::iter_swap(blocks_.begin(), std::max_element(blocks_.begin(), blocks_.end(), smaller));
  blocks_.resize(1);
}

std::unique_ptr<Rig> make_rig(Device device) {
#ifdef ESTOC_CLI_HAS_CUDA
  if (device.kind == Device::Kind::cuda) return make_gpu_rig(device.index);
#else
  if (device.kind == Device::Kind::cuda) gpu_info(device.index);  // Says that this build has no CUDA.
#endif
  return make_cpu_rig();
}

}  // namespace estoc::cli
