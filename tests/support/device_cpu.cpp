#include <estoc/device.hpp>

namespace estoc::test {

Device device() { return Device::cpu(); }

}  // namespace estoc::test
