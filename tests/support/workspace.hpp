#pragma once

#include <span>

#include "support/array.hpp"

namespace estoc::test {

/// Dirty bytes with guards round them.
class Workspace {
 public:
  explicit Workspace(std::size_t bytes, std::int64_t misalignment = 0)
      : memory_(DType::e4m3, {static_cast<std::int64_t>(bytes)}, {.offset = misalignment}), bytes_(bytes) {}

  [[nodiscard]] std::span<std::byte> span() const { return {static_cast<std::byte*>(memory_.view().data()), bytes_}; }

  testing::AssertionResult guards_intact() {
    memory_.download();
    return memory_.guards_intact();
  }

 private:
  Array memory_;
  std::size_t bytes_;
};

}  // namespace estoc::test
