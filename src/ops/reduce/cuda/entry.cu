// The reduction by vectors as entries of the manifest.
#include <estoc/tile/launch.hpp>

#include "core/manifest.hpp"
#include "core/message.hpp"
#include "cuda/pdl.hpp"
#include "ops/reduce/cuda/cost_model.hpp"
#include "ops/reduce/cuda/kernel.hpp"

namespace estoc::detail {
namespace {

/// Calls `visit(the vector that x is read in, the reducer)`.
template <class Visit>
void visit_kernel(const ReduceProblem& problem, Visit visit) {
  const auto floats = [&]<class Vector, class Value>(Vector vector, Value) {
    visit_reducer<Value>(problem.reduction, [&](auto reducer) { visit(vector, reducer); });
  };
  // Comparing in 32 bits takes half the instructions of 64, but the magnitude of the lowest s32 does not fit them.
  const auto integers = [&]<class Vector>(Vector vector) {
    constexpr std::size_t bytes = sizeof(typename Vector::Word);
    using IndexKey = std::conditional_t<bytes <= 4, std::int32_t, std::int64_t>;
    using ExtremeKey = std::conditional_t<bytes == 1, std::int32_t, std::int64_t>;
    const Reduction reduction = problem.reduction;
    if (finds_index(reduction)) return visit(vector, IndexOfExtremum<IndexKey>(reduction));
    if (finds_extremum(reduction)) return visit(vector, Extremum<ExtremeKey>(reduction));
    if (reduction == Reduction::mean) return visit(vector, Total<double>(reduction));
    visit(vector, Total<std::int64_t>(reduction));
  };
  switch (problem.x_type) {
    case DType::f64: return floats(TermVector<double>{}, double{});
    case DType::f32: return floats(TermVector<float>{}, float{});
    case DType::f16:
    case DType::bf16: return floats(TermVector<f16, bf16>{}, float{});
    case DType::e4m3:
    case DType::e5m2: return floats(TermVector<e4m3, e5m2>{}, float{});
    case DType::s32: return integers(TermVector<std::int32_t>{});
    case DType::s64: return integers(TermVector<std::int64_t>{});
    case DType::s8:
    case DType::u8: return integers(TermVector<std::int8_t, std::uint8_t>{});
    default: throw_wrong_type("reduce", problem.x_type, "an integer or floating-point type of whole bytes");
  }
}

bool adds_in_fp32(const ReduceProblem& problem) {
  const Reduction reduction = problem.reduction;
  return is_floating(problem.x_type) && problem.x_type != DType::f64 &&
         (reduction == Reduction::sum || reduction == Reduction::mean || reduction == Reduction::sumsq);
}

class TunedReduce final : public Kernel<ReduceProblem> {
 public:
  explicit TunedReduce(bool may_split)
      : Kernel(may_split ? "sm80_reduce" : "sm80_reduce_unsplit", Device::Kind::cuda,
               may_split ? "Vectors along the contiguous axis, and long sums split among blocks; sm_80 and later"
                         : "The same with one block for each output, which needs no workspace; sm_80 and later"),
        may_split_(may_split) {}

  [[nodiscard]] std::string refusal(const ReduceProblem& problem) const override {
    if (may_split_ || !adds_in_fp32(problem) || plan_reduction(problem, false).accurate_splits() <= 1) return {};
    return message("each sum has ", problem.reduced.count, " terms, which is too many for one block to add in FP32");
  }

  [[nodiscard]] std::vector<Offer> offers(const ReduceProblem& problem) const override {
    const ReducePlan plan = plan_reduction(problem, may_split_);
    std::size_t each = 0;
    visit_kernel(problem, [&](auto /*vector*/, auto reducer) { each = sizeof(reducer.identity()); });
    const auto partials = static_cast<std::size_t>(plan.splits == 1 ? 0 : plan.splits * problem.kept.count);
    return {{.microseconds = estimated_microseconds(problem, plan), .workspace_bytes = partials * each}};
  }

  void run(const ReduceProblem& problem, const Schedule& /*schedule*/, const Resources& resources) const override {
    ReducePlan plan = plan_reduction(problem, may_split_);
    plan.partials = resources.workspace;
    const auto shape_of = [&](std::int64_t blocks, int shared_bytes) {
      return Launch{.grid = {static_cast<unsigned>(blocks)},
                    .block = {reduce_threads},
                    .shared_bytes = shared_bytes,
                    .stream = static_cast<cudaStream_t>(resources.stream),
                    .dependent = supports_pdl(problem.device)};
    };
    visit_kernel(problem, [&]<class Vector, class Reducer>(Vector, Reducer) {
      const auto kernel = [&]<bool Aligned>(std::bool_constant<Aligned>) {
        return plan.along_terms ? reduce_tiles<Vector, Reducer, true, Aligned>
                                : reduce_tiles<Vector, Reducer, false, Aligned>;
      };
      launch(plan.aligned ? kernel(std::bool_constant<has_aligned_kernel<Reducer>>{}) : kernel(std::false_type{}),
             shape_of(plan.order.size(), shared_bytes_of<ReduceShared<Reducer>>()), problem, plan);
      if (plan.splits == 1) return;
      // As wide as leaves each thread about eight splits to add.
      const int width =
          1 << floor_log2(min(min(ceil_div(8 * reduce_threads, plan.splits), reduce_threads), problem.kept.count));
      launch(reduce_splits<Reducer>,
             shape_of(ceil_div(problem.kept.count, width), shared_bytes_of<BlockCombiner<Reducer>>()), problem, plan,
             width);
    });
  }

 private:
  bool may_split_;
};

}  // namespace

void add_gpu_reduce(Manifest& manifest) {
  for (const bool may_split : {true, false}) manifest.add<TunedReduce>(may_split);
}

}  // namespace estoc::detail
