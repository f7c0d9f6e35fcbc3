// The host's side of one Hopper GEMM kernel.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "cuda/cluster_capacity.hpp"
#include "ops/gemm/cuda/hopper/division.hpp"
#include "ops/gemm/cuda/operands.hpp"
#include "ops/gemm/cuda/priced_gemm.hpp"

namespace estoc::detail {

/// "sm90_e4m3_64x16_s9_swap", and the same in a sentence.
std::pair<std::string, std::string> name_and_description(const HopperInstance& instance);

/// In the kernel's terms.
inline Arithmetic arithmetic_of(const HopperGemmConfig& config) { return {config.a, config.b, config.a == DType::f32}; }

/// Where everything lies in the workspace.
struct HopperWorkspace {
  WorkspaceArena arena;
  OperandCopies copies;
  std::int64_t counters = 0;
  StreamKWorkspace stream_k;

  HopperWorkspace(const KernelProblem& problem, const HopperInstance& instance, const WorkDivision& work,
                  WorkspaceArena workspace);
};

class HopperGemm final : public PricedGemm {
 public:
  explicit HopperGemm(const HopperInstance& instance) : HopperGemm(instance, name_and_description(instance)) {}

  [[nodiscard]] bool considers(const GemmProblem& problem) const override;
  [[nodiscard]] std::string refusal(const GemmProblem& given) const override;
  void run(const GemmProblem& given, const Schedule& schedule, const Resources& resources) const override {
    run_with(given.functor, given, schedule, resources);
  }
  /// `argument` is passed on to the instance's `launch`.
  void run_with(const void* argument, const GemmProblem& given, const Schedule& schedule,
                const Resources& resources) const;
  [[nodiscard]] int max_active_clusters(ClusterShape cluster, int gpu_index) const override;
  [[nodiscard]] int active_clusters(const Schedule& schedule, int gpu_index) const override;
  void preload(Device gpu) const override {
    if (gpu_info(gpu.index).compute_capability == 90)
      static_cast<void>(max_active_clusters({config().cluster_ctas()}, gpu.index));
  }

  // The steps of the above, for lists and convolutions.
  [[nodiscard]] std::vector<Schedule> schedules(const GemmProblem& given) const override;
  [[nodiscard]] const HopperInstance& instance() const { return instance_; }
  [[nodiscard]] const HopperGemmConfig& config() const { return instance_.config; }
  [[nodiscard]] KernelProblem in_kernel_terms(const GemmProblem& given) const;
  /// How many clusters of this size may run at once.
  [[nodiscard]] int capacity(const GemmProblem& problem, int cluster_ctas) const;
  [[nodiscard]] WorkDivision divide(const KernelProblem& problem, const Schedule& schedule) const;
  /// The problem needs no copies.
  [[nodiscard]] HopperGemmParams make_params(const KernelProblem& problem, const WorkDivision& work) const;
  void launch(std::span<const HopperGemmParams> problems, int cluster_ctas, std::int64_t clusters, Stream stream,
              const void* functor = nullptr) const;

 private:
  HopperGemm(const HopperInstance& instance, std::pair<std::string, std::string> words)
      : PricedGemm(std::move(words.first), Device::Kind::cuda, std::move(words.second)), instance_(instance) {}

  [[nodiscard]] bool takes_operands_of(const GemmProblem& problem) const override;
  [[nodiscard]] double microseconds(const GemmProblem& given, const Schedule& schedule,
                                    const Pricing& pricing) const override;
  [[nodiscard]] std::size_t scratch_bytes(const GemmProblem& given, const Schedule& schedule) const override;
  [[nodiscard]] Launch cta_shape() const {
    return {.block = {static_cast<unsigned>(instance_.threads)}, .shared_bytes = instance_.shared_bytes};
  }

  HopperInstance instance_;
  ClusterCapacity capacity_;
};

}  // namespace estoc::detail
