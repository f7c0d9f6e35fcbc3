// Reducing at memory speed. Each thread gathers terms into a few accumulators, the block combines those, and where
// several blocks share an output a second kernel combines theirs. No order depends on timing.
#pragma once

#include <estoc/kernel/common/lane_reduction.hpp>

#include "ops/reduce/cuda/plan.hpp"
#include "ops/reduce/cuda/run_reducers.hpp"

namespace estoc::detail {

/// What is known of the vectors that a thread loads at once.
enum class Vectors {
  aligned,  // Each is all there or not at all, and is one load.
  whole,    // All are there, with a stride of 1. An element then needs no mask and no address of its own.
  any,
};

/// Neighbouring elements of x. Types of one size share their kernels, so `First` and `Second` are told apart at run
/// time.
template <class First, class Second = First>
struct alignas(vector_length(sizeof(First)) * sizeof(First)) TermVector {
  static constexpr int length = vector_length(sizeof(First));
  using Word = std::conditional_t<sizeof(First) >= 4, First,
                                  std::conditional_t<sizeof(First) == 2, std::uint16_t, std::uint8_t>>;
  Word words[length];

  /// What is not among the first `count` is zero. An `Aligned` vector is all there, or not at all.
  template <bool Aligned>
  ESTOC_DEVICE void load(const Word* first, std::int64_t stride, int count) {
    if constexpr (Aligned) {
      // Not __ldg, which promises that nothing writes x while this kernel runs. Under PDL the previous kernel may, and
      // the compiler could move such a load above the wait for it.
      using Bits = std::conditional_t<sizeof(TermVector) == sizeof(uint4), uint4, uint2>;
      *this = __builtin_bit_cast(TermVector, count > 0 ? *reinterpret_cast<const Bits*>(first) : Bits{});
    } else {
      ESTOC_UNROLL
      for (int i = 0; i < length; ++i, first += stride) words[i] = i < count ? *first : Word{};
    }
  }

  template <class Value>
  ESTOC_DEVICE void widen(Value (&values)[length], bool second) const {
    const auto as = [&]<class Element>(Element) {
      ESTOC_UNROLL
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): an s8 is a number, and keeps its sign.
      for (int i = 0; i < length; ++i) values[i] = static_cast<Value>(__builtin_bit_cast(Element, words[i]));
    };
    second ? as(Second{}) : as(First{});
  }

  ESTOC_DEVICE static bool is_second(DType type) {
    return !std::is_same_v<First, Second> && (type == DType::bf16 || type == DType::e5m2 || type == DType::u8);
  }
};

/// Aligned vectors need far fewer registers, so that twice the blocks fit, except where indices take them anyway.
template <class Reducer>
inline constexpr bool has_aligned_kernel = std::is_arithmetic_v<typename Reducer::Accumulator>;

template <class Reducer>
using BlockCombiner = LaneValues<typename Reducer::Accumulator, 1, reduce_threads>;

/// For each of `width` outputs, a power of two, combines `entry(0 to count, output)` and calls `emit(output, total)`.
template <class Reducer, class Entry, class Emit>
ESTOC_DEVICE void combine_entries(const Reducer& reducer, BlockCombiner<Reducer>& combiner, int width, int count,
                                  Entry entry, Emit emit) {
  const int across = estoc::min(width, reduce_threads);
  const int shift = __ffs(across) - 1;
  const int down = reduce_threads >> shift;
  const auto thread = static_cast<int>(threadIdx.x);
  ESTOC_NO_UNROLL
  for (int output = thread & (across - 1); output < width; output += across) {
    typename Reducer::Accumulator total[] = {reducer.identity()};
    for (int index = thread >> shift; index < count; index += down) total[0] = reducer(total[0], entry(index, output));
    combine_lanes(total, reducer, {across, reduce_threads}, combiner);
    if (thread < across) emit(output, total[0]);
  }
}

