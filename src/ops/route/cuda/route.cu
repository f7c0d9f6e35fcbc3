// The router on the GPU, where a token's team is a warp. Its ranks are in shared memory, so one kernel serves any E.
#include <estoc/tile/warp.hpp>

#include "core/manifest.hpp"
#include "cuda/limited_grid.hpp"
#include "cuda/pdl.hpp"
#include "ops/route/definition.hpp"

namespace estoc::detail {
namespace {

constexpr int most_route_warps = 4;

struct RouteWarp {
  static constexpr int lanes = warp_threads;

  ESTOC_DEVICE static int lane() { return lane_index(); }
  ESTOC_DEVICE static void sync() { __syncwarp(); }
  ESTOC_DEVICE static int least(int value) { return __reduce_min_sync(~0U, value); }
  ESTOC_DEVICE static std::uint32_t largest(std::uint32_t value) { return __reduce_max_sync(~0U, value); }

  ESTOC_DEVICE static std::uint64_t largest(std::uint64_t value) {
    const std::uint32_t high = largest(static_cast<std::uint32_t>(value >> 32));
    return std::uint64_t{high} << 32 | largest(value >> 32 == high ? static_cast<std::uint32_t>(value) : 0);
  }

  /// A butterfly, so that every lane gets the same bits.
  template <class Real>
  ESTOC_DEVICE static Real sum(Real value) {
    ESTOC_UNROLL
    for (int flip = lanes / 2; flip > 0; flip /= 2) value += __shfl_xor_sync(~0U, value, flip);
    return value;
  }
};

template <class Real>
__global__ void __launch_bounds__(most_route_warps* warp_threads)
    route_tokens(const __grid_constant__ RouteProblem problem) {
  using Scratch = RouteScratch<Real>;
  const int warp = warp_index();
  const std::int64_t warps = blockDim.x / warp_threads;
  const int offset = warp * Scratch::bytes(problem);
  const Scratch scratch = Scratch::in(problem, &arch::shared_memory<unsigned char>() + offset);
  arch::wait_for_previous_kernel();
  arch::allow_next_kernel();
  for (std::int64_t token = blockIdx.x * warps + warp; token < problem.tokens; token += gridDim.x * warps) {
    TokenRouter<Real, RouteWarp>(problem, token, scratch, {}).run();
  }
}

template <class Real>
class GpuRoute final : public StreamingKernel<RouteProblem> {
 public:
  GpuRoute(const char* name, const char* description, Family family)
      : StreamingKernel(name, Device::Kind::cuda, description, family) {}

  void run(const RouteProblem& problem, const Schedule& /*schedule*/, const Resources& resources) const override {
    constexpr int usual_shared_bytes = 48 * 1024;
    const int warp_bytes = RouteScratch<Real>::bytes(problem);
    const auto warps =
        static_cast<int>(min(max(usual_shared_bytes / warp_bytes, 1), min(problem.tokens, most_route_warps)));
    launch(route_tokens<Real>,
           {.grid = limited_grid({problem.tokens}, {warps}, problem.limits.max_sms),
            .block = to_dim3({warps * warp_threads}),
            .shared_bytes = warps * warp_bytes,
            .stream = static_cast<cudaStream_t>(resources.stream),
            .dependent = supports_pdl(problem.device)},
           problem);
  }
};

}  // namespace

void add_gpu_route(Manifest& manifest) {
  manifest.add<GpuRoute<float>>("sm80_route", "Any types and strides, with a warp for each token; sm_80 and later",
                                Family::tuned);
  manifest.add<GpuRoute<double>>("reference_route_cuda", "Any problem, in FP64; sm_80 and later", Family::reference);
}

}  // namespace estoc::detail
