#include "ops/contraction/plan.hpp"

#include "core/record_choice.hpp"

namespace estoc::detail {
namespace {

constexpr std::int64_t alignment_period = 16;

std::uint32_t alignments_of(const GemmProblem& product) {
  std::uint32_t digits = 0;
  for (const Slot slot : all_slots) {
    digits =
        digits * alignment_period + reinterpret_cast<std::uintptr_t>(matrix_in(product, slot).data) % alignment_period;
  }
  return digits;
}

/// Calls `visit` with the GEMM at each index of the loops, of which each takes at most `most_turns`.
template <class Visit>
void for_each_product(const GemmProblem& first, std::span<const ContractionAxis> loops, std::int64_t most_turns,
                      const Visit& visit) {
  if (loops.empty()) return visit(first);
  GemmProblem product = first;
  for (std::int64_t turn = 0; turn < min(loops.back().extent, most_turns); ++turn) {
    for_each_product(product, loops.first(loops.size() - 1), most_turns, visit);
    for (const Slot slot : all_slots) {
      Matrix& matrix = matrix_in(product, slot);
      matrix.data = moved_by(matrix.data, loops.back().strides[slot] * size_in_bits(matrix.type) / 8);
    }
  }
}

}  // namespace

ContractionPlan::ContractionPlan(const Contraction& contraction, const CallOptions& options) {
  if (contraction.empty()) return;
  require_kernels_for(options.call, contraction.operands.device);
  const gpu::DeviceScope current(contraction.operands.device);
  const ContractionSteps& steps = steps_.emplace(contraction, options);
  CallOptions own = steps.options_for_kernels(options);

  // The kernels run one after another, so they share what the copies leave of the scratch memory.
  const auto count = [&](const Offer& offer) {
    whole_.workspace_bytes = std::max(whole_.workspace_bytes, offer.workspace_bytes);
  };
  for_each_product(steps.product, steps.loops, alignment_period, [&](const GemmProblem& product) {
    if (choice_for(product) != nullptr) return;
    products_.push_back({alignments_of(product), affordable_plan(product, own)});
    count(products_.back().choice.offer);
  });
  whole_.schedule = products_.front().choice.offer.schedule;
  whole_.microseconds = products_.front().choice.offer.microseconds;
  for (const ContractionAxis& loop : steps.loops) whole_.microseconds *= static_cast<double>(loop.extent);

  own.kernel = {};
  own.tuning = nullptr;
  for (const auto& [copies, choices] :
       {std::pair{&steps.copies_in, &copies_in_}, std::pair{&steps.copies_out, &copies_out_}}) {
    for (const ContractionSteps::Copy& copy : *copies) {
      const Offer& offer = choices->emplace_back(plan(copy.problem, own)).offer;
      count(offer);
      whole_.microseconds += offer.microseconds;
    }
  }
  whole_.workspace_bytes += steps.copy_bytes;
}

const Choice<GemmProblem>* ContractionPlan::choice_for(const GemmProblem& product) const {
  const auto found = std::ranges::find(products_, alignments_of(product), &ProductChoice::alignments);
  return found == products_.end() ? nullptr : &found->choice;
}

Candidate ContractionPlan::describe() const {
  return Choice<GemmProblem>{products_.front().choice.kernel, whole_}.describe();
}

void ContractionPlan::run(const LaunchOptions& options) const {
  if (!steps_) return;
  const ContractionSteps& steps = *steps_;
  const LaunchScope scope(steps.product.device, products_.front().choice.kernel, whole_, options);
  std::byte* const workspace = scope.resources().workspace;
  const Resources rest{options.stream, workspace + steps.copy_bytes};
  const auto in_workspace = [&](const void* stand_in) {
    return workspace + (reinterpret_cast<std::uintptr_t>(stand_in) - ContractionSteps::stand_in_workspace);
  };
  const auto run_copies = [&](const auto& copies, const std::vector<Choice<ReduceProblem>>& choices) {
    for (std::size_t index = 0; index < copies.size(); ++index) {
      auto [problem, reads_scratch, writes_scratch] = copies[index];
      if (reads_scratch) problem.x = in_workspace(problem.x);
      if (writes_scratch) problem.out = in_workspace(problem.out);
      if (writes_scratch && problem.c != nullptr) problem.c = in_workspace(problem.c);
      choices[index].kernel->run(problem, choices[index].offer.schedule, rest);
    }
  };

  run_copies(steps.copies_in, copies_in_);
  GemmProblem first = steps.product;
  for (const Slot slot : all_slots) {
    if (steps.copied[slot]) matrix_in(first, slot).data = in_workspace(matrix_in(first, slot).data);
  }
  run_products(first, steps.loops, options.call, rest);
  run_copies(steps.copies_out, copies_out_);
}

void ContractionPlan::run_products(const GemmProblem& first, std::span<const ContractionAxis> loops,
                                   std::string_view call, const Resources& resources) const {
  bool has_begun = false;
  try {
    for_each_product(first, loops, INT64_MAX, [&](const GemmProblem& product) {
      const Choice<GemmProblem>& choice = *choice_for(product);
      choice.kernel->run(product, choice.offer.schedule, resources);
      has_begun = true;
    });
  } catch (const Error& error) {
    // A GEMM of another alignment may need a kernel that there is no memory to load. Repeating the call would add to
    // the earlier ones twice, so this must not pass for `is_out_of_memory`.
    if (!has_begun || !is_out_of_memory(error) || first.c.data != first.d.data) throw;
    fail<Error::Kind::device>(call, ": ", first.device, " was too full to load a kernel, and some batches have been ",
                              "added to c; load_kernels prevents this");
  }
}

std::vector<Candidate> contraction_candidates(const Contraction& contraction, const CallOptions& options) {
  if (contraction.empty()) return {};
  const ContractionSteps steps(contraction, options);
  std::vector<Candidate> all = candidates(steps.product, steps.options_for_kernels(options));
  for (Candidate& candidate : all) {
    if (!candidate.refusal.empty()) {
      if (candidate.workspace_bytes > 0) candidate.workspace_bytes += steps.copy_bytes;
      continue;
    }
    CallOptions named = options;
    named.kernel = candidate.name;
    try {
      candidate = ContractionPlan(contraction, named).describe();
    } catch (const Error& error) {
      // It serves the first GEMM of the loops, but not one of another alignment.
      if (error.kind() != Error::Kind::unsupported) throw;
      candidate.refusal = error.what();
    }
  }
  std::stable_partition(all.begin(), all.end(), [](const Candidate& candidate) { return candidate.refusal.empty(); });
  return all;
}

void record_contraction(TuningTable& table, const Contraction& contraction, const CallOptions& options,
                        std::string_view output, const View& view, double microseconds) {
  // The operands have no extents, so they are refused as any empty problem is.
  if (contraction.empty()) return record_choice(table, contraction.operands, options, output, view, microseconds);
  const ContractionSteps steps(contraction, options);
  record_choice(table, steps.product, steps.options_for_kernels(options), output, view, microseconds);
}

}  // namespace estoc::detail
