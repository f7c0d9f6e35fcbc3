#include <estoc/device.hpp>

namespace estoc::test {

Device device() { return Device::cuda(); }

}  // namespace estoc::test
