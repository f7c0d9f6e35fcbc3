// A tensor as a batch of matrices that exist only in their numbering. A run of rows by a run of columns has plain
// strides, so every read and write is a list of such blocks.
#pragma once

#include "cpu/routines.hpp"
#include "ops/conv/cpu/numbering.hpp"

namespace estoc::detail::cpu {

struct ImplicitMatrix {
  void* data;
  DType type;
  Numbering rows;
  Numbering columns;
  Place origin{};
  Place batch_step{};
  /// An element is zero unless its `at` is from 0 to below these.
  std::array<std::int64_t, conv_axes> bounds{1, 1, 1};

  [[nodiscard]] ImplicitMatrix transposed() const { return {data, type, columns, rows, origin, batch_step, bounds}; }

  /// The block that starts at a place.
  [[nodiscard]] Matrix block_at(const Place& place) const {
    return {static_cast<std::byte*>(data) + place.element * size_of(type), type, 0, rows.step().element,
            columns.step().element};
  }

  /// Widens a region into panels `width` wide, and pads the last with zeros. Plain rows are one panel.
  void pack(const Routines& routines, const Region& region, const Panels<float>& packed, std::int64_t width) const;

  /// Writes a region, given its sums as plain rows. The epilogue's c and bias give only their data and types.
  void finish(const Routines& routines, const GemmProblem& epilogue, const Region& region,
              const Panels<float>& sums) const;

  /// The region's first block, or nothing if that may hold padding.
  [[nodiscard]] Lookahead lookahead(const Region& region) const;

  /// Roughly, the time to move an element to or from plain rows, in regions of this size.
  [[nodiscard]] double cycles_per_element(std::int64_t region_rows, std::int64_t region_columns) const;
};

}  // namespace estoc::detail::cpu
