// Reducing an element at a time, for problems that are small or have few terms for each output. The vector kernel's
// threads each handle 32 elements, present or not, which such problems cannot repay.
#include <estoc/kernel/common/lane_reduction.hpp>
#include <estoc/tile/launch.hpp>

#include "core/manifest.hpp"
#include "core/message.hpp"
#include "cuda/pdl.hpp"
#include "ops/reduce/cuda/cost_model.hpp"
#include "ops/reduce/reducers.hpp"

namespace estoc::detail {
namespace {

template <class Reducer>
using DirectCombiner = LaneValues<typename Reducer::Accumulator, 1, direct_reduce_threads>;

/// Calls `visit` with x as its own type. FP64 serves only f64 and the mean of integers, so no more is compiled for it.
template <class Reducer, class Visit>
ESTOC_DEVICE void visit_x(const ReduceProblem& problem, Visit visit) {
  const auto as = [&]<class Element>(Element) { visit(static_cast<const Element*>(problem.x)); };
  if constexpr (std::is_same_v<Reducer, Total<double>>) {
    problem.x_type == DType::f64 ? as(double{}) : visit_integer_type(problem.x_type, as);
  } else if constexpr (std::is_same_v<typename Reducer::Value, double>) {
    as(double{});
  } else {
    visit_term_type<typename Reducer::Value>(problem.x_type, as);
  }
}

/// Combines every `step`-th term of one output, from term `number` on.
template <class Element, class Reducer>
ESTOC_DEVICE auto gather_terms(const Element* x, const AxisList<TermPlace>& terms, const Reducer& reducer, int number,
                               int step) {
  const auto count = static_cast<int>(terms.count);
  const auto enter = [&](Element element, std::int64_t index) {
    return reducer.enter(static_cast<typename Reducer::Value>(element), index);
  };
  auto total = reducer.identity();
  // Along one axis each address follows from the last by an addition, and whole rounds need no masks.
  const Element* next = x + number * terms[0].stride.x;
  const std::int64_t stride = step * terms[0].stride.x;
  const auto index_of = [&](int term) { return terms.origin.index + term * terms[0].stride.index; };
  ESTOC_NO_UNROLL
  for (; terms.rank == 1 && number + (one_axis_loads - 1) * step < count; number += one_axis_loads * step) {
    Element elements[one_axis_loads];
    ESTOC_UNROLL
    for (int load = 0; load < one_axis_loads; ++load, next += stride) elements[load] = *next;
    ESTOC_UNROLL
    for (int load = 0; load < one_axis_loads; ++load)
      total = reducer(total, enter(elements[load], index_of(number + load * step)));
  }
  ESTOC_NO_UNROLL
  for (; number < count; number += reduce_loads * step) {
    const Element* addresses[reduce_loads];
    std::int64_t indices[reduce_loads];
    ESTOC_UNROLL
    for (int load = 0; load < reduce_loads; ++load, next += stride) {
      addresses[load] = next;
      indices[load] = index_of(number + load * step);
    }
    if (terms.rank > 1) {
      ESTOC_UNROLL
      for (int load = 0; load < reduce_loads; ++load) {
        const TermPlace term = terms.place_of(number + load * step);
        addresses[load] = x + term.x;
        indices[load] = term.index;
      }
    }
    Element elements[reduce_loads];
    ESTOC_UNROLL
    for (int load = 0; load < reduce_loads; ++load)
      elements[load] = number + load * step < count ? *addresses[load] : Element{};
    // With a branch here, the compiler would wait for the first load before it issued the others.
    ESTOC_UNROLL
    for (int load = 0; load < reduce_loads; ++load) {
      const auto term = enter(elements[load], indices[load]);
      total = reducer(total, number + load * step < count ? term : reducer.identity());
    }
  }
  return total;
}

template <class Reducer>
__global__ void __launch_bounds__(direct_reduce_threads, 2)
    reduce_direct(const __grid_constant__ ReduceProblem problem, const __grid_constant__ DirectReducePlan plan) {
  const Reducer reducer(problem.reduction);
  const auto thread = static_cast<int>(threadIdx.x);
  const int across = plan.along_terms ? plan.term_lanes : plan.output_lanes;
  const int near = thread & (across - 1), far = thread >> (__ffs(across) - 1);
  const int lane = plan.along_terms ? near : far, own = plan.along_terms ? far : near;
  const LaneBits lanes = plan.along_terms ? LaneBits{1, across} : LaneBits{across, plan.threads()};
  arch::allow_next_kernel();
  arch::wait_for_previous_kernel();

  for (std::int64_t tile = blockIdx.x; tile < plan.tiles; tile += gridDim.x) {
    const std::int64_t output = tile * plan.output_lanes + own;
    const OutputPlace place = problem.kept.place_of(estoc::min(output, problem.kept.count - 1));
    typename Reducer::Accumulator total[1];
    visit_x<Reducer>(problem, [&](const auto* x) {
      total[0] = gather_terms(x + place.x, problem.reduced, reducer, lane, plan.term_lanes);
    });
    combine_lanes(total, reducer, lanes, arch::shared_memory<DirectCombiner<Reducer>>());
    if (lane == 0 && output < problem.kept.count) write_result(problem, place, reducer.result(total[0]));
  }
}

/// Returns false for a number that no output has.
ESTOC_DEVICE bool locate_output(const AxisList<OutputPlace>& kept, const OutputOrder& order, std::uint32_t number,
                                OutputPlace& place) {
  place = kept.origin;
  if (kept.rank == 1) {
    place.advance(kept[0].stride, number);
    return number < order.count;
  }
  const auto [runs, within] = order.run.divmod(number);
  const auto [lines, second] = order.second_extent.divmod(runs);
  const auto [matrix, run] = order.runs.divmod(lines);
  const std::uint32_t first = run * order.run.divisor() + within;
  if (kept.rank > 2) place = kept.place_of(matrix, 2);
  place.advance(kept[0].stride, first);
  place.advance(kept[1].stride, second);
  return number < order.count && first < kept[0].extent;
}

/// One load for each thread would leave the memory idle, so each takes several outputs.
template <class Reducer>
__global__ void __launch_bounds__(reduce_threads, reduce_blocks_per_sm)
    reduce_few_terms(const __grid_constant__ ReduceProblem problem, const __grid_constant__ DirectReducePlan plan) {
  const Reducer reducer(problem.reduction);
  arch::allow_next_kernel();
  arch::wait_for_previous_kernel();

  for (std::uint32_t tile = blockIdx.x; tile < plan.tiles; tile += gridDim.x) {
    OutputPlace places[reduce_loads];
    bool exists[reduce_loads];
    typename Reducer::Accumulator totals[reduce_loads];
    ESTOC_UNROLL
    for (int i = 0; i < reduce_loads; ++i) {
      const std::uint32_t number = (tile * reduce_loads + i) * reduce_threads + threadIdx.x;
      exists[i] = locate_output(problem.kept, plan.order, number, places[i]);
      totals[i] = reducer.identity();
    }
    visit_x<Reducer>(problem, [&]<class Element>(const Element* x) {
      // Fewer than four terms lie along one axis.
      TermPlace term = problem.reduced.origin;
      ESTOC_NO_UNROLL
      for (auto left = static_cast<int>(problem.reduced.count); left > 0; --left) {
        Element elements[reduce_loads];
        ESTOC_UNROLL
        for (int i = 0; i < reduce_loads; ++i) elements[i] = exists[i] ? x[places[i].x + term.x] : Element{};
        ESTOC_UNROLL
        for (int i = 0; i < reduce_loads; ++i)
          totals[i] = reducer(totals[i], reducer.enter(static_cast<typename Reducer::Value>(elements[i]), term.index));
        term.advance(problem.reduced[0].stride, 1);
      }
    });
    visit_out_type<decltype(reducer.result({}))>(problem.out_type, [&]<class Out>(Out) {
      ESTOC_UNROLL
      for (int i = 0; i < reduce_loads; ++i) {
        if (exists[i]) write_result_as<Out>(problem, places[i], reducer.result(totals[i]));
      }
    });
  }
}

class DirectReduce final : public Kernel<ReduceProblem> {
 public:
  DirectReduce()
      : Kernel("sm80_reduce_direct", Device::Kind::cuda,
               "An element at a time, for small problems and short axes, with no workspace; sm_80 and later") {}

