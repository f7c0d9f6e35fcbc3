// The library's Hopper GEMM, with a functor of your own at the end of its epilogue. Compile for sm_90a, and link
// estoc::estoc, which checks the call, plans it and builds the kernel's arguments. For the simulator, link
// estoc::simulated in its place.
#pragma once

#include <array>
#include <optional>
#include <type_traits>

#include <estoc/element_index.hpp>
#include <estoc/kernel/epilogue/combine_partials.hpp>
#include <estoc/kernel/epilogue/extras.hpp>
#include <estoc/kernel/epilogue/fused_functor.hpp>
#include <estoc/kernel/epilogue/reducers.hpp>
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

template <class Extra>
constexpr bool is_valid_extra() {
  if constexpr (!is_extra<Extra>) {
    static_assert(is_extra<Extra>, "custom_gemm's extras must come from the functions of estoc::epilogue");
    return false;
  } else if constexpr (is_reduced(Extra::role)) {
    static_assert(IsReducer<typename Extra::Reducer>,
                  "a reducer must have static functions identity(), combine(state, state) and finish(state), with a "
                  "trivially copyable state of at most 64 bytes, and a result of float or std::int32_t");
    return IsReducer<typename Extra::Reducer>;
  } else {
    return true;
  }
}

template <class Extra>
ExtraKind kind_of() {
  if constexpr (is_reduced(Extra::role)) {
    using Reducer = typename Extra::Reducer;
    return {Extra::role, sizeof(StateOf<Reducer>), std::is_integral_v<ResultOf<Reducer>>,
            launch_combine_partials<Reducer>};
  } else {
    return {Extra::role};
  }
}

template <DType Type, int Columns, bool HasD, class Functor, class... Extras>
void run_custom_gemm(Operand a, Operand b, std::optional<Operand> d, const Functor& functor, const GemmOptions& options,
                     const Extras&... extras) {
  static_assert(is_floating(Type) && Type != DType::f64, "custom_gemm takes FP8, f16, bf16, or f32 as tf32");
  static_assert(Columns == 64 || Columns == 128 || Columns == 256, "custom_gemm's tiles are 64, 128 or 256 wide");
  static_assert(std::is_trivially_copyable_v<Functor>, "custom_gemm's functor must be trivially copyable");
  if constexpr ((... && is_valid_extra<Extras>())) {
    static_assert(HasD || (... || !is_read(Extras::role)), "custom_gemm without a d needs an output or a reduction");
    using Fused = FusedFunctor<Functor, HasD, Extras...>;
    static const std::array<ExtraKind, sizeof...(Extras)> kinds{kind_of<Extras>()...};
    static const CustomEntry entry({instantiate<CustomSpec<Type, Columns, Fused>>(), kinds, ChunkSlice::box(),
                                    Fused::result_path == ResultPath::ring});
    const std::array<const View*, sizeof...(Extras)> views{&extras.view...};
    Fused fused{functor, {}};
    entry.run({a, b, d, options, views, &fused, fused.extras});
  }
}

}  // namespace detail

/// As `gemm`, for operands of `Type`, but each element of D is what `functor` returns for the FP32 value that `gemm`
/// would round. After that value the functor has one parameter for each of the `extras`, which epilogue/extras.hpp
/// describes, and last, if it wants one, an `ElementIndex`:
///
///     struct SaveAndRectify {
///       __device__ float operator()(float product, float bias, float& saved, float& term) const {
///         saved = product + bias;
///         return term = fmaxf(saved, 0);
///       }
///     };
///     custom_gemm<DType::bf16>(a, b, d, SaveAndRectify{}, {}, epilogue::per_column(bias), epilogue::output(saved),
///                              epilogue::reduce_per_row<epilogue::Sum>(sums));
///
/// The functor is copied to the GPU as bytes, and is called once for each element, in no order. One that takes no index
/// may also be called past the edges, where its results are dropped. Tiles are 128 by `Columns`, which is 64, 128 or
/// 256. SwiGLU and an FP8 D are refused.
template <DType Type, int Columns = 256, class Functor, class... Extras>
void custom_gemm(Operand a, Operand b, Operand d, const Functor& functor, const GemmOptions& options = {},
                 const Extras&... extras) {
  detail::run_custom_gemm<Type, Columns, true>(a, b, d, functor, options, extras...);
}

/// The same with no D, for a product of which only the extras are wanted. The functor need return nothing.
template <DType Type, int Columns = 256, class Functor, class... Extras>
void custom_gemm(Operand a, Operand b, std::nullopt_t /*d*/, const Functor& functor, const GemmOptions& options,
                 const Extras&... extras) {
  detail::run_custom_gemm<Type, Columns, false>(a, b, std::nullopt, functor, options, extras...);
}

}  // namespace estoc
