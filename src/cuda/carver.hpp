#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include <estoc/numeric/arithmetic.hpp>

#include "manifest.hpp"

namespace estoc::detail {

/// Hands out aligned pieces of a workspace or, given none, only adds up their sizes.
class Carver {
 public:
  explicit Carver(std::byte* workspace) : workspace_(workspace) {}

  void* take(std::int64_t bytes) {
    const std::size_t start =
        std::exchange(used_, used_ + round_up(static_cast<std::size_t>(bytes), workspace_alignment));
    return workspace_ == nullptr ? nullptr : workspace_ + start;
  }

  [[nodiscard]] std::size_t used() const { return used_; }

 private:
  std::byte* workspace_;
  std::size_t used_ = 0;
};

}  // namespace estoc::detail
