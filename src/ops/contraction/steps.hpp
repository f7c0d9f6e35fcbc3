// A folded contraction as problems that have kernels: copies, then a GEMM in a loop, then perhaps a copy back.
#pragma once

#include "core/call_options.hpp"
#include "ops/contraction/contraction.hpp"
#include "ops/reduce/problem.hpp"

namespace estoc::detail {

/// The copies lie at the start of the workspace. A kernel's answers depend on an address only modulo 16, so until the
/// call runs, the problems hold addresses in a workspace that starts at `stand_in_workspace`.
struct ContractionSteps {
  static constexpr std::size_t stand_in_workspace = workspace_alignment;

  /// `reduce` over no axes is a strided copy. Its C is in the same memory as its output.
  struct Copy {
    ReduceProblem problem;
    bool reads_scratch;
    bool writes_scratch;
  };

  /// For a contraction that is not empty. Throws if the copies that it needs do not fit in the options' workspace.
  ContractionSteps(const Contraction& contraction, const CallOptions& options);

  std::vector<Copy> copies_in;
  GemmProblem product;  // At the first index of the loops.
  std::vector<ContractionAxis> loops;
  std::vector<Copy> copies_out;
  SlotSet copied;
  std::size_t copy_bytes = 0;

  /// With what the copies leave of the workspace.
  [[nodiscard]] CallOptions options_for_kernels(CallOptions options) const {
    if (options.workspace) options.workspace = options.workspace->subspan(copy_bytes);
    return options;
  }
};

/// Addresses in the stand-in workspace belong to no object, so this computes with integers.
inline void* moved_by(const void* address, std::int64_t bytes) {
  return reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(address) + static_cast<std::uintptr_t>(bytes));
}

}  // namespace estoc::detail
