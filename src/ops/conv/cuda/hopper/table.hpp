// Turns tables of configurations into Hopper convolution kernels: the GEMM, with another loader.
#pragma once

#include "ops/conv/cuda/epilogue.hpp"
#include "ops/conv/cuda/hopper/loader.hpp"
#include "ops/gemm/cuda/hopper/table.hpp"

namespace estoc::detail {

template <bool CanScatter>
struct ConvParts {
  using Params = HopperConvParams;
  template <class Shared>
  using Loader = Im2colLoader<Shared>;

  template <class Acc, int Halves, class Staging>
  ESTOC_DEVICE static bool scatter(const Params& params, const Acc (&acc)[Halves], const Place& place,
                                   Staging& staging) {
    if constexpr (CanScatter) {
      if (!params.conv.scatters) return false;
      // The patch lies over the warp's staging, which may have room for only half a chunk.
      using All = Chunks<Acc, Halves>;
      using Value = typename Acc::Value;
      constexpr int width = sizeof(ScatteredPatch<Value, Acc::rows, All::width>) <= sizeof(Staging) ? All::width : 16;
      auto& patch = reinterpret_cast<ScatteredPatch<Value, Acc::rows, width>&>(staging);
      const ConvOutput& output = params.conv.output;
      const int row = place.corner.row + lane_index() % Acc::rows;
      const OutputRow own = output.row_at(output.rows.digits_of(row));
      if constexpr (std::is_same_v<typename All::Chunk, Accumulator<VectorRows::columns>>) {
        if (VectorRows::serve(output)) {
          const VectorRows rows(output, own, row < place.row_end);
          All::for_each(acc, [&](int index, const typename All::Chunk& chunk) {
            rows.store(chunk, GroupColumns{place, place.corner.batch}(index * All::width + VectorRows::own_column()));
          });
          return true;
        }
      }
      All::for_each(acc, [&](int index, const typename All::Chunk& chunk) {
        ESTOC_NO_UNROLL
        for (int part = 0; part < All::width / width; ++part) {
          with_constant<All::width / width>(part,
                                            [&](auto which) { patch.fill(chunk.template chunk<width>(which.value)); });
          const GroupColumns columns{place.moved_by(index * All::width + part * width), place.corner.batch};
          patch.scatter(output, own, row < place.row_end, columns);
        }
      });
    }
    return CanScatter;
  }
};

template <class Table, std::size_t Index>
struct HopperConvRow : HopperRow<Table, Index> {
  using HopperRow<Table, Index>::config;
  using Parts = ConvParts<!config.swapped && !is_for_weight_gradients(config)>;

  static HopperInstance instance() {
    HopperInstance instance = instantiate<HopperConvRow>();
    instance.a_boxes = instance.b_boxes = Boxes::own;
    instance.launch = [](const cudaLaunchConfig_t& launch, std::span<const HopperGemmParams> problems,
                         const void* conv) {
      HopperGemmArguments<HopperConvRow> arguments{{{problems[0], *static_cast<const Im2colParams*>(conv)}}, 1, {}};
      HopperConvParams& params = arguments.problems[0];
      if (params.conv.scatters) params.epilogue.path = StorePath::registers;
      return cudaLaunchKernelEx(&launch, hopper_gemm<HopperConvRow>, arguments);
    };
    return instance;
  }
};

}  // namespace estoc::detail
