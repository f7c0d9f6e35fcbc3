// A kernel that widens weights serves a sorted one once the activations are in the same order.
#include "cuda/pdl.hpp"
#include "ops/gemm/cuda/reorder.hpp"
#include "ops/gemm/prepare_first.hpp"

namespace estoc::detail {
namespace {

struct Reordered {
  static constexpr std::string_view suffix = "/reorder-first";
  static constexpr std::string_view cause = "b's group_index";
  static bool applies(const GemmProblem& problem) {
    const ScaledMatrix& a = problem.a;
    return problem.b.sorted && problem.b.scattered == MatrixAxis::rows && !problem.needs_preparing() &&
           a.is_values_and_scales() && size_of(a.values.type) <= 2 &&
           (!a.scales.present() || a.columns.count(problem.k) == 1) && !problem.grouping.along_k();
  }

  Reordered(const GemmProblem& problem, WorkspaceArena& arena) : second(problem) {
    const std::int64_t count = problem.a.values.batch_stride == 0 ? 1 : problem.batches;
    second.a.values = take_matrices(arena, problem.a.values.type, count, problem.m, problem.k);
    second.b.group_index = {};
    second.b.scattered = MatrixAxis::none;
    second.b.sorted = false;
    first = {.from = problem.a.values,
             .to = second.a.values,
             .positions = static_cast<const std::int32_t*>(problem.b.group_index.data),
             .rows = problem.m,
             .lines = count * problem.m,
             .depth = static_cast<int>(problem.k)};
  }

  [[nodiscard]] double bytes() const {
    return 2.0 * static_cast<double>(first.lines) * first.depth * size_of(first.from.type);
  }

  void prepare(Stream stream) const {
    const int limit = second.limits.max_sms;
    reorder(first, {.grid = {static_cast<unsigned>(min(first.lines, limit > 0 ? limit : INT32_MAX))},
                    .stream = static_cast<cudaStream_t>(stream),
                    .dependent = supports_pdl(second.device)});
  }

  Reordering first;
  GemmProblem second;
};

}  // namespace

void add_reorder_first(Manifest& manifest, const Kernel<GemmProblem>& kernel) {
  manifest.add<PrepareFirst<Reordered>>(kernel);
}

}  // namespace estoc::detail
