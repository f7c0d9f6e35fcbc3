// What the dispatcher is to a problem, for the several problems of a contraction.
#pragma once

#include "core/dispatch.hpp"
#include "ops/contraction/steps.hpp"

namespace estoc::detail {

/// Every kernel is chosen before any runs, and all share one piece of scratch memory. `options.kernel` and
/// `options.tuning` choose the GEMM's.
class ContractionPlan {
 public:
  ContractionPlan(const Contraction& contraction, const CallOptions& options);

  void run(const LaunchOptions& options) const;
  /// The first GEMM's name, with the time and the scratch memory of the whole. The contraction must not be empty.
  [[nodiscard]] Candidate describe() const;

 private:
  /// The GEMMs of the loops differ only in their addresses, and a choice depends on those only modulo 16.
  struct ProductChoice {
    std::uint32_t alignments;
    Choice<GemmProblem> choice;
  };

  [[nodiscard]] const Choice<GemmProblem>* choice_for(const GemmProblem& product) const;
  void run_products(const GemmProblem& first, std::span<const ContractionAxis> loops, std::string_view call,
                    const Resources& resources) const;

  std::optional<ContractionSteps> steps_;
  std::vector<Choice<ReduceProblem>> copies_in_;
  std::vector<ProductChoice> products_;
  std::vector<Choice<ReduceProblem>> copies_out_;
  Offer whole_;
};

/// The GEMM's candidates, each with the time and the scratch memory of the whole.
std::vector<Candidate> contraction_candidates(const Contraction& contraction, const CallOptions& options);

/// As `record_choice`, for the GEMM.
void record_contraction(TuningTable& table, const Contraction& contraction, const CallOptions& options,
                        std::string_view output, const View& view, double microseconds);

}  // namespace estoc::detail
