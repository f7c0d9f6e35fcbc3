// How one token is routed, on either device, in FP32 or FP64. A team of lanes does it: a warp, or one thread of the
// CPU.
#pragma once

#include <cmath>
#include <type_traits>

#include <estoc/arch/math.hpp>
#include <estoc/detail/accumulator_value.hpp>
#include <estoc/detail/element.hpp>
#include <estoc/numeric/arithmetic.hpp>

#include "ops/route/problem.hpp"

namespace estoc::detail {

/// Unsigned integers in the order of the numbers that they stand for, with NaN on top and the two zeros equal. A warp
/// finds the largest integer in one instruction, and 0 is free to mark what is out of the running.
template <class Real>
struct Ranks {
  using Rank = std::conditional_t<sizeof(Real) == 4, std::uint32_t, std::uint64_t>;
  static constexpr Rank out = 0;
  static constexpr Rank sign = Rank{1} << (8 * sizeof(Rank) - 1);

  ESTOC_HOST_DEVICE static Rank of(Real value) {
    const auto bits = bit_cast<Rank>(value == 0 ? Real(0) : value);
    return std::isnan(value) ? ~Rank{0} : (bits & sign) != 0 ? ~bits : bits | sign;
  }
  ESTOC_HOST_DEVICE static Real value(Rank rank) { return bit_cast<Real>((rank & sign) != 0 ? rank ^ sign : ~rank); }
};

/// The experts that a warp loads at once.
inline constexpr int route_batch = 256;

/// One team's scratch memory.
template <class Real>
struct RouteScratch {
  using Rank = typename Ranks<Real>::Rank;

  Rank* of_experts;  // With room for whole batches.
  Rank* of_groups;
  std::uint16_t* chosen;

  ESTOC_HOST_DEVICE static int bytes(const RouteProblem& problem) {
    constexpr int rank_bytes = sizeof(Rank);
    return (round_up(problem.experts, route_batch) + problem.groups) * rank_bytes + round_up(2 * problem.k, rank_bytes);
  }

  ESTOC_HOST_DEVICE static RouteScratch in(const RouteProblem& problem, void* memory) {
    Rank* const own = static_cast<Rank*>(memory);
    Rank* const rest = own + round_up(problem.experts, route_batch);
    return {own, rest, reinterpret_cast<std::uint16_t*>(rest + problem.groups)};
  }
};

/// A `Team` has `lanes`, `lane()` and `sync()`, and gives every lane the `largest`, `least` or `sum` of their values.
/// Lane i owns the experts, the groups and the slots whose index is i modulo `lanes`.
template <class Real, class Team>
class TokenRouter {
 public:
  ESTOC_HOST_DEVICE TokenRouter(const RouteProblem& problem, std::int64_t token, const RouteScratch<Real>& scratch,
                                Team team)
      : problem_(problem), token_(token), scratch_(scratch), team_(team) {}

  ESTOC_HOST_DEVICE void run() {
    // Normalising cancels a softmax's denominator, so the usual router never computes it.
    if (is_softmax() && (problem_.bias.present() || !problem_.normalize)) find_denominator();
    rank_experts();
    if (problem_.groups > 0) leave_out_groups();
    take_best(scratch_.of_experts, problem_.experts, problem_.k,
              [&](int slot, int expert) { scratch_.chosen[slot] = static_cast<std::uint16_t>(expert); });
    team_.sync();
    write_results();
    team_.sync();  // The scratch memory now passes to the team's next token.
  }

 private:
  using Order = Ranks<Real>;
  using Rank = typename Order::Rank;

  [[nodiscard]] ESTOC_HOST_DEVICE bool is_softmax() const { return problem_.score == RouteScore::softmax; }

