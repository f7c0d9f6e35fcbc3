// Where attention's tokens lie, and which keys each query sees, in the plain form that kernels take.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <estoc/detail/matrix.hpp>
#include <estoc/numeric/arithmetic.hpp>

namespace estoc::detail {

/// A batch of matrices for each head. Their rows are tokens.
struct Heads {
  Matrix first;
  std::int64_t head_bytes = 0;

  [[nodiscard]] ESTOC_HOST_DEVICE bool present() const { return first.present(); }

  ESTOC_HOST_DEVICE Matrix operator[](std::int64_t head) const {
    Matrix own = first;
    own.data = static_cast<std::byte*>(first.data) + head * head_bytes;
    return own;
  }
};

/// A token's place in an array of `Heads`. Here and below, `Index` is `int` in the tiled GPU kernels, since a short
/// call waits for this arithmetic.
template <class Index>
struct BasicPlace {
  Index batch = 0;
  Index row = 0;

  [[nodiscard]] ESTOC_HOST_DEVICE BasicPlace down(Index rows) const { return {batch, row + rows}; }
};
using TokenPlace = BasicPlace<std::int64_t>;

/// Indices from `begin` up to `end`, which may come before it.
template <class Index>
struct BasicRange {
  Index begin = 0;
  Index end = 0;

  [[nodiscard]] ESTOC_HOST_DEVICE bool holds(Index index) const { return index >= begin && index < end; }
};
using TokenRange = BasicRange<std::int64_t>;

/// An element of a matrix of s32 or s64.
ESTOC_HOST_DEVICE std::int64_t load_index(const Matrix& numbers, std::int64_t row, std::int64_t column) {
  return numbers.type == DType::s64 ? numbers.at<std::int64_t>(0, row, column)
                                    : numbers.at<std::int32_t>(0, row, column);
}

/// The queries, or the keys and values, of `count` sequences. Every number that it reads is clamped, so that no place
/// lies outside the arrays. The rows of a packed array past its last end count as one more sequence, of length 0.
struct Sequences {
  enum class Form : std::uint8_t { batched, packed, paged };

  Form form = Form::batched;
  std::int64_t count = 0;
  std::int64_t batches = 0;  // With `rows`, the arrays' own extents: B x L, 1 x tokens or pages x page.
  std::int64_t rows = 0;
  std::int64_t capacity = 0;  // No sequence is longer.
  Matrix ends;                // 1 x count
  Matrix lengths;             // Likewise, if present.
  Matrix page_table;          // count x pages

  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t count_with_tail() const {
    return count + (form == Form::packed ? 1 : 0);
  }

  template <class Index>
  struct Extent {
    BasicPlace<Index> start;  // Unless it is in pages.
    Index room = 0;           // Its rows, in use or not.
    Index length = 0;
  };

  template <class Index = std::int64_t>
  [[nodiscard]] ESTOC_HOST_DEVICE Extent<Index> extent(std::type_identity_t<Index> sequence) const {
    Extent<Index> own{{sequence, 0}, static_cast<Index>(capacity)};
    if (form == Form::packed) {
      own.start = {0, first_row<Index>(sequence)};
      own.room = max(first_row<Index>(sequence + 1) - own.start.row, 0);
    }
    if (sequence == static_cast<Index>(count)) return own;
    own.length = lengths.present() ? within(load_index(lengths, 0, sequence), own.room) : own.room;
    return own;
  }

  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t room(std::int64_t sequence) const { return extent(sequence).room; }
  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t length(std::int64_t sequence) const { return extent(sequence).length; }

  /// For an index below the sequence's `room`.
  [[nodiscard]] ESTOC_HOST_DEVICE TokenPlace place(std::int64_t sequence, std::int64_t index) const {
    if (form == Form::batched) return {sequence, index};
    if (form == Form::packed) return {0, first_row(sequence) + index};
    return {page(sequence, index / rows), index % rows};
  }

  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t page(std::int64_t sequence, std::int64_t entry) const {
    return within(load_index(page_table, sequence, entry), batches - 1);
  }

  /// In a packed array. The sequence after the tail starts at its end.
  template <class Index = std::int64_t>
  [[nodiscard]] ESTOC_HOST_DEVICE Index first_row(std::type_identity_t<Index> sequence) const {
    const auto all = static_cast<Index>(rows);
    return sequence == 0                          ? 0
           : sequence > static_cast<Index>(count) ? all
                                                  : within(load_index(ends, 0, sequence - 1), all);
  }

  /// The inverse of `place`, where there are no pages. If the ends decrease, the index may lie outside the sequence.
  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t sequence_at(TokenPlace place, std::int64_t& index) const {
    index = place.row;
    if (form == Form::batched) return place.batch;
    std::int64_t low = 0;
    for (std::int64_t high = count; low < high;) {
      const std::int64_t middle = (low + high) / 2;
      first_row(middle + 1) > place.row ? high = middle : low = middle + 1;
    }
    index -= first_row(low);
    return low;
  }

  template <class Index>
  ESTOC_HOST_DEVICE static Index within(std::int64_t number, Index most) {
    return number < 0 ? 0 : number < most ? static_cast<Index>(number) : most;
  }
};

/// One sequence's causal mask and window, as the diagonals between which a query sees a key.
template <class Index>
struct BasicBand {
  Index queries = 0;
  Index keys = 0;
  Index lowest = 0;   // Of a key's index less its query's.
  Index highest = 0;  // Included.

  /// Those that any of these queries sees.
  [[nodiscard]] ESTOC_HOST_DEVICE BasicRange<Index> keys_of(BasicRange<Index> range) const {
    const BasicRange<Index> used{max(range.begin, 0), min(range.end, queries)};
    if (used.begin >= used.end) return {};
    return {max(used.begin + lowest, 0), min(used.end + highest, keys)};
  }
  /// Those that see any of these keys.
  [[nodiscard]] ESTOC_HOST_DEVICE BasicRange<Index> queries_of(BasicRange<Index> range) const {
    return transposed().keys_of(range);
  }

  /// With the keys in the role of queries.
  [[nodiscard]] ESTOC_HOST_DEVICE BasicBand transposed() const { return {keys, queries, -highest, -lowest}; }
};
using Band = BasicBand<std::int64_t>;

}  // namespace estoc::detail
