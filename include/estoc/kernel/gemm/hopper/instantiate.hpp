// What the host needs to know of a compiled kernel, read off its types.
#pragma once

#include <estoc/kernel/common/count_clusters.hpp>
#include <estoc/kernel/gemm/hopper/kernel.hpp>

namespace estoc::detail {

/// Compiles the kernel that `Spec::config` describes, whose epilogue ends with a `Spec::Functor`.
template <class Spec>
HopperInstance instantiate() {
  using Shared = HopperGemmShared<Spec>;
  using Staging = typename Shared::Staging;
  using AScales = typename Shared::AScales;
  using BScales = typename Shared::BScales;
  constexpr int partial_bytes = sizeof(typename Shared::Partial);
  HopperInstance instance{.config = Spec::config,
                          .launch = launch_hopper_gemm<Spec>,
                          .count_clusters = count_clusters<hopper_gemm<Spec>>,
                          .threads = Shared::Roles::threads,
                          .stages = Shared::stages,
                          .shared_bytes = sizeof(Shared),
                          .dsmem_partials = sizeof(Shared::tiles) / partial_bytes,
                          .partial_bytes = partial_bytes,
                          .a_boxes = Shared::ABoxes::kind,
                          .b_boxes = Shared::BBoxes::kind,
                          .a_box = Shared::ABoxes::box,
                          .b_box = Shared::BBoxes::box,
                          .a_scale_box = AScales::suits_tma ? AScales::box : Box{},
                          .b_scale_box = BScales::suits_tma ? BScales::box : Box{}};
  if constexpr (!Spec::config.gated_or_quantized) {
    static_assert(Shared::Acc::columns % (Spec::config.swapped ? Staging::Slice::rows : Staging::Slice::columns) == 0);
    instance.d_16bit_box = Staging::Slice::box();
    if (stages_32bit<Staging, typename Shared::Acc> && !Spec::config.swapped) instance.d_32bit_box = Slice32::box();
  }
  return instance;
}

}  // namespace estoc::detail