  /// This lane's `Count` elements of a row from `first` on, still as bits, so that all the loads are in flight at once.
  template <int Count>
  ESTOC_HOST_DEVICE void load(const Matrix& matrix, std::int64_t row, int first, std::uint32_t (&bits)[Count]) const {
    const auto load_as = [&]<class Word>(Word) {
      const Word* const start = &matrix.at<Word>(0, row, first);
      const std::int64_t step = Team::lanes * matrix.column_stride;
      ESTOC_UNROLL
      for (int i = 0; i < Count; ++i)
        bits[i] = i == 0 || first + i * Team::lanes < problem_.experts ? start[i * step] : 0;
    };
    matrix.type == DType::f32 ? load_as(std::uint32_t{}) : load_as(std::uint16_t{});
  }

  ESTOC_HOST_DEVICE static Real widened(std::uint32_t bits, DType type) {
    return type == DType::f16 ? static_cast<float>(bit_cast<f16>(static_cast<std::uint16_t>(bits)))
                              : bit_cast<float>(type == DType::f32 ? bits : bits << 16);
  }

  /// Calls `visit(expert, logit, bias)` for this lane's experts. The bias is read only if `Biased`. A branch would keep
  /// them from overlapping, so a warp fills its last batch with experts whose logit is minus infinity.
  template <bool Biased = false, class Visit>
  ESTOC_HOST_DEVICE void for_each_expert(Visit visit) const {
    constexpr int in_flight = Team::lanes > 1 ? route_batch / Team::lanes : 1;
    ESTOC_NO_UNROLL
    for (int first = team_.lane(); first < problem_.experts; first += in_flight * Team::lanes) {
      std::uint32_t logits[in_flight];
      std::uint32_t biases[in_flight] = {};
      load(problem_.logits, token_, first, logits);
      if constexpr (Biased) load(problem_.bias, 0, first, biases);
      ESTOC_UNROLL
      for (int i = 0; i < in_flight; ++i) {
        const int expert = first + i * Team::lanes;
        const Real logit = widened(logits[i], problem_.logits.type);
        visit(expert, expert < problem_.experts ? logit : -INFINITY, widened(biases[i], problem_.bias.type));
      }
    }
  }

  /// Calls `visit(slot, expert, logit)` for this lane's slots.
  template <class Visit>
  ESTOC_HOST_DEVICE void for_each_slot(Visit visit) const {
    ESTOC_NO_UNROLL
    for (int slot = team_.lane(); slot < problem_.k; slot += Team::lanes) {
      const int expert = scratch_.chosen[slot];
      std::uint32_t logit[1];
      load(problem_.logits, token_, expert, logit);
      visit(slot, expert, widened(logit[0], problem_.logits.type));
    }
  }

  [[nodiscard]] ESTOC_HOST_DEVICE Real score_of(Real logit) const {
    const Real power = std::exp(is_softmax() ? logit - peak_ : -logit);
    const Real divisor = is_softmax() ? denominator_ : 1 + power;
    // A true division may branch, which would keep a lane's experts from overlapping.
    if constexpr (std::is_same_v<Real, float>)
      return (is_softmax() ? power : 1) * arch::approximate_reciprocal(divisor);
    return (is_softmax() ? power : 1) / divisor;
  }

  ESTOC_HOST_DEVICE void find_denominator() {
    Rank peak = Order::out;
    for_each_expert([&](int /*expert*/, Real logit, Real /*bias*/) { peak = max(peak, Order::of(logit)); });
    peak_ = Order::value(team_.largest(peak));
    Real sum = 0;
    for_each_expert([&](int /*expert*/, Real logit, Real /*bias*/) { sum += std::exp(logit - peak_); });
    denominator_ = team_.sum(sum);
  }

  ESTOC_HOST_DEVICE void rank_experts() const {
    Rank* const ranks = scratch_.of_experts;
    if (problem_.bias.present()) {
      for_each_expert<true>(
          [&](int expert, Real logit, Real bias) { ranks[expert] = Order::of(score_of(logit) + bias); });
    } else {
      for_each_expert([&](int expert, Real logit, Real /*bias*/) { ranks[expert] = Order::of(logit); });
    }
  }

  struct Best {
    Rank rank = Order::out;
    int index = 0;
  };

