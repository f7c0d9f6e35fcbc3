// Every item is checked and planned, and the scratch memory is found, before anything is launched.
#include <algorithm>
#include <optional>
#include <vector>

#include <estoc/grouped_gemm.hpp>

#include "core/dispatch.hpp"
#include "core/list_overlap.hpp"
#include "ops/gemm/call.hpp"

namespace estoc {
namespace detail {
namespace {

constexpr std::string_view call = "gemm_list";

Product product_of(std::span<const GemmItem> items, std::size_t index) {
  const GemmItem& item = items[index];
  return {call, item.a, item.b, item.d, item.c, item.bias, nullptr, static_cast<std::int64_t>(index)};
}

void require_items_apart(std::span<const GemmItem> items) {
  std::vector<ListedArgument> arguments;
  for (std::size_t index = 0; index < items.size(); ++index) {
    const Product product = product_of(items, index);
    product.for_each_output([&](const Argument& output) { arguments.push_back({output, true}); });
    product.for_each_input([&](const Argument& input) { arguments.push_back({input, false}); });
  }
  require_outputs_apart(arguments);
}

/// One for each item.
std::vector<GemmProblem> checked_items(std::span<const GemmItem> items, const GemmOptions& options) {
  if (options.c || options.bias) {
    fail(call, ": options.", options.c ? "c" : "bias", " is set, but each item of a list has its own");
  }
  if (options.a_rows || options.d_rows) {
    fail(call, ": options.", options.a_rows ? "a_rows" : "d_rows",
         " is set, but a list takes neither gather nor scatter");
  }
  std::vector<GemmProblem> problems;
  problems.reserve(items.size());
  for (std::size_t index = 0; index < items.size(); ++index) {
    const Product product = product_of(items, index);
    const Product first = product_of(items, 0);
    require_reachable(product.argument("a", product.a.data()), first.argument("a", first.a.data()));
    problems.push_back(checked_product(product, options));
  }
  require_items_apart(items);
  return problems;
}

using ListKernel = Kernel<GemmList>;
using GemmChoice = Choice<GemmProblem>;

std::string refusal_of(const ListKernel& kernel, const GemmProblem& problem) {
  if (kernel.info().device != problem.device.kind) return message("it is on ", problem.device);
  const bool takes_operands =
      problem.device.kind == Device::Kind::cpu ? !problem.needs_preparing() : problem.has_ordinary_operands();
  if (!takes_operands) return "it has narrow or sparse weights, or quantize_a";
  return problem.gated_or_quantized() ? "it has swiglu or an FP8 output" : kernel.refusal({{&problem, 1}});
}

class ListPlan {
 public:
  ListPlan(const std::vector<GemmProblem>& problems, const GemmOptions& options)
      : problems_(problems), options_(CallOptions::of(call, options)) {
    for (std::size_t item = 0; item < problems.size(); ++item) {
      if (!problems[item].empty()) alone_.push_back(item);
    }
    if (alone_.empty()) return;
    require_kernels_for(call, device());
    current_.emplace(device());
    if (!options.kernel.empty()) {
      if (const auto* named = dynamic_cast<const ListKernel*>(manifest().find(options.kernel))) share_all(*named);
    }
    while (options.kernel.empty() && share_some()) {
    }
  }

  void run() const {
    if (shared_.empty() && alone_.empty()) return;
    const std::vector<GemmChoice> choices = plan_each();
    const GemmChoice most = hungriest(choices);
    const LaunchScope scope(device(), most.kernel, most.offer, options_.for_launch());
    try {
      for (const Share& share : shared_) share.kernel->run({share.problems}, {}, {options_.stream});
      for (std::size_t index = 0; index < alone_.size(); ++index) {
        choices[index].kernel->run(problems_[alone_[index]], choices[index].offer.schedule, scope.resources());
      }
    } catch (const Error& error) {
      // Repeating the call would add to an earlier item twice, so this must not pass for `is_out_of_memory`.
      const auto accumulates = [](const GemmProblem& item) { return item.c.present() && item.c.data == item.d.data; };
      if (!is_out_of_memory(error) || device().kind == Device::Kind::cpu ||
          std::ranges::none_of(problems_, accumulates))
        throw;
      fail<Error::Kind::device>(call, ": ", device(),
                                " was too full to load a kernel, and items that add to their d may have run; ",
                                "load_kernels prevents this");
    }
  }

 private:
  /// Items that go to one kernel together.
  struct Share {
    const ListKernel* kernel = nullptr;
    std::vector<GemmProblem> problems;
    std::vector<std::size_t> left_out;
  };

  [[nodiscard]] Device device() const { return problems_.front().device; }

  [[nodiscard]] Share share_for(const ListKernel& kernel) const {
    Share share{&kernel};
    for (const std::size_t item : alone_) {
      if (refusal_of(kernel, problems_[item]).empty()) {
        share.problems.push_back(problems_[item]);
      } else {
        share.left_out.push_back(item);
      }
    }
    return share;
  }

  void take(Share share) {
    alone_ = std::move(share.left_out);
    shared_.push_back(std::move(share));
  }

  void share_all(const ListKernel& kernel) {
    if (options_.kernel.find('/') != std::string_view::npos) {
      fail<Error::Kind::unsupported>(call, ": kernel is \"", options_.kernel,
                                     "\", but a list's kernel has no schedules");
    }
    take(share_for(kernel));
    if (alone_.empty()) return;
    fail<Error::Kind::unsupported>(call, ": kernel is \"", options_.kernel, "\", which cannot serve items[", alone_[0],
                                   "]: ", refusal_of(kernel, problems_[alone_[0]]));
  }

  /// Takes the kernel that serves the most of the remaining items, and the cheapest of those. False if none serves two.
  bool share_some() {
    Share best;
    double least_time = 0;
    static const std::vector<const ListKernel*> kernels = manifest().kernels_for<GemmList>();
    for (const ListKernel* kernel : kernels) {
      if (kernel->info().device != device().kind) continue;
      Share share = share_for(*kernel);
      if (share.problems.size() < std::max<std::size_t>(best.problems.size(), 2)) continue;
      const double time = kernel->offers({share.problems}).front().microseconds;
      if (share.problems.size() == best.problems.size() && time >= least_time) continue;
      best = std::move(share);
      least_time = time;
    }
    if (best.kernel == nullptr) return false;
    take(std::move(best));
    return true;
  }

  [[nodiscard]] std::vector<GemmChoice> plan_each() const {
    std::vector<GemmChoice> choices;
    choices.reserve(alone_.size());
    for (const std::size_t item : alone_) {
      const std::string subject = "gemm_list: items[" + std::to_string(item) + "]";
      CallOptions own = options_;
      own.call = subject;
      choices.push_back(affordable_plan(problems_[item], own));
    }
    return choices;
  }

  static GemmChoice hungriest(const std::vector<GemmChoice>& choices) {
    GemmChoice most;
    for (const GemmChoice& choice : choices) {
      if (choice.offer.workspace_bytes > most.offer.workspace_bytes) most = choice;
    }
    return most;
  }

  const std::vector<GemmProblem>& problems_;
  CallOptions options_;
  std::optional<gpu::DeviceScope> current_;
  std::vector<Share> shared_;
  std::vector<std::size_t> alone_;
};

}  // namespace
}  // namespace detail

void gemm_list(std::span<const GemmItem> items, const GemmOptions& options) {
  const std::vector<detail::GemmProblem> problems = detail::checked_items(items, options);
  detail::ListPlan(problems, options).run();
}

}  // namespace estoc
