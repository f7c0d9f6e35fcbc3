// A stable counting sort of the slots by expert. Each warp owns a run of slots, and has a counter for each expert in
// shared memory. A few thousand slots take one CTA and one launch. More take a launch that only counts, and then one
// in which each CTA adds up the counts before its own.
#include <estoc/numeric/fast_divisor.hpp>
#include <estoc/tile/launch.hpp>
#include <estoc/tile/warp.hpp>

#include "core/manifest.hpp"
#include "cuda/pdl.hpp"
#include "ops/moe/problem.hpp"

namespace estoc::detail {
namespace {

constexpr int most_sort_warps = 16;

struct SortPlan {
  int ctas = 1;
  int warps = 1;  // That have counters. The others only help to add them up.
  int run = 0;    // Each such warp's slots, a multiple of 32.
  FastDivisor<std::uint32_t> k;
  int* cta_counts = nullptr;  // [CTA][expert], if there are several CTAs.
  bool only_counts = false;

  static SortPlan of(const SortProblem& problem) {
    // Every CTA reads all the others' counts, and a second launch takes as long as this many rounds of a warp.
    constexpr int most_ctas = 64;
    constexpr int rounds_worth_a_launch = 4;
    const Slots& slots = problem.slots;
    const std::int64_t rounds = max(ceil_div(slots.count(), warp_threads), 1);
    const std::int64_t warps = min(min(most_experts / max(slots.experts, 1), most_sort_warps), rounds);
    const std::int64_t allowed = problem.limits.max_sms > 0 ? min(problem.limits.max_sms, most_ctas) : most_ctas;
    const std::int64_t ctas = rounds <= rounds_worth_a_launch * warps ? 1 : min(ceil_div(rounds, warps), allowed);
    return {static_cast<int>(ctas), static_cast<int>(warps),
            static_cast<int>(ceil_div(rounds, ctas * warps) * warp_threads),
            FastDivisor(static_cast<std::uint32_t>(max(slots.k, 1)))};
  }
};

struct SortStorage {
  int counters[most_experts];  // [warp][expert]: at first a count, and then the next row.
  int warp_totals[most_sort_warps];
};

class SlotSorter {
 public:
  ESTOC_DEVICE SlotSorter(const SortProblem& problem, const SortPlan& plan)
      : problem_(problem), plan_(plan), experts_(static_cast<int>(problem.slots.experts)) {}

  ESTOC_DEVICE void run() const {
    for (int i = thread_; i < plan_.warps * experts_; i += threads_) shared_.counters[i] = 0;
    arch::wait_for_previous_kernel();
    arch::allow_next_kernel();
    __syncthreads();
    for_each_round([&](int /*token*/, int /*j*/, int expert) {
      if (expert >= 0) atomicAdd(&counter(warp_, expert), 1);
    });
    __syncthreads();
    if (plan_.only_counts) {
      for (int expert = thread_; expert < experts_; expert += threads_) {
        plan_.cta_counts[blockIdx.x * experts_ + expert] = own_count(expert);
      }
      return;
    }
    const int rows = find_first_rows();
    __syncthreads();
    for_each_round([&](int token, int j, int expert) { place(token, j, expert); });
    for (std::int64_t row = rows + blockIdx.x * threads_ + thread_; row < problem_.slots.count();
         row += plan_.ctas * threads_) {
      problem_.tokens.at<int>(0, 0, row) = -1;
    }
  }

 private:
  static constexpr int no_slot = -2;  // As an expert.

  [[nodiscard]] ESTOC_DEVICE int& counter(int warp, int expert) const {
    return shared_.counters[warp * experts_ + expert];
  }

  [[nodiscard]] ESTOC_DEVICE int own_count(int expert) const {
    int count = 0;
    for (int warp = 0; warp < plan_.warps; ++warp) count += counter(warp, expert);
    return count;
  }

  /// The whole warp calls `visit(token, j, expert)` for each 32 of its slots.
  template <class Visit>
  ESTOC_DEVICE void for_each_round(Visit visit) const {
    if (warp_ >= plan_.warps) return;
    const int first = (static_cast<int>(blockIdx.x) * plan_.warps + warp_) * plan_.run + lane_index();
    for (int slot = first; slot < first + plan_.run; slot += warp_threads) {
      const auto [token, j] = plan_.k.divmod(static_cast<std::uint32_t>(slot));
      visit(static_cast<int>(token), static_cast<int>(j),
            slot < problem_.slots.count() ? problem_.slots.expert_of(token, j) : no_slot);
    }
  }