  /// The first of this lane's best ranks.
  ESTOC_HOST_DEVICE Best own_best(const Rank* ranks, int count) const {
    Best best;
    if constexpr (Team::lanes == 1) {
      // The CPU vectorises a loop only if it tracks no index, which repays a second look.
      for (int index = 0; index < count; ++index) best.rank = max(best.rank, ranks[index]);
      while (ranks[best.index] != best.rank) ++best.index;
    } else {
      constexpr int in_flight = 4;
      ESTOC_NO_UNROLL
      for (int first = team_.lane(); first < count; first += in_flight * Team::lanes) {
        ESTOC_UNROLL
        for (int i = 0; i < in_flight; ++i) {
          const int index = first + i * Team::lanes;
          const Rank rank = index < count ? ranks[index] : Order::out;
          if (rank > best.rank) best = {rank, index};
        }
      }
    }
    return best;
  }

  /// Marks the best `wanted` of `count` ranks as out, best first. The owner of each calls `taken(place, index)`.
  template <class Taken>
  ESTOC_HOST_DEVICE void take_best(Rank* ranks, int count, int wanted, Taken taken) const {
    ESTOC_NO_UNROLL
    for (int place = 0; place < wanted; ++place) {
      const Best best = own_best(ranks, count);
      const int claim = best.rank == team_.largest(best.rank) ? best.index : count;
      if (claim == team_.least(claim)) {
        ranks[claim] = Order::out;
        taken(place, claim);
      }
    }
  }

  [[nodiscard]] ESTOC_HOST_DEVICE Rank rank_of_group(int group) const {
    const int size = problem_.group_size;
    Rank first = Order::out;
    Rank second = Order::out;
    // Each lane starts at another member, or groups of 32 would all read the same bank of shared memory.
    const int start = team_.lane() < size ? team_.lane() : 0;
    for (int step = start; step < start + size; ++step) {
      const Rank rank = scratch_.of_experts[group * size + (step < size ? step : step - size)];
      second = max(second, min(first, rank));
      first = max(first, rank);
    }
    return problem_.bias.present() ? Order::of(Order::value(first) + Order::value(second)) : first;
  }

  ESTOC_HOST_DEVICE void leave_out_groups() const {
    team_.sync();
    for (int group = team_.lane(); group < problem_.groups; group += Team::lanes) {
      scratch_.of_groups[group] = rank_of_group(group);
    }
    take_best(scratch_.of_groups, problem_.groups, problem_.kept_groups, [](int /*place*/, int /*group*/) {});
    team_.sync();
    for (int expert = team_.lane(); expert < problem_.experts; expert += Team::lanes) {
      const bool was_taken = scratch_.of_groups[expert / problem_.group_size] == Order::out;
      if (!was_taken) scratch_.of_experts[expert] = Order::out;
    }
  }

  ESTOC_HOST_DEVICE void write_results() {
    Real sum = 1;
    if (problem_.normalize) {
      if (is_softmax()) {
        // A bias may choose experts whose scores all underflow, so measure them from the best of their own logits.
        Rank peak = Order::out;
        for_each_slot([&](int /*slot*/, int /*expert*/, Real logit) { peak = max(peak, Order::of(logit)); });
        peak_ = Order::value(team_.largest(peak));
      }
      sum = 0;
      for_each_slot([&](int /*slot*/, int /*expert*/, Real logit) { sum += score_of(logit); });
      sum = team_.sum(sum) + (is_softmax() ? 0 : Real(1e-20));
    }
    for_each_slot([&](int slot, int expert, Real logit) {
      if (problem_.ids.type == DType::s32) {
        problem_.ids.template at<std::int32_t>(0, token_, slot) = expert;
      } else {
        problem_.ids.template at<std::int64_t>(0, token_, slot) = expert;
      }
      store(problem_.weights, 0, token_, slot, score_of(logit) / sum * static_cast<Real>(problem_.scale));
    });
  }

  const RouteProblem& problem_;
  std::int64_t token_;
  RouteScratch<Real> scratch_;
  Team team_;
  // A softmax is exp(logit - peak) / denominator.
  Real peak_ = 0;
  Real denominator_ = 1;
};

}  // namespace estoc::detail