/// One thread's share of the terms of one tile of outputs.
template <class Vector, class Reducer, bool AlongTerms>
class TermGatherer {
  using Word = typename Vector::Word;
  using Value = typename Reducer::Value;
  using Run = RunOf<Reducer, sizeof(Word)>;
  using RunReducer = typename Run::Type;
  static constexpr int length = Vector::length;
  static_assert(rounds_in_run * reduce_loads * length <= positions_in_run);

 public:
  using Accumulator = typename Reducer::Accumulator;
  static constexpr int accumulators = AlongTerms ? reduce_loads : length;

  ESTOC_DEVICE TermGatherer(const ReduceProblem& problem, const ReducePlan& plan)
      : problem_(problem), plan_(plan), reducer_(problem.reduction), run_reducer_(problem.reduction) {}

  /// Leaves this thread's accumulators in `slots`, which is [term lane][output in the tile] with rows `pitch` apart.
  template <bool Aligned>
  ESTOC_DEVICE void gather(std::int64_t first_output, int split, Accumulator* slots, int pitch) {
    const auto& axis = problem_.reduced[0];
    const Word* starts[reduce_loads];
    int counts[reduce_loads];  // Of outputs.
    starts[0] = locate_output(first_output + output_lane(0), counts[0]);
    const int step = AlongTerms && plan_.load_reach == 0 ? plan_.output_lanes / reduce_loads : 0;
    const std::int64_t stride = plan_.load_reach * axis.stride.x + step * problem_.kept[0].stride.x;
    ESTOC_UNROLL
    for (int load = 1; load < reduce_loads; ++load) {
      const std::int64_t output = first_output + output_lane(0) + load * step;
      starts[load] = starts[load - 1] + stride;
      counts[load] = output < plan_.outputs ? counts[0] : 0;
      if (step > 0 && problem_.kept.rank > 1) starts[load] = locate_output(output, counts[load]);
    }
    // A warp whose lanes disagreed in every round would pay for both kinds of vector.
    const bool may_be_whole = !Aligned && sizeof(Word) <= widest_in_whole_vectors && plan_.mostly_whole &&
                              __all_sync(~0U, counts[reduce_loads - 1] == (AlongTerms ? 1 : length)) != 0;
    // Short runs are added to the slots, so that rounding errors do not pile up along one chain.
    slots += term_lane() * pitch;
    std::int64_t unit = std::int64_t{split} * plan_.term_lanes + term_lane();
    ESTOC_NO_UNROLL
    for (bool first = true; first || unit < plan_.units; first = false) {
      ESTOC_UNROLL
      for (auto& total : run_totals_) total = run_reducer_.identity();
      ESTOC_NO_UNROLL
      for (int round = 0; round < plan_.run_rounds && unit < plan_.units; ++round, unit += units_in_round()) {
        int left = 0;
        const TermPlace place = locate_unit(unit, left);
        if (round == 0) first_index_ = place.index;
        if (may_be_whole && left >= (reduce_loads - 1) * plan_.load_reach + (AlongTerms ? length : 1)) {
          add_unit<Vectors::whole>(place.x, left, round, starts, counts);
        } else {
          add_unit<Aligned ? Vectors::aligned : Vectors::any>(place.x, left, round, starts, counts);
        }
      }
      ESTOC_UNROLL
      for (int i = 0; i < accumulators; ++i)
        totals_[i] = Run::ended(run_reducer_, run_totals_[i], [&](int position) { return index_at(position); });
      if (AlongTerms && plan_.shuffles) return combine_by_shuffles(slots);
      for_each_total(
          [&](int own, const Accumulator& total) { slots[own] = first ? total : reducer_(slots[own], total); });
    }
  }

 private:
  [[nodiscard]] ESTOC_DEVICE int units_in_round() const { return plan_.splits * plan_.term_lanes; }

