// Every operation and every kernel of this build.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/kernel.hpp"

namespace estoc::detail {

class Manifest {
 public:
  template <class Entry, class... Arguments>
  const Entry& add(Arguments&&... arguments) {
    return static_cast<const Entry&>(
        *kernels_.emplace_back(std::make_unique<Entry>(std::forward<Arguments>(arguments)...)));
  }

  [[nodiscard]] std::span<const std::unique_ptr<const AnyKernel>> kernels() const { return kernels_; }

  /// Those of one operation, in the order in which they were added.
  template <class P>
  [[nodiscard]] std::vector<const Kernel<P>*> kernels_for() const {
    std::vector<const Kernel<P>*> found;
    for (const auto& kernel : kernels_) {
      if (const auto* own = dynamic_cast<const Kernel<P>*>(kernel.get())) found.push_back(own);
    }
    return found;
  }

  /// The kernel that a candidate's name starts with, or null. A name holds a stage count, which follows from the size
  /// of the kernel's shared memory and so may change between releases. Saved names must keep working, so a count that
  /// no kernel has stands for the nearest one.
  [[nodiscard]] const AnyKernel* find(std::string_view candidate) const;

  /// The candidate's name, with the stage count that its kernel has in this build.
  [[nodiscard]] std::string current_name(std::string_view candidate) const;

 private:
  std::vector<std::unique_ptr<const AnyKernel>> kernels_;
};

/// Says why if there is no such device, or it is a GPU that is too old.
void require_kernels_for(std::string_view call, Device device);

// ops/manifest.cpp defines these two, so that nothing in this folder knows an operation.
const Manifest& manifest();
std::span<const Operation> operations();

}  // namespace estoc::detail
