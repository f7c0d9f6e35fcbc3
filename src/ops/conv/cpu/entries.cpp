// The manifest's entries. Each runs the phases of a problem one after another, in the same workspace.
#include <thread>

#include "core/manifest.hpp"
#include "cpu/target.hpp"
#include "cpu/threads.hpp"
#include "ops/conv/cpu/job.hpp"
#include "ops/conv/phases.hpp"

namespace estoc::detail {
namespace cpu {
namespace {

/// The threads that the workspace is sized for. An offer is cached, so this ignores OpenMP's current setting.
int most_threads(const ConvProblem& phase) {
  static const int of_machine = max(static_cast<int>(std::thread::hardware_concurrency()), cpu_info().threads);
  constexpr double work_worth_a_thread = 4e5;  // In multiply-adds, of which moving a byte takes about two.
  // A huge limit is not taken at its word.
  const int allowed = phase.limits.max_threads > 0 ? min(phase.limits.max_threads, 4 * of_machine) : of_machine;
  return static_cast<int>(min(1 + (phase.products() + 2 * phase.bytes()) / work_worth_a_thread, allowed));
}

/// A job, with the parts of the workspace: the slices' partial sums, and then a share for each thread.
class Team {
 public:
  Team(std::unique_ptr<ConvJob> job, int threads)
      : job_(std::move(job)), threads_(static_cast<int>(min(threads, job_->tasks()))) {}

  [[nodiscard]] std::size_t bytes() const { return start_of(threads_); }

  void run(const Routines& routines, std::byte* workspace) const {
    job_->slices().keep_in(workspace);
    share_out(job_->tasks(), threads_,
              [&](std::int64_t task, int thread) { job_->run(task, workspace + start_of(thread)); });
    job_->slices().add_up(routines, threads_);
  }

 private:
  /// Whole pages apart, so that no core's prefetcher takes many lines from its neighbour.
  [[nodiscard]] std::size_t start_of(int thread) const {
    constexpr std::size_t page = 4096;
    return round_up(job_->slices().bytes(), page) + thread * round_up(job_->scratch_bytes(), page);
  }

  std::unique_ptr<ConvJob> job_;
  int threads_;
};

class ConvKernel final : public TargetKernel<Kernel<ConvProblem>> {
 public:
  ConvKernel(const Target& target, const ConvPath& path)
      : TargetKernel(target, path.name, path.description), path_(path) {}

  [[nodiscard]] std::string refusal(const ConvProblem& problem) const override {
    if (std::string reason = TargetKernel::refusal(problem); !reason.empty()) return reason;
    return problem.operand_type() == DType::f64 ? "it sums in FP32, so it takes no f64" : path_.refusal(problem);
  }

  [[nodiscard]] std::vector<Offer> offers(const ConvProblem& problem) const override {
    constexpr double cycles_per_microsecond = 3000;
    Offer offer;
    for_each_phase(problem, [&](const ConvProblem& phase) {
      const int threads = most_threads(phase);
      offer.microseconds += path_.cycles(phase) / cycles_per_microsecond / threads;
      offer.workspace_bytes = max(offer.workspace_bytes, team(phase, threads, threads).bytes());
    });
    return {offer};
  }

  void run(const ConvProblem& problem, const Schedule& /*schedule*/, const Resources& resources) const override {
    for_each_phase(problem, [&](const ConvProblem& phase) {
      const int planned = most_threads(phase), threads = thread_count(phase.limits.max_threads, planned);
      Team chosen = team(phase, threads, threads);
      // Fewer threads take larger tasks, unless those would not fit in the workspace.
      if (threads < planned && chosen.bytes() > team(phase, planned, planned).bytes()) {
        chosen = team(phase, planned, threads);
      }
      chosen.run(routines(), resources.workspace);
    });
  }

 private:
  [[nodiscard]] Team team(const ConvProblem& phase, int cut_for, int threads) const {
    return {path_.job(phase, routines(), cut_for), threads};
  }

  const ConvPath& path_;
};

}  // namespace
}  // namespace cpu

void add_cpu_conv(Manifest& manifest) {
  for (const cpu::Target& target : cpu::targets) {
    for (const cpu::ConvPath* path : {&cpu::implicit_gemm_path, &cpu::direct_path}) {
      manifest.add<cpu::ConvKernel>(target, *path);
    }
  }
}

}  // namespace estoc::detail
