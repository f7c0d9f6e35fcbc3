// Folds patch after patch, and combines the patches of each strip of outputs pairwise.
#include "ops/reduce/cpu/driver.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <functional>
#include <utility>

#include <estoc/buffer.hpp>

#include "cpu/threads.hpp"
#include "ops/reduce/cpu/narrow_extremum.hpp"
#include "ops/reduce/cpu/patches.hpp"
#include "ops/reduce/reducers.hpp"

namespace estoc::detail::cpu {
namespace {

/// All that depends on the reducer's type, for rows of accumulators.
class RowOperations {
 public:
  virtual ~RowOperations() = default;

  [[nodiscard]] virtual std::int64_t accumulator_bytes() const = 0;
  virtual void combine(std::byte* earlier, const std::byte* later, std::int64_t length) const = 0;
  virtual void write(const std::byte* row, const OutputStrip& strip, const OutputPlace& stride) const = 0;
};

template <class Reducer>
class RowOperationsOf final : public RowOperations {
  using Accumulator = typename Reducer::Accumulator;

 public:
  RowOperationsOf(const ReduceProblem& problem, const Reducer& reducer) : problem_(problem), reducer_(reducer) {}

  [[nodiscard]] std::int64_t accumulator_bytes() const override { return sizeof(Accumulator); }

  void combine(std::byte* earlier, const std::byte* later, std::int64_t length) const override {
    auto* __restrict const totals = reinterpret_cast<Accumulator*>(earlier);
    const auto* const more = reinterpret_cast<const Accumulator*>(later);
    const Reducer reducer = reducer_;
    for (std::int64_t i = 0; i < length; ++i) totals[i] = reducer(totals[i], more[i]);
  }

  void write(const std::byte* row, const OutputStrip& strip, const OutputPlace& stride) const override {
    const auto* const totals = reinterpret_cast<const Accumulator*>(row);
    visit_out_type<decltype(reducer_.result(*totals))>(problem_.out_type, [&]<class Out>(Out) {
      Out* const out = static_cast<Out*>(problem_.out) + strip.start.out;
      const Out* const c = static_cast<const Out*>(problem_.c) + strip.start.c;
      // The stores cannot change these copies, so the loop can be vectorised.
      const ReduceProblem problem = problem_;
      const Reducer reducer = reducer_;
      const OutputPlace step = stride;
      for (std::int64_t i = 0, length = strip.length; i < length; ++i) {
        out[i * step.out] = finished(problem, reducer.result(totals[i]), c + i * step.c);
      }
    });
  }

 private:
  const ReduceProblem& problem_;
  Reducer reducer_;
};

class Driver {
 public:
  Driver(const ReduceProblem& problem, const ReduceRoutines& routines, const RowOperations& rows)
      : problem_(problem),
        routines_(routines),
        rows_(rows),
        patches_(problem),
        folded_type_(folded_type(problem.x_type, problem.reduction)),
        row_bytes_(
            round_up(patches_.outputs.longest() * patches_.lines_abreast * rows.accumulator_bytes(), line_bytes)) {}

  void run() const {
    // Bytes that are not widened are folded four times as fast as floats.
    const std::int64_t elements_worth_a_thread = size_of(folded_type_) == 1 ? 131072 : 32768;
    const std::int64_t strips = patches_.outputs.count();
    const std::int64_t patches = patches_.terms.count();
    const int threads =
        thread_count(problem_.limits.max_threads,
                     min(strips * patches, problem_.kept.count * problem_.reduced.count / elements_worth_a_thread));

    // Where strips are few, their patches are shared out too. A share of a power of two is a whole branch of the
    // pairwise tree, so how many shares there are changes no bit.
    const std::int64_t wanted_shares = threads == 1 ? 1 : ceil_div(16 * threads, strips);
    const auto share = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(ceil_div(patches, wanted_shares)));
    const std::int64_t shares = ceil_div(patches, share);

    const std::int64_t stack_bytes = (floor_log2(patches) + 2) * row_bytes_;
    const std::int64_t patch_elements = patches_.widened ? patches_.outputs.longest() * patches_.terms.longest() : 0;
    const std::int64_t thread_bytes = stack_bytes + round_up(patch_elements * size_of(folded_type_), line_bytes);
    const std::int64_t bytes = threads * thread_bytes + (shares > 1 ? strips * shares * row_bytes_ : 0);
    // An aligned allocation would be a tenth of a tiny call's time.
    alignas(line_bytes) std::array<std::byte, 2048> local;
    const bool is_local = std::cmp_less_equal(bytes, local.size());
    const Buffer allocated = is_local ? Buffer() : Buffer(Device::cpu(), bytes);
    std::byte* const memory = is_local ? local.data() : static_cast<std::byte*>(allocated.data());
    const auto stack_of = [&](int thread) { return memory + thread * thread_bytes; };
    std::byte* const partials = stack_of(threads);

