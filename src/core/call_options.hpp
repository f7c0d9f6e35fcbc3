#pragma once

#include <cstddef>
#include <limits>
#include <optional>
#include <span>
#include <string_view>

#include "core/workspace.hpp"

namespace estoc {
class TuningTable;
}

namespace estoc::detail {

/// The options that the dispatcher reads, from any operation's aggregate. It must not outlive that.
struct CallOptions {
  std::string_view call;  // Starts any error.
  Stream stream = nullptr;
  std::string_view kernel{};
  const TuningTable* tuning = nullptr;
  std::optional<std::span<std::byte>> workspace{};  // Aligned.
  const AnyKernel* own_kernel = nullptr;            // One that an author compiled. It replaces the manifest.
  Allocator* allocator = nullptr;

  template <class Options>
  static CallOptions of(std::string_view call, const Options& options) {
    CallOptions common{call, options.stream, options.kernel, options.tuning};
    if constexpr (requires { options.workspace; }) {
      if (options.workspace) common.workspace = aligned_part(*options.workspace);
      common.allocator = options.allocator;
    }
    return common;
  }

  [[nodiscard]] std::size_t workspace_bytes() const {
    return workspace ? workspace->size() : std::numeric_limits<std::size_t>::max();
  }
  [[nodiscard]] LaunchOptions for_launch() const {
    return {call, stream, workspace ? workspace->data() : nullptr, allocator};
  }
};

}  // namespace estoc::detail
