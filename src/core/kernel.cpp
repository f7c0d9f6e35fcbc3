#include "core/kernel.hpp"

#include "core/message.hpp"

namespace estoc::detail {

std::string AnyKernel::name_with(const Schedule& schedule) const {
  std::string name = info_.name;
  if (schedule.split > 1) name += "/split" + std::to_string(schedule.split);
  if (schedule.stream_k) name += "/stream-k";
  if (schedule.slices > 1) name += "/slices" + std::to_string(schedule.slices);
  return name.append(suffix_);
}

int AnyKernel::max_active_clusters(ClusterShape /*cluster*/, int /*gpu_index*/) const {
  fail<Error::Kind::unsupported>("max_active_clusters: kernel is \"", info_.name, "\", which does not run in clusters");
}

double streaming_microseconds(Device device, double bytes) {
  constexpr double cpu_bytes_per_microsecond = 1e4;
  if (device.kind == Device::Kind::cpu) return bytes / cpu_bytes_per_microsecond;
  constexpr double launch_microseconds = 2.5;
  return launch_microseconds + bytes / gpu_info(device.index).memory_bytes_per_second * 1e6;
}

}  // namespace estoc::detail
