// The compiled GEMM kernels. Each table is a file of its own, which includes nothing of the host's library, so that
// they compile quickly and side by side.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <utility>

#include <estoc/kernel/gemm/direct/config.hpp>
#include <estoc/kernel/gemm/hopper/config.hpp>
#include <estoc/kernel/gemm/sm80/config.hpp>
#include <estoc/kernel/gemm/strided/config.hpp>

namespace estoc::detail {

std::span<const HopperInstance> hopper_fp8_many_rows();
std::span<const HopperInstance> hopper_fp8_few_rows();
std::span<const HopperInstance> hopper_fp8_rare();
std::span<const HopperInstance> hopper_fp8_grouped();
std::span<const HopperInstance> hopper_fp8_fast();
std::span<const HopperInstance> hopper_bf16();
std::span<const HopperInstance> hopper_tf32_and_integers();
std::span<const HopperInstance> hopper_narrow_weights();
std::span<const HopperInstance> hopper_narrow_grouped();
std::span<const HopperInstance> hopper_byte_activations();
std::span<const HopperInstance> hopper_sparse_bf16();
std::span<const HopperInstance> hopper_sparse_bytes();
std::span<const Sm80WideningInstance> sm80_narrow_weights();
std::span<const Sm80Instance> sm80_wide();
std::span<const Sm80Instance> sm80_narrow();
std::span<const Sm80Instance> sm80_f64();
std::span<const Sm80Instance> sm89_fp8();
std::span<const StridedInstance> strided_gemms();
std::span<const DirectInstance> direct_gemms();

/// A table has `configs`, and these types of the caller's operands.
template <DType A, DType B = A>
struct Types {
  static constexpr DType a = A;
  static constexpr DType b = B;
};

/// `Row<Table, index>::instance()` for each row of each table.
template <template <class, std::size_t> class Row, class... Tables>
auto compile_tables() {
  using Instance = std::common_type_t<decltype(Row<Tables, 0>::instance())...>;
  static const auto instances = [] {
    std::array<Instance, (std::size(Tables::configs) + ...)> all;
    Instance* next = all.data();
    const auto add = [&]<class Table, std::size_t... Indices>(Table, std::index_sequence<Indices...>) {
      ((*next++ = Row<Table, Indices>::instance()), ...);
    };
    (add(Tables{}, std::make_index_sequence<std::size(Tables::configs)>{}), ...);
    return all;
  }();
  return std::span<const Instance>(instances);
}

}  // namespace estoc::detail
