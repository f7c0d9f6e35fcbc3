#include <estoc/buffer.hpp>
#include <estoc/kernel/custom_gemm.hpp>

int main() {
  using namespace estoc;
  const Buffer memory(Device::cuda(), 2 * sizeof(float));
  auto* const floats = static_cast<float*>(memory.data());
  floats[0] = 3;  // The host can reach the simulator's memory.
  const View x(floats, DType::f32, {1, 1}, Device::cuda());
  const View d(floats + 1, DType::f32, {1, 1}, Device::cuda());
  custom_gemm<DType::f32, 64>(x, x, d, [](float product) { return product + 1; });
  return floats[1] == 10 ? 0 : 1;
}
