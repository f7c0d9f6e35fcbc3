// The library's Hopper GEMM, with a functor of your own at the end of its epilogue. Compile for sm_90a, and link
// estoc::estoc, which checks the call, plans it and builds the kernel's arguments.
#pragma once

#include <type_traits>

#include <estoc/element_index.hpp>
#include <estoc/kernel/gemm/hopper/custom_entry.hpp>
#include <estoc/kernel/gemm/hopper/kernel.hpp>
#include <estoc/tile/block_swizzle.hpp>
#include <estoc/tile/launch.hpp>

namespace estoc {
namespace detail {

template <DType Type, int Columns, class FunctorType>
struct CustomSpec {
  using Functor = FunctorType;
  static constexpr bool wide = Columns == 256;
  static constexpr HopperGemmConfig config{.a = Type,
                                           .b = Type,
                                           .tile_n = Columns,
                                           .cluster_m = wide && !is_fp8(Type) ? 2 : 1,
                                           .mainloop = !is_fp8(Type) ? Fp8Mainloop::ping_pong
                                                       : wide        ? Fp8Mainloop::two_halves
                                                                     : Fp8Mainloop::double_buffered,
                                           .store_columns = estoc::min(Columns, 128)};
};

}  // namespace detail

/// As `gemm`, for operands of `Type`, but each element of D is `functor(value, ElementIndex)` of the FP32 value that
/// `gemm` would round. The functor is copied to the GPU as bytes, and is called once for each element, in no order.
/// Tiles are 128 by `Columns`, which is 64, 128 or 256. SwiGLU and an FP8 D are refused.
template <DType Type, int Columns = 256, class Functor>
void custom_gemm(Operand a, Operand b, Operand d, const Functor& functor, const GemmOptions& options = {}) {
  static_assert(is_floating(Type) && Type != DType::f64, "custom_gemm takes FP8, f16, bf16, or f32 as tf32");
  static_assert(Columns == 64 || Columns == 128 || Columns == 256, "custom_gemm's tiles are 64, 128 or 256 wide");
  static_assert(std::is_trivially_copyable_v<Functor>, "custom_gemm's functor must be trivially copyable");
  static const detail::CustomEntry entry(detail::instantiate<detail::CustomSpec<Type, Columns, Functor>>());
  entry.run(&functor, a, b, d, options);
}

}  // namespace estoc