  /// Turns a term's number in its run into its position, or back. Indices rise with positions, so that ties are right.
  [[nodiscard]] ESTOC_DEVICE int in_index_order(int number) const {
    return number ^ (problem_.reduced[0].stride.index < 0 ? positions_in_run - 1 : 0);
  }

  [[nodiscard]] ESTOC_DEVICE std::int64_t index_at(int position) const {
    const auto number = static_cast<unsigned>(in_index_order(position));
    const unsigned load = number / length % reduce_loads, round = number / length / reduce_loads;
    const auto terms_in_round = static_cast<unsigned>(first_term_of(units_in_round()));
    const unsigned term = round * terms_in_round + load * static_cast<unsigned>(plan_.load_reach) + number % length;
    return first_index_ + term * problem_.reduced[0].stride.index;
  }

  /// `offset` and `left` are as `locate_unit` gives them.
  template <Vectors Kind>
  ESTOC_DEVICE void add_unit(std::int64_t offset, int left, int round, const Word* const (&starts)[reduce_loads],
                             const int (&counts)[reduce_loads]) {
    constexpr bool aligned = Kind == Vectors::aligned, whole = Kind == Vectors::whole;
    const std::int64_t stride = whole ? 1 : AlongTerms ? problem_.reduced[0].stride.x : problem_.kept[0].stride.x;
    Vector vectors[reduce_loads];
    int valid[reduce_loads];
    ESTOC_UNROLL
    for (int load = 0; load < reduce_loads; ++load) {
      const int terms = left - load * plan_.load_reach;
      const bool is_absent = !whole && (terms <= 0 || counts[load] == 0);
      valid[load] = is_absent ? 0 : aligned || whole ? length : AlongTerms ? terms : counts[load];
      vectors[load].template load<aligned>(starts[load] + offset, stride, valid[load]);
    }
    const auto add_all = [&](const RunReducer& reducer, bool second, bool masked) {
      ESTOC_UNROLL
      for (int load = 0; load < reduce_loads; ++load) {
        if (masked && valid[load] == 0) continue;
        // Outputs past the end of a line are never written, so they need no mask.
        add(reducer, load, vectors[load], second, masked && AlongTerms && !aligned ? valid[load] : length,
            in_index_order(round * reduce_loads * length) ^ (load * length));
      }
    };
    // A plain sum needs no flags, and no mask either: what was not loaded is zero.
    const bool second = Vector::is_second(problem_.x_type);
    if (std::is_same_v<Reducer, Total<Value>> &&
        (problem_.reduction == Reduction::sum || problem_.reduction == Reduction::mean)) {
      second ? add_all(RunReducer(Reduction::sum), true, false) : add_all(RunReducer(Reduction::sum), false, false);
    } else {
      add_all(run_reducer_, second, true);
    }
  }

  /// Leaves the whole of each output in its first lane's slot.
  ESTOC_DEVICE void combine_by_shuffles(Accumulator* slots) {
    combine_lanes_in_warp(totals_, reducer_, {1, plan_.term_lanes});
    if (term_lane() == 0) for_each_total([&](int own, const Accumulator& total) { slots[own] = total; });
  }

  /// Calls `visit(output in the tile, accumulator)` for each.
  template <class Visit>
  ESTOC_DEVICE void for_each_total(Visit visit) const {
    if (AlongTerms && plan_.load_reach > 0) return visit(output_lane(0), thread_reduce(totals_, reducer_));
    ESTOC_UNROLL
    for (int i = 0; i < accumulators; ++i) visit(AlongTerms ? output_lane(i) : output_lane(0) * length + i, totals_[i]);
  }

  // Neighbouring threads take neighbouring vectors.
  [[nodiscard]] ESTOC_DEVICE int term_lane() const {
    return static_cast<int>(AlongTerms ? threadIdx.x & (plan_.term_lanes - 1)
                                       : threadIdx.x >> (__ffs(plan_.output_lanes) - 1));
  }
  [[nodiscard]] ESTOC_DEVICE int output_lane(int load) const {
    return static_cast<int>(AlongTerms ? (threadIdx.x + load * reduce_threads) >> (__ffs(plan_.term_lanes) - 1)
                                       : threadIdx.x & (plan_.output_lanes - 1));
  }

