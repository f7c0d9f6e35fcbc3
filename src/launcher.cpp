#include "launcher.hpp"

#include <cstdint>

#include "message.hpp"
#include "two_steps.hpp"

namespace estoc::detail {

Resources resources_of(const GemmOptions& options) {
  if (!options.workspace) return {options.stream};
  std::byte* const start = options.workspace->data();
  return {options.stream, start + -reinterpret_cast<std::uintptr_t>(start) % workspace_alignment};
}

Launcher::Launcher(Device device, std::size_t bytes, const Resources& given) : resources_(given) {
  const bool on_gpu = device.kind == Device::Kind::cuda;
  if (on_gpu) current_.emplace(device.index);
  if (bytes == 0 || given.workspace != nullptr) return;
  if (on_gpu) {
    resources_.workspace = gpu_memory_.emplace(device.index, bytes, given.stream).data();
    ready_ = resources_.workspace != nullptr;
  } else {
    cpu_memory_ = Buffer(device, bytes);
    resources_.workspace = static_cast<std::byte*>(cpu_memory_.data());
  }
}

void Launcher::run(const GemmProblem& problem, const Choice& choice) const {
  if (!choice.then_finish) return choice.kernel->run(problem, choice.offer.schedule, resources_);
  std::byte* const unfinished = resources_.workspace;
  const QuantizeProblem finishing = second_step(problem, unfinished);
  const QuantizeKernel& quantizer = manifest().quantizer_for(finishing);
  choice.kernel->run(first_step(problem, unfinished), choice.offer.schedule,
                     {resources_.stream, unfinished + unfinished_bytes(problem)});
  quantizer.run(finishing, resources_.stream);
}

bool try_launch(const GemmProblem& problem, const Choice& choice, const Resources& resources) {
  const Launcher launcher(problem.device, choice.offer.workspace_bytes, resources);
  if (launcher.ready()) launcher.run(problem, choice);
  return launcher.ready();
}

void fail_for_scratch(std::string_view call, Device device, const Choice& choice) {
  fail<Error::Kind::device>(call, ": ", choice.describe().name, " needs ", choice.offer.workspace_bytes,
                            " bytes of scratch memory, but ", device, " has fewer free");
}

void run_product(std::string_view call, const GemmProblem& problem, const GemmOptions& options) {
  Choice choice = plan(call, problem, options);
  if (try_launch(problem, choice, resources_of(options))) return;
  // An operand too large to repack still gets its answer.
  if (may_economise(options)) {
    choice = frugal_plan(call, problem, options);
    if (try_launch(problem, choice, resources_of(options))) return;
  }
  fail_for_scratch(call, problem.device, choice);
}

}  // namespace estoc::detail
