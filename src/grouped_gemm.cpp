#include <estoc/grouped_gemm.hpp>

#include "gemm_check.hpp"
#include "group_check.hpp"
#include "launcher.hpp"
#include "reference/group_parts.hpp"

namespace estoc {
namespace {

constexpr std::string_view call = "grouped_gemm";

detail::GemmProblem checked(Operand a, Operand b, Operand d, const Groups& groups, const GemmOptions& options) {
  return detail::checked_product({call, a, b, d, options.c, options.bias, &groups}, options);
}

}  // namespace

void grouped_gemm(Operand a, Operand b, Operand d, const Groups& groups, const GemmOptions& options) {
  const detail::GemmProblem problem = checked(a, b, d, groups, options);
  if (problem.empty()) return;
  if (problem.device.kind == Device::Kind::cpu) {
    const bool along_k = problem.grouping.along_k();
    detail::require_valid_numbers(call, problem.grouping, along_k ? problem.k : problem.m,
                                  along_k ? detail::k_alignment_of(problem) : 1);
  }
  detail::run_product(call, problem, options);
}

std::vector<GemmCandidate> grouped_gemm_candidates(Operand a, Operand b, Operand d, const Groups& groups,
                                                   const GemmOptions& options) {
  return detail::candidates(checked(a, b, d, groups, options), options);
}

}  // namespace estoc
