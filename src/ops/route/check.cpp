#include "ops/route/check.hpp"

#include <estoc/moe.hpp>

#include "core/arguments.hpp"
#include "core/message.hpp"

namespace estoc::detail {
namespace {

constexpr std::string_view call = "route";

void require_scores(const Argument& argument) { require_type(argument, {DType::f32, DType::f16, DType::bf16}); }

void check_shapes(const Argument& logits, const Argument& ids, const Argument& weights) {
  if (logits.view.rank() != 2) fail(logits.subject_and_shape(), ", but it must be [T, E]");
  if (logits.columns() > most_experts) {
    fail(logits.subject_and_shape(), ", but a call has at most ", most_experts, " experts");
  }
  if (ids.view.rank() != 2 || ids.rows() != logits.rows()) {
    fail(ids.subject_and_shape(), ", but it must be [T, k], where T is ", logits.rows());
  }
  require_shape(weights, ids.view.shape(), "[T, k]");
  if (ids.columns() > logits.columns()) {
    fail(call, ": k is ", ids.columns(), ", but there are only ", logits.columns(), " experts");
  }
}

void add_groups(RouteProblem& problem, std::int64_t count, std::int64_t kept) {
  const auto refuse = [&](const auto&... rule) { fail(call, ": groups is (", count, ", ", kept, "), but ", rule...); };
  if (count < 1 || count > most_route_groups) refuse("their count must be from 1 to ", most_route_groups);
  if (problem.experts % count != 0) refuse("their count must divide the ", problem.experts, " experts");
  if (kept < 1 || kept > count) refuse("from 1 to ", count, " of them must be kept");
  const std::int64_t size = problem.experts / count;
  if (kept * size < problem.k) refuse("those kept hold ", kept * size, " experts, and k is ", problem.k);
  // Leaving out groups of one expert changes nothing, since at least k of the best stay.
  if (kept == count || size <= 1) return;
  problem.groups = static_cast<int>(count);
  problem.kept_groups = static_cast<int>(kept);
  problem.group_size = static_cast<int>(size);
}

}  // namespace

RouteProblem checked_route(const View& logits, const View& ids, const View& weights, const RouteOptions& options) {
  const Argument input{call, "logits", logits};
  const Argument outputs[] = {{call, "ids", ids}, {call, "weights", weights}};
  require_enumerator(call, "score", options.score, RouteScore::sigmoid, "estoc::RouteScore");
  require_not_negative(call, "max_threads", options.max_threads);
  require_not_negative(call, "max_sms", options.max_sms);
  require_finite(call, "scale", options.scale);
  check_shapes(input, outputs[0], outputs[1]);
  require_scores(input);
  require_type(outputs[0], {DType::s32, DType::s64});
  require_scores(outputs[1]);

  require_reachable(input, input);
  for (const Argument& output : outputs) {
    require_reachable(output, input);
    require_output(output);
    require_apart(output, input);
  }
  require_apart(outputs[1], outputs[0]);
  if (options.bias) {
    const Argument bias{call, "bias", *options.bias};
    require_shape(bias, {input.columns()}, "[E]");
    require_scores(bias);
    require_reachable(bias, input);
    for (const Argument& output : outputs) require_apart(output, bias);
  }

  RouteProblem problem{.device = logits.device(),
                       .tokens = input.rows(),
                       .experts = static_cast<int>(input.columns()),
                       .k = static_cast<int>(outputs[0].columns()),
                       .logits = matrix_of(logits),
                       .bias = options.bias ? matrix_of(*options.bias) : Matrix{},
                       .ids = matrix_of(ids),
                       .weights = matrix_of(weights),
                       .score = options.score,
                       .normalize = options.normalize,
                       .scale = options.scale,
                       .limits = {options.max_threads, options.max_sms}};
  if (options.groups) add_groups(problem, (*options.groups)[0], (*options.groups)[1]);
  return problem;
}

}  // namespace estoc::detail
