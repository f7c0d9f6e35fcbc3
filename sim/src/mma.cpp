#include <estoc/sim/instructions.hpp>

#include "tensor_core.hpp"
#include "warp.hpp"

namespace estoc::sim::detail {
namespace {

struct Fragments {
  float* sum;
  const std::uint32_t* a;
  const std::uint32_t* b;
};

void multiply_fragments(const Thread& self, Operand type) {
  constexpr int columns = 8;
  // Each word holds two neighbours along K.
  std::uint32_t a[warp_rows][8];
  std::uint32_t b[columns][8];
  Column sums[columns];
  for (int lane = 0; lane < warp_size; ++lane) {
    const auto& held = operands_of<Fragments>(self, lane);
    for (int i = 0; i < 4; ++i) a[lane / 4 + 8 * (i % 2)][lane % 4 + 4 * (i / 2)] = held.a[i];
    for (int i = 0; i < 2; ++i) b[lane / 4][lane % 4 + 4 * i] = held.b[i];
    for (int i = 0; i < 4; ++i) held_by(sums, lane, i) = held.sum[i];
  }
  multiply_add({a, type, arch::Major::k}, {b, type, arch::Major::k}, sums, columns);
  for (int lane = 0; lane < warp_size; ++lane) {
    for (int i = 0; i < 4; ++i) operands_of<Fragments>(self, lane).sum[i] = held_by(sums, lane, i);
  }
}

}  // namespace

void mma(Operand type, float* sum, const std::uint32_t* a, const std::uint32_t* b) {
  Fragments own{sum, a, b};
  execute([&](Thread& self) {
    const char* who = "mma_m16n8k16";
    meet(self, who, all_lanes, &own, [&](std::uint32_t lanes) {
      require_whole_warp(who, lanes);
      multiply_fragments(self, type);
    });
  });
}

}  // namespace estoc::sim::detail
