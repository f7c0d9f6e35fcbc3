// A Hopper convolution kernel as an entry of the manifest. The GEMM's entry divides, prices and launches its work.
#include "ops/gemm/cuda/hopper/entry.hpp"

#include "ops/conv/cuda/gpu_conv.hpp"
#include "ops/conv/cuda/hopper/as_gemm.hpp"

namespace estoc::detail {
namespace {

/// "sm90_conv_bf16_128x256_c2x1_s4". Those that end with "_bn" take weights as an input gradient finds them.
std::string conv_name(const HopperInstance& instance) {
  std::string name = name_and_description(instance).first;
  const bool of_weights = is_for_weight_gradients(instance.config);
  if (of_weights) name.erase(name.find("_am_bn"));
  return name.insert(name.find('_'), of_weights ? "_wgrad" : "_conv");
}

/// A GEMM's MN-major operand has rows that lie far apart. A convolution's is as compact as a K-major one, and as fast.
constexpr CostCoefficients coefficients{.mn_major_l2_slowdown = 0, .sliced_l2_slowdown = 0, .mn_major_slowdown = 0};

class HopperConv final : public GpuConv {
 public:
  explicit HopperConv(const HopperInstance& instance)
      : GpuConv(conv_name(instance), "Implicit GEMM by TMA's im2col mode. " + name_and_description(instance).second,
                Family::tuned, instance.config.a),
        gemm_(instance) {}

  [[nodiscard]] int max_active_clusters(ClusterShape cluster, int gpu_index) const override {
    return gemm_.max_active_clusters(cluster, gpu_index);
  }
  void preload(Device gpu) const override { gemm_.preload(gpu); }

 private:
  [[nodiscard]] const HopperGemmConfig& config() const { return gemm_.config(); }

  [[nodiscard]] bool serves(const ConvProblem& problem) const override {
    return (problem.pass == ConvPass::weight_gradient) == is_for_weight_gradients(config()) &&
           (type() != DType::f32 || problem.uses_tf32());
  }

  void copy_operands(ConvProblem& problem, ConvQueue& queue) const override {
    if (problem.pass == ConvPass::weight_gradient) {
      queue.align(problem.x, TensorExtents::of_x(problem));
      const TensorExtents dy = TensorExtents::of_y(problem);
      IndexAxes::pixels(problem, problem.y).uniform_stride() ? queue.align(problem.y, dy) : queue.copy(problem.y, dy);
      return;
    }
    const bool forward = problem.pass == ConvPass::forward;
    ConvTensor& input = forward ? problem.x : problem.y;
    const TensorExtents extents = forward ? TensorExtents::of_x(problem) : TensorExtents::of_y(problem);
    // A group's last chunk would otherwise hold some of the next group, and zero times its NaN is NaN.
    const bool ragged = problem.groups > 1 && extents.channels % config().tile_k() != 0;
    ragged ? queue.copy(input, extents, config().tile_k()) : queue.align(input, extents);
    if (config().a_major == arch::Major::k && config().b_major == arch::Major::k) queue.align_weights(problem);
  }

  [[nodiscard]] std::string phase_refusal(const ConvProblem& phase) const override {
    const ConvAsGemm as(phase, gemm_.instance());
    const std::string reason = gemm_.refusal(as.gemm());
    return reason.empty() ? as.refusal() : reason;
  }

  [[nodiscard]] std::vector<Schedule> schedules(const ConvProblem& phase) const override {
    const ConvAsGemm as(phase, gemm_.instance());
    std::vector<Schedule> all = gemm_.schedules(as.gemm());
    // The kernel that adds slices writes only matrices.
    if (as.scatters()) std::erase_if(all, [](const Schedule& schedule) { return schedule.slices > 1; });
    return all;
  }

  void queue_phase(const ConvProblem& phase, const Schedule& schedule, ConvQueue& queue) const override {
    const ConvAsGemm as(phase, gemm_.instance());
    const GemmProblem gemm = as.gemm();
    // Only a problem of one phase needs scratch memory here, and nothing follows it. So a run need not know its size.
    const Resources resources = queue.reserve(queue.launches() ? Offer{} : offer(gemm, schedule, queue));
    if (!queue.launches()) return;
    const Im2colParams params = as.params();
    gemm_.run_with(&params, gemm, schedule, resources);
  }

  /// Measured on an H100: slices beyond one for each SM cost more than their partial sums account for.
  [[nodiscard]] Offer offer(const GemmProblem& gemm, const Schedule& schedule, const ConvQueue& queue) const {
    constexpr double crowded_slowdown = 1.15;
    const std::int64_t tiles = gemm.batches * ceil_div(gemm.m, config().tile_m) * ceil_div(gemm.n, config().tile_n);
    Offer priced = gemm_.offer(gemm, schedule, coefficients);
    if (schedule.slices > 1 && tiles * schedule.slices > queue.sms()) priced.microseconds *= crowded_slowdown;
    return priced;
  }

  HopperGemm gemm_;
};

}  // namespace

void add_hopper_conv(Manifest& manifest) {
  for (HopperInstance instance : hopper_conv_16bit()) {
    manifest.add<HopperConv>(instance);
    instance.config.a = instance.config.b = DType::f16;
    manifest.add<HopperConv>(instance);
  }
  for (const HopperInstance& instance : hopper_conv_others()) manifest.add<HopperConv>(instance);
}

}  // namespace estoc::detail
