#include <estoc/device.hpp>

#include "cuda/backend.hpp"

namespace estoc {

std::string to_string(Device device) {
  return device.kind == Device::Kind::cpu ? "cpu" : "cuda:" + std::to_string(device.index);
}

void synchronize(Device device, Stream stream) {
  if (device.kind == Device::Kind::cpu) return;
  const detail::gpu::DeviceScope current(device);
  detail::gpu::synchronize(stream);
}

}  // namespace estoc
