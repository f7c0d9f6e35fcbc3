// What the entries of the multistage kernels for sm_80 share: their tiles, their slices and their launch.
#pragma once

#include <estoc/kernel/gemm/sm80/config.hpp>

#include "ops/gemm/cuda/kernel_arguments.hpp"
#include "ops/gemm/cuda/portable_gemm.hpp"

namespace estoc::detail {

class MultistageGemm : public PortableGemm {
 public:
  MultistageGemm(std::string name, std::string description, const Cta& cta, const Sm80GemmConfig& config, int tile_k)
      : PortableGemm(std::move(name), std::move(description), cta),
        tile_m_(config.tile_m),
        tile_n_(config.tile_n),
        tile_k_(tile_k) {}

 protected:
  /// How much of a K tile shares its scales.
  [[nodiscard]] int scale_depth(const KernelProblem& problem) const {
    int depth = tile_k_;
    while (!problem.scales_uniform_over(depth)) depth /= 2;
    return depth;
  }

  /// `params` holds only the operands and their scales so far.
  template <class Params>
  void launch_tiles(void (*kernel)(Params), Params params, const KernelProblem& problem, int slices,
                    Stream stream) const {
    constexpr int band_rows = 1024;
    params.columns = static_cast<int>(problem.n);
    params.grid = group_grid(problem, tile_m_, tile_n_, ceil_div(min(problem.typical().m, band_rows), tile_m_));
    params.grid.batches *= slices;
    params.slices = k_slices(problem, slices, tile_k_);
    params.epilogue = epilogue_of(problem);
    const std::int64_t tiles = problem.most_tiles(tile_m_, tile_n_) * slices;
    // Not a dependent launch, under which the CTAs pile up on the first SMs to come free.
    launch(kernel, params, min(tiles, capacity(problem, gpu::usable(problem.device))), problem.device, stream, false);
  }

 private:
  [[nodiscard]] std::vector<Schedule> schedules(const GemmProblem& given) const final {
    return sliced_schedules(given, KernelProblem(given).most_tiles(tile_m_, tile_n_), tile_k_);
  }

  int tile_m_;
  int tile_n_;
  int tile_k_;
};

}  // namespace estoc::detail
