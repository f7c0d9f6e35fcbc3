// The one piece of memory that holds all the parts of a `Prepacked`.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include <estoc/buffer.hpp>

#include "core/arguments.hpp"

namespace estoc::detail {

inline constexpr int part_alignment = 16;

/// Hands out the parts of one weight. Without memory, it only adds up their sizes.
class PartArena {
 public:
  explicit PartArena(const View& weight, std::byte* memory = reinterpret_cast<std::byte*>(part_alignment))
      : weight_(weight), memory_(memory) {}

  /// A row-major matrix for each of the weight's. Its rows start on a byte or, if `for_tma`, on 16.
  View take(DType type, std::int64_t rows, std::int64_t columns, bool for_tma);
  /// Likewise, but column-major.
  View take_by_columns(DType type, std::int64_t rows, std::int64_t columns) {
    return take(type, columns, rows, true).transposed();
  }

  [[nodiscard]] std::size_t used() const { return used_; }

 private:
  const View& weight_;
  std::byte* memory_;
  std::size_t used_ = 0;
};

/// The caller's memory, once checked against the weight, or else a new buffer.
struct PartMemory {
  PartMemory(const Argument& weight, const Scaled* scaled, std::optional<std::span<std::byte>> given,
             std::size_t bytes);

  std::shared_ptr<const Buffer> owned;
  std::byte* start;
};

}  // namespace estoc::detail