  /// Where an output's terms start or, along outputs, a vector's. `count` is how many outputs that is.
  ESTOC_DEVICE const Word* locate_output(std::int64_t output, int& count) const {
    const AxisList<OutputPlace>& kept = problem_.kept;
    const bool exists = output < plan_.outputs;
    std::int64_t offset = 0;
    if (kept.rank > 1) {
      const auto [line, within] = plan_.output_line.divmod(static_cast<std::uint64_t>(output));
      offset = kept.place_of(static_cast<std::int64_t>(line), 1).x;
      output = static_cast<std::int64_t>(within);
    }
    if (!AlongTerms) output *= length;
    count = !exists ? 0 : AlongTerms ? 1 : static_cast<int>(estoc::min(kept[0].extent - output, length));
    return static_cast<const Word*>(problem_.x) + offset + output * kept[0].stride.x;
  }

  /// Along its line.
  [[nodiscard]] ESTOC_DEVICE std::int64_t first_term_of(std::int64_t unit) const {
    return (unit + (unit & plan_.run_mask) * (reduce_loads - 1)) * (AlongTerms ? length : 1);
  }

  /// The first term of a unit. `left` is how many its line has from there on, as far as that matters.
  ESTOC_DEVICE TermPlace locate_unit(std::int64_t unit, int& left) const {
    const AxisList<TermPlace>& reduced = problem_.reduced;
    TermPlace place = reduced.origin;
    if (reduced.rank > 1) {
      const auto [line, within] = plan_.unit_line.divmod(static_cast<std::uint64_t>(unit));
      place = reduced.place_of(static_cast<std::int64_t>(line), 1);
      unit = static_cast<std::int64_t>(within);
    }
    const std::int64_t term = first_term_of(unit);
    left = static_cast<int>(estoc::min(reduced[0].extent - term, INT32_MAX));
    place.advance(reduced[0].stride, term);
    return place;
  }

  ESTOC_DEVICE void add(const RunReducer& reducer, int load, const Vector& vector, bool second, int valid,
                        int position) {
    Value values[length];
    vector.widen(values, second);
    typename RunReducer::Accumulator terms[length];
    ESTOC_UNROLL
    for (int i = 0; i < length; ++i) {
      terms[i] = i < valid ? reducer.enter(values[i], position ^ (AlongTerms ? i : 0)) : reducer.identity();
      if (!AlongTerms) run_totals_[i % accumulators] = reducer(run_totals_[i % accumulators], terms[i]);
    }
    if (AlongTerms)
      run_totals_[load % accumulators] = reducer(run_totals_[load % accumulators], thread_reduce(terms, reducer));
  }

  const ReduceProblem& problem_;
  const ReducePlan& plan_;
  Reducer reducer_;
  RunReducer run_reducer_;
  typename RunReducer::Accumulator run_totals_[accumulators];
  Accumulator totals_[accumulators];  // The same, once the run has ended.
  std::int64_t first_index_ = 0;      // Of the run.
};

/// Rows of term lanes, each padded by one so that they start in different banks.
template <class Reducer>
struct ReduceShared {
  typename Reducer::Accumulator totals[reduce_threads * 9];
  BlockCombiner<Reducer> combiner;
};

/// Which output is number `own` of a tile that starts at vector `first`. It is past the last if a line ends before it.
template <int Length>
ESTOC_DEVICE std::int64_t output_number(const ReduceProblem& problem, const ReducePlan& plan, std::int64_t first,
                                        int own) {
  if (Length == 1 || problem.kept.rank <= 1) return first * Length + own;
  const auto [line, vector] = plan.output_line.divmod(static_cast<std::uint64_t>(first + own / Length));
  const auto within = static_cast<std::int64_t>(vector) * Length + own % Length;
  return within < problem.kept[0].extent ? static_cast<std::int64_t>(line) * problem.kept[0].extent + within
                                         : problem.kept.count;
}

