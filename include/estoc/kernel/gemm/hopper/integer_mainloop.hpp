// The mainloop of scaled 8-bit integers by scaled 8-bit integers (W8A8), whose scales are left to the epilogue.
#pragma once

#include <estoc/kernel/gemm/hopper/mainloop.hpp>

namespace estoc::detail {

/// The sums are exact in 32 bits, and become floats at the end.
template <class Shared>
class ScaledIntegerMainloop : public PlainMainloop<Shared> {
 public:
  using PlainMainloop<Shared>::PlainMainloop;

  ESTOC_DEVICE void run(typename Shared::Accs& acc) const {
    Accumulator<Shared::Acc::columns, std::int32_t> sums;
    sums.clear();  // Otherwise the compiler keeps registers for them all through the epilogue.
    this->template multiply<typename Shared::Stage>(sums);
    ESTOC_UNROLL
    for (int i = 0; i < sums.count; ++i) acc[0].values[i] = static_cast<float>(sums.values[i]);
  }
};

}  // namespace estoc::detail