  /// Writes the ends, makes each counter its warp's first row for that expert, and returns the last end.
  [[nodiscard]] ESTOC_DEVICE int find_first_rows() const {
    int earlier_rows = 0;
    for (int expert = thread_; expert - thread_ < experts_; expert += threads_) {
      const bool exists = expert < experts_;
      int total = exists && plan_.ctas == 1 ? own_count(expert) : 0;
      int in_earlier_ctas = 0;
      if (exists && plan_.ctas > 1) {
        for (int cta = 0; cta < plan_.ctas; ++cta) {
          const int count = plan_.cta_counts[cta * experts_ + expert];
          total += count;
          if (cta < static_cast<int>(blockIdx.x)) in_earlier_ctas += count;
        }
      }
      const int end = running_sum(total, earlier_rows);
      if (!exists) continue;
      if (blockIdx.x == 0) problem_.ends.at<int>(0, 0, expert) = end;
      int row = end - total + in_earlier_ctas;
      for (int warp = 0; warp < plan_.warps; ++warp) {
        const int count = counter(warp, expert);
        counter(warp, expert) = row;
        row += count;
      }
    }
    return earlier_rows;
  }

  /// `carry` plus the values of the CTA's threads up to this one. Then `carry` grows by all of them.
  ESTOC_DEVICE int running_sum(int value, int& carry) const {
    ESTOC_UNROLL
    for (int step = 1; step < warp_threads; step *= 2) {
      const int earlier = __shfl_up_sync(~0U, value, step);
      if (lane_index() >= step) value += earlier;
    }
    if (lane_index() == warp_threads - 1) shared_.warp_totals[warp_] = value;
    __syncthreads();
    const int total = lane_index() * warp_threads < threads_ ? shared_.warp_totals[lane_index()] : 0;
    value += carry + __reduce_add_sync(~0U, lane_index() < warp_ ? total : 0);
    carry += __reduce_add_sync(~0U, total);
    __syncthreads();
    return value;
  }

  /// Lanes with the same expert find one another a bit at a time, and take its next rows in their own order.
  ESTOC_DEVICE void place(int token, int j, int expert) const {
    unsigned peers = __ballot_sync(~0U, expert >= 0);
    for (int bit = 1; bit < experts_; bit *= 2) {
      const unsigned set = __ballot_sync(~0U, (expert & bit) != 0);
      peers &= (expert & bit) != 0 ? set : ~set;
    }
    const int row = expert < 0 ? -1 : counter(warp_, expert) + __popc(peers & ((1U << lane_index()) - 1));
    __syncwarp();
    if (expert >= 0 && peers >> lane_index() == 1) counter(warp_, expert) = row + 1;
    __syncwarp();
    if (expert != no_slot) problem_.positions.at<int>(0, token, j) = row;
    if (expert >= 0) problem_.tokens.at<int>(0, 0, row) = token;
  }

  const SortProblem& problem_;
  const SortPlan& plan_;
  int experts_;
  SortStorage& shared_ = arch::shared_memory<SortStorage>();
  int thread_ = static_cast<int>(threadIdx.x);
  int threads_ = static_cast<int>(blockDim.x);
  int warp_ = warp_index();
};

__global__ void __launch_bounds__(most_sort_warps* warp_threads)
    sort_slots(const __grid_constant__ SortProblem problem, const __grid_constant__ SortPlan plan) {
  SlotSorter(problem, plan).run();
}

class GpuSort final : public StreamingKernel<SortProblem> {
 public:
  GpuSort()
      : StreamingKernel("sm80_sort_by_expert", Device::Kind::cuda,
                        "A counting sort, of any strides, in one launch or two; sm_80 and later") {}

  [[nodiscard]] std::size_t workspace_bytes(const SortProblem& problem) const override {
    const int ctas = SortPlan::of(problem).ctas;
    return ctas == 1 ? 0 : static_cast<std::size_t>(ctas * problem.slots.experts) * sizeof(int);
  }

  void run(const SortProblem& problem, const Schedule& /*schedule*/, const Resources& resources) const override {
    SortPlan plan = SortPlan::of(problem);
    plan.cta_counts = reinterpret_cast<int*>(resources.workspace);
    const std::int64_t warps = max(plan.warps, min(ceil_div(problem.slots.experts, warp_threads), most_sort_warps));
    const Launch shape{.grid = {static_cast<unsigned>(plan.ctas)},
                       .block = {static_cast<unsigned>(warps * warp_threads)},
                       .shared_bytes = shared_bytes_of<SortStorage>(),
                       .stream = static_cast<cudaStream_t>(resources.stream),
                       .dependent = supports_pdl(problem.device)};
    for (const bool only_counts : {true, false}) {
      plan.only_counts = only_counts;
      if (!only_counts || plan.ctas > 1) launch(sort_slots, shape, problem, plan);
    }
  }
};

}  // namespace

void add_gpu_sort(Manifest& manifest) { manifest.add<GpuSort>(); }

}  // namespace estoc::detail
