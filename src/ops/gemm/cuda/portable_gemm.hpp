// What the GEMM kernels for sm_80 and later share on the host: their needs of a card, their grids and their launches.
#pragma once

#include <estoc/tile/launch.hpp>

#include "cuda/once_per.hpp"
#include "ops/gemm/cuda/kernel_problem.hpp"
#include "ops/gemm/cuda/priced_gemm.hpp"

namespace estoc::detail {

/// What one SM multiplies in a clock: the makers' figures, but for Hopper, where mma.sync is well short of wgmma.
double products_per_clock(const Arithmetic& arithmetic, int capability);

/// The CTAs that share an SM, if its registers allow `per_sm`.
int resident_ctas(const GpuInfo& gpu, int per_sm, int shared_bytes);

/// Why a kernel that reads wide operands where they lie, and splits K, cannot serve a problem; empty if it can.
std::string in_place_refusal(const GemmProblem& given, const Arithmetic& served, int tile_m, int tile_n);

class PortableGemm : public PricedGemm {
 public:
  struct Cta {
    const void* kernel = nullptr;
    int threads = 0;
    int shared_bytes = 0;
    int per_sm = 1;  // That its registers allow.
    int least_capability = 80;
  };

  PortableGemm(std::string name, std::string description, const Cta& cta)
      : PricedGemm(std::move(name), Device::Kind::cuda, std::move(description), Family::portable), cta_(cta) {}

  void preload(Device device) const final;

 protected:
  [[nodiscard]] std::string card_refusal(Device device) const;
  [[nodiscard]] int ctas_per_sm(const GemmProblem& problem, const GpuInfo& gpu) const;
  /// CTAs that run at once.
  [[nodiscard]] std::int64_t capacity(const GemmProblem& problem, const GpuInfo& gpu) const;
  /// The whole of K, and then each count of slices.
  [[nodiscard]] std::vector<Schedule> sliced_schedules(const GemmProblem& problem, std::int64_t tiles,
                                                       int tile_k) const;

  template <class Params>
  void launch(void (*kernel)(Params), const Params& params, std::int64_t ctas, Device device, Stream stream,
              bool dependent) const {
    preload(device);
    launch_prepared(kernel,
                    {.grid = {static_cast<unsigned>(ctas)},
                     .block = {static_cast<unsigned>(cta_.threads)},
                     .shared_bytes = cta_.shared_bytes,
                     .stream = static_cast<cudaStream_t>(stream),
                     .dependent = dependent},
                    params);
  }

 private:
  Cta cta_;
  mutable PerContext<bool> prepared_;
};

}  // namespace estoc::detail