    const auto fold_share = [&](std::int64_t task, int thread) {
      const OutputStrip strip = patches_.outputs[task / shares];
      const std::int64_t first = task % shares * share;
      std::byte* const stack = stack_of(thread);
      combine_pairwise(min(share, patches - first), strip, stack, [&](std::int64_t patch, std::byte* row) {
        fold(strip, first + patch, stack + stack_bytes, row);
      });
      if (shares == 1) return rows_.write(stack, strip, patches_.outputs.stride());
      std::copy_n(stack, row_bytes_, partials + task * row_bytes_);
    };
    share_out(strips * shares, threads, std::cref(fold_share));  // A copy of it would be allocated.
    if (shares == 1) return;

    share_out(strips, static_cast<int>(min(threads, strips)), [&](std::int64_t number, int thread) {
      const OutputStrip strip = patches_.outputs[number];
      combine_pairwise(shares, strip, stack_of(thread), [&](std::int64_t part, std::byte* row) {
        std::copy_n(partials + (number * shares + part) * row_bytes_, row_bytes_, row);
      });
      rows_.write(stack_of(thread), strip, patches_.outputs.stride());
    });
  }

 private:
  static constexpr std::int64_t line_bytes = 64;

  /// Leaves at the foot of the stack the combination of the rows that `make(number, row)` writes. The stack holds a row
  /// for each set bit in the count of rows so far, and a carry combines two.
  template <class Make>
  void combine_pairwise(std::int64_t count, const OutputStrip& strip, std::byte* stack, Make make) const {
    std::byte* top = stack;
    for (std::int64_t number = 0; number < count; ++number, top += row_bytes_) {
      make(number, top);
      for (std::int64_t carry = number; top != stack && (carry % 2 == 1 || number + 1 == count); carry /= 2) {
        rows_.combine(top - row_bytes_, top, strip.length);
        top -= row_bytes_;
      }
    }
  }

  void fold(const OutputStrip& strip, std::int64_t number, std::byte* spare, std::byte* row) const {
    const auto [start, terms] = patches_.terms[number];
    const std::int64_t abreast = gcd(terms, patches_.lines_abreast);
    const Patch patch{
        .data = static_cast<const std::byte*>(problem_.x) + (strip.start.x + start.x) * size_of(problem_.x_type),
        .type = problem_.x_type,
        .along_terms = patches_.along_terms,
        .outputs = strip.length * abreast,
        .terms = terms / abreast,
        .output_stride = patches_.outputs.stride().x,
        .term_stride = patches_.terms.stride().x * abreast,
        .first_index = start.index,
        .index_stride = patches_.terms.stride().index,
        .lookahead = patches_.lookahead};
    routines_.fold(problem_.reduction, patches_.widened ? routines_.widen(patch, folded_type_, spare) : patch, row);
    for (std::int64_t half = patch.outputs / 2; half >= strip.length; half /= 2) {
      rows_.combine(row, row + half * rows_.accumulator_bytes(), half);
    }
  }

  const ReduceProblem& problem_;
  const ReduceRoutines& routines_;
  const RowOperations& rows_;
  Patches patches_;
  DType folded_type_;
  std::int64_t row_bytes_;
};

}  // namespace

void reduce(const ReduceProblem& problem, const ReduceRoutines& routines) {
  const auto run = [&]<class Reducer>(const Reducer& reducer) {
    const RowOperationsOf<Reducer> rows(problem, reducer);
    Driver(problem, routines, rows).run();
  };
  if (finds_extremum(problem.reduction) && is_integer(problem.x_type) && problem.x_type != DType::s64) {
    if (problem.x_type == DType::s32) return run(NarrowExtremum<std::uint32_t>(problem.reduction, problem.x_type));
    return run(NarrowExtremum<std::uint8_t>(problem.reduction, problem.x_type));
  }
  switch (value_type(problem.x_type, problem.reduction)) {
    case DType::f32: return visit_reducer<float>(problem.reduction, run);
    case DType::f64: return visit_reducer<double>(problem.reduction, run);
    default: return visit_reducer<std::int64_t>(problem.reduction, run);
  }
}

}  // namespace estoc::detail::cpu
