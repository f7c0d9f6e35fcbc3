// Check, choose, launch.
#include <estoc/reduce.hpp>

#include <cstdint>
#include <memory>

#include "cuda/backend.hpp"
#include "launcher.hpp"
#include "manifest.hpp"
#include "message.hpp"
#include "reduce/check.hpp"

namespace estoc {
namespace detail {
namespace {

/// Runs the kernel and returns nothing, or queues nothing and says why.
std::string run_or_refuse(const ReduceKernel& kernel, const ReduceProblem& problem, const ReduceOptions& options) {
  if (kernel.info().device != problem.device.kind) return message("the operands are on ", problem.device);
  if (std::string reason = kernel.refusal(problem); !reason.empty()) return reason;

  const std::size_t bytes = kernel.workspace_bytes(problem);
  void* workspace = nullptr;
  if (bytes > 0 && options.workspace) {
    workspace = options.workspace->data();
    std::size_t space = options.workspace->size();
    if (std::align(workspace_alignment, bytes, workspace, space) == nullptr) {
      return message("workspace has ", space, " bytes, but it needs ", bytes, ", aligned to ", workspace_alignment);
    }
  }
  const Launcher launcher(problem.device, bytes, {options.stream, static_cast<std::byte*>(workspace)});
  if (!launcher.ready())
    return message("it needs ", bytes, " bytes of scratch memory, but ", problem.device, " has fewer free");
  kernel.run(problem, launcher.resources());
  return {};
}

void launch_named(const ReduceProblem& problem, const ReduceOptions& options) {
  for (const auto& kernel : manifest().reductions) {
    if (kernel->info().name != options.kernel) continue;
    const std::string reason = run_or_refuse(*kernel, problem, options);
    if (reason.empty()) return;
    fail<Error::Kind::unsupported>("reduce: kernel is \"", options.kernel,
                                   "\", which cannot serve this problem: ", reason);
  }
  fail("reduce: kernel is \"", options.kernel, "\", which is not a reduction in the manifest");
}

}  // namespace
}  // namespace detail

void reduce(const View& x, Reduction reduction, const View& out, const ReduceOptions& options) {
  const detail::ReduceProblem problem = detail::checked_reduce(x, reduction, out, options);
  if (problem.empty()) return;
  std::optional<detail::gpu::DeviceScope> current;
  if (problem.device.kind == Device::Kind::cuda) current.emplace(problem.device.index);
  if (!options.kernel.empty()) return detail::launch_named(problem, options);

  // The references come last, refuse nothing and need no workspace.
  for (const auto& kernel : detail::manifest().reductions) {
    if (kernel->info().device == problem.device.kind && detail::run_or_refuse(*kernel, problem, options).empty())
      return;
  }
}

}  // namespace estoc
