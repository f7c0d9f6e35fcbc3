#include <cmath>

#include <estoc/sim/instructions.hpp>

#include "tensor_core.hpp"
#include "warp.hpp"
#include "watch/races.hpp"

namespace estoc::sim::detail {
namespace {

constexpr int columns = 8;

template <class Register>
struct Fragments {
  Register* acc;
  const Register* a;
  const Register* b;
};

/// A whole warp's operands, K-major.
template <class Register>
struct Matrices {
  Register a[warp_rows][registers_per_row];
  Register b[columns][registers_per_row];
  std::array<Register, warp_rows> acc[columns];
};

template <class Register, class Multiply>
void multiply_fragments(Thread& self, const char* who, Fragments<Register> own, Multiply multiply) {
  // Which loads its registers came from is not known, but loads return in order.
  if (RaceDetector* races = races_of(self)) races->finish_loads(self);
  meet(self, who, all_lanes, &own, [&](std::uint32_t lanes) {
    require_whole_warp(who, lanes);
    Matrices<Register> whole;
    for (int lane = 0; lane < warp_size; ++lane) {
      const auto& held = operands_of<Fragments<Register>>(self, lane);
      for (int i = 0; i < 4; ++i) held_of_a(whole.a, lane, i) = held.a[i];
      for (int i = 0; i < 2; ++i) whole.b[lane / 4][lane % 4 + 4 * i] = held.b[i];
      for (int i = 0; i < 4; ++i) held_by(whole.acc, lane, i) = held.acc[i];
    }
    multiply(whole);
    for (int lane = 0; lane < warp_size; ++lane) {
      for (int i = 0; i < 4; ++i) operands_of<Fragments<Register>>(self, lane).acc[i] = held_by(whole.acc, lane, i);
    }
  });
}

}  // namespace

void mma(Operand a_type, Operand b_type, std::uint32_t* acc, const std::uint32_t* a, const std::uint32_t* b) {
  execute([&](Thread& self) {
    if (a_type == Operand::e4m3 || a_type == Operand::e5m2) require_capability(self, "mma of FP8", ada);
    multiply_fragments(self, "mma", Fragments<std::uint32_t>{acc, a, b}, [&](auto& whole) {
      multiply_add({whole.a, a_type, arch::Major::k}, {whole.b, b_type, arch::Major::k}, whole.acc, columns);
    });
  });
}

void mma_f64(double* acc, const double* a, const double* b) {
  execute([&](Thread& self) {
    multiply_fragments(self, "mma_f64", Fragments<double>{acc, a, b}, [](auto& whole) {
      for (int column = 0; column < columns; ++column) {
        for (int row = 0; row < warp_rows; ++row) {
          double& total = whole.acc[column][row];
          for (int k = 0; k < registers_per_row; ++k) total = std::fma(whole.a[row][k], whole.b[column][k], total);
        }
      }
    });
  });
}

}  // namespace estoc::sim::detail
