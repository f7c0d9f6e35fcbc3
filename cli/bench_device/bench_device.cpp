#include "bench_device/bench_device.hpp"

#include <algorithm>

#include <estoc/numeric/arithmetic.hpp>

namespace estoc::cli {

std::byte* BenchDevice::take(std::size_t bytes) {
  constexpr std::size_t alignment = 256;
  bytes = round_up(bytes, alignment);
  if (blocks_.empty() || bytes > blocks_.back().size() - used_of_last_block_) {
    blocks_.emplace_back(id_, std::max(bytes, least_block_bytes_));
    used_of_last_block_ = 0;
  }
  std::byte* const start = static_cast<std::byte*>(blocks_.back().data()) + used_of_last_block_;
  used_of_last_block_ += bytes;
  return start;
}

void BenchDevice::give_back_all() {
  wait();
  used_of_last_block_ = 0;
  if (blocks_.size() <= 1) return;
  // Only the largest block is kept: later cases seldom need to allocate, and the pool does not keep growing.
  const auto smaller = [](const Buffer& first, const Buffer& second) { return first.size() < second.size(); };
  std::iter_swap(blocks_.begin(), std::max_element(blocks_.begin(), blocks_.end(), smaller));
  blocks_.resize(1);
}

View BenchDevice::upload(const void* elements, DType type, const Dims& shape) {
  auto bytes = static_cast<std::size_t>(size_of(type));
  for (const std::int64_t extent : shape) bytes *= static_cast<std::size_t>(extent);
  const View uploaded(take(bytes), type, shape, id_);
  copy(uploaded.data(), elements, bytes);
  wait();
  return uploaded;
}

std::unique_ptr<BenchDevice> make_bench_device(Device id) {
#ifdef ESTOC_CLI_HAS_CUDA
  if (id.kind == Device::Kind::cuda) return make_gpu_device(id.index);
#else
  if (id.kind == Device::Kind::cuda) gpu_info(id.index);  // Throws, since this build has no CUDA.
#endif
  return make_cpu_device();
}

}  // namespace estoc::cli
