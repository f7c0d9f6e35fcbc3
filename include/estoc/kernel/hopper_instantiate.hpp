#pragma once

#include <cstring>

#include <estoc/kernel/hopper_gemm.hpp>
#include <estoc/kernel/hopper_instance.hpp>

namespace estoc::detail {

template <class Spec>
void launch_hopper_gemm(const Launch& shape, std::span<const HopperGemmParams> problems, const void* functor) {
  using Arguments = typename HopperJobs<Spec>::Arguments;
  // As bytes, since a functor need not have a default constructor.
  alignas(Arguments) std::byte storage[sizeof(Arguments)];
  auto& arguments = reinterpret_cast<Arguments&>(storage);
  std::memcpy(static_cast<void*>(arguments.problems), problems.data(), problems.size_bytes());
  arguments.count = static_cast<int>(problems.size());
  if (functor != nullptr) std::memcpy(static_cast<void*>(&arguments.functor), functor, sizeof(arguments.functor));
  launch_prepared(hopper_gemm<Spec>, shape, arguments);
}

/// Compiles the kernel that `Spec::config` describes, whose epilogue ends with a `Spec::Functor`.
template <class Spec>
HopperInstance instantiate() {
  using Shared = HopperGemmShared<Spec>;
  using AScales = typename Shared::AScales;
  using BScales = typename Shared::BScales;
  return {.config = Spec::config,
          .launch = launch_hopper_gemm<Spec>,
          .active_clusters = [](const Launch& shape) { return active_clusters(hopper_gemm<Spec>, shape); },
          .has_functor = !std::is_same_v<typename Spec::Functor, Unchanged>,
          .stages = Shared::stages,
          .shared_bytes = shared_bytes_of<Shared>(),
          .inbox_size = Shared::inbox_size,
          .partial_sum_bytes = sizeof(typename Shared::Partial),
          .a_cut = Shared::a_cut,
          .b_cut = Shared::b_cut,
          .a_box = Shared::ALoad::box,
          .b_box = Shared::BLoad::box,
          .d_box = Shared::Staging::Slice::box(),
          .d_word_box = stages_words<typename Shared::Staging, typename Shared::Sum> && !Spec::config.swapped
                            ? WordSlice::box()
                            : Box{},
          .a_scale_box = AScales::suits_tma ? AScales::box : Box{},
          .b_scale_box = BScales::suits_tma ? BScales::box : Box{}};
}

}  // namespace estoc::detail