template <class Vector, class Reducer, bool AlongTerms, bool Aligned>
__global__ void __launch_bounds__(reduce_threads, Aligned ? reduce_blocks_per_sm : reduce_blocks_per_sm / 2)
    reduce_tiles(const __grid_constant__ ReduceProblem problem, const __grid_constant__ ReducePlan plan) {
  using Accumulator = typename Reducer::Accumulator;
  auto& shared = arch::shared_memory<ReduceShared<Reducer>>();
  const Reducer reducer(problem.reduction);
  const TileIndex index = plan.order(blockIdx.x);
  const int split = AlongTerms ? index.column : index.row;
  const int width = plan.output_lanes * (AlongTerms ? 1 : Vector::length);
  arch::allow_next_kernel();
  arch::wait_for_previous_kernel();

  for (std::int64_t tile = AlongTerms ? index.row : index.column; tile < plan.tiles; tile += plan.tiles_at_once) {
    const std::int64_t first = tile * plan.output_lanes;
    TermGatherer<Vector, Reducer, AlongTerms> gatherer(problem, plan);
    Aligned || (!has_aligned_kernel<Reducer> && plan.aligned)
        ? gatherer.template gather<true>(first, split, shared.totals, width + 1)
        : gatherer.template gather<false>(first, split, shared.totals, width + 1);
    __syncthreads();

    // An output's total takes the place of its first lane's. The thread that puts it there goes on to write it.
    if (plan.term_lanes > 1 && !plan.shuffles) {
      combine_entries(
          reducer, shared.combiner, width, plan.term_lanes,
          [&](int lane, int own) { return shared.totals[lane * (width + 1) + own]; },
          [&](int own, const Accumulator& total) { shared.totals[own] = total; });
    }
    const auto for_each_output = [&](auto visit) {
      ESTOC_NO_UNROLL
      for (auto own = static_cast<int>(threadIdx.x); own < width; own += reduce_threads) {
        const std::int64_t output = output_number < AlongTerms ? 1 : Vector::length > (problem, plan, first, own);
        if (output < problem.kept.count) visit(output, shared.totals[own]);
      }
    };
    if (plan.splits > 1) {
      for_each_output([&](std::int64_t output, const Accumulator& total) {
        static_cast<Accumulator*>(plan.partials)[split * problem.kept.count + output] = total;
      });
    } else {
      visit_out_type<decltype(reducer.result({}))>(problem.out_type, [&]<class Out>(Out) {
        for_each_output([&](std::int64_t output, const Accumulator& total) {
          write_result_as<Out>(problem, problem.kept.place_of(output), reducer.result(total));
        });
      });
    }
    if (tile + plan.tiles_at_once < plan.tiles) __syncthreads();
  }
}

/// Each block finishes `width` outputs.
template <class Reducer>
__global__ void __launch_bounds__(reduce_threads)
    reduce_splits(const __grid_constant__ ReduceProblem problem, const __grid_constant__ ReducePlan plan, int width) {
  using Accumulator = typename Reducer::Accumulator;
  const Reducer reducer(problem.reduction);
  const std::int64_t outputs = problem.kept.count;
  const std::int64_t first = std::int64_t{blockIdx.x} * width;
  arch::allow_next_kernel();
  arch::wait_for_previous_kernel();
  combine_entries(
      reducer, arch::shared_memory<BlockCombiner<Reducer>>(), width, plan.splits,
      [&](int split, int own) {
        return static_cast<const Accumulator*>(plan.partials)[split * outputs + estoc::min(first + own, outputs - 1)];
      },
      [&](int own, const Accumulator& total) {
        if (first + own < outputs) write_result(problem, problem.kept.place_of(first + own), reducer.result(total));
      });
}

}  // namespace estoc::detail