  [[nodiscard]] std::string refusal(const ReduceProblem& problem) const override {
    // A longer chain of additions would lose bits in FP32. Comparisons lose none, and need only 32-bit term numbers.
    constexpr int longest_chain = 256;
    const int most =
        picks_a_term(problem.reduction) ? 1 << 30 : longest_chain * plan_direct_reduction(problem).term_lanes;
    if (problem.reduced.count <= most) return {};
    return message("each output has ", problem.reduced.count, " terms, but it may have at most ", most);
  }

  [[nodiscard]] std::vector<Offer> offers(const ReduceProblem& problem) const override {
    return {{.microseconds = estimated_microseconds(problem, plan_direct_reduction(problem))}};
  }

  void run(const ReduceProblem& problem, const Schedule& /*schedule*/, const Resources& resources) const override {
    const DirectReducePlan plan = plan_direct_reduction(problem);
    if (plan.only_clears) {
      const auto bytes = static_cast<std::size_t>(problem.kept.count * size_of(problem.out_type));
      return check_cuda(cudaMemsetAsync(problem.out, 0, bytes, static_cast<cudaStream_t>(resources.stream)),
                        "clearing indices");
    }
    const int sms = problem.limits.max_sms;
    const auto start = [&]<class Reducer>(Reducer) {
      launch(plan.has_few_terms ? reduce_few_terms<Reducer> : reduce_direct<Reducer>,
             {.grid = {static_cast<unsigned>(min(plan.tiles, sms > 0 ? sms : INT32_MAX))},
              .block = {static_cast<unsigned>(plan.threads())},
              .shared_bytes = shared_bytes_of<DirectCombiner<Reducer>>(),
              .stream = static_cast<cudaStream_t>(resources.stream),
              .dependent = supports_pdl(problem.device)},
             problem, plan);
    };
    // The refusal keeps the terms few enough for indices of 32 bits.
    switch (value_type(problem.x_type, problem.reduction)) {
      case DType::f32: return visit_reducer<float, int>(problem.reduction, start);
      case DType::f64: return visit_reducer<double, int>(problem.reduction, start);
      default: return visit_reducer<std::int64_t, int>(problem.reduction, start);
    }
  }
};

}  // namespace

void add_gpu_direct_reduce(Manifest& manifest) { manifest.add<DirectReduce>(); }

}  // namespace estoc::detail
