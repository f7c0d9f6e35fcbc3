#pragma once

#include <span>
#include <string>
#include <vector>

#include <estoc/kernel/hopper_instance.hpp>

#include "cuda/cluster_capacity.hpp"
#include "cuda/hopper/division.hpp"
#include "cuda/kernel_problem.hpp"

namespace estoc::detail {

/// The host's side of one Hopper GEMM kernel: what it refuses, what it offers, and its launch.
class HopperRunner {
 public:
  explicit HopperRunner(const HopperInstance& instance) : instance_(instance) {}

  [[nodiscard]] const HopperGemmConfig& config() const { return instance_.config; }
  [[nodiscard]] std::string refusal(const GemmProblem& given) const;
  [[nodiscard]] std::vector<Offer> offers(const GemmProblem& given) const;
  void run(const GemmProblem& given, const Schedule& schedule, const Resources& resources,
           const void* functor = nullptr) const;
  /// For a kernel that takes lists.
  void run(std::span<const GemmProblem> list, Stream stream) const;
  [[nodiscard]] int max_active_clusters(int cluster_blocks, int gpu_index) const;

 private:
  [[nodiscard]] KernelProblem in_kernel_terms(const GemmProblem& given) const;
  [[nodiscard]] Launch block_shape() const;
  [[nodiscard]] int capacity(const GemmProblem& problem, int cluster_blocks) const;
  [[nodiscard]] WorkDivision divide(const KernelProblem& problem, const Schedule& schedule) const;
  [[nodiscard]] Offer offer(const KernelProblem& problem, const Schedule& schedule) const;
  void launch(std::span<const HopperGemmParams> problems, int cluster_blocks, std::int64_t clusters, Stream stream,
              const void* functor) const;

  HopperInstance instance_;
  ClusterCapacity capacity_;
};

}  // namespace estoc::detail
