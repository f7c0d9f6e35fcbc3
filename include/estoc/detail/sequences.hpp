// Where attention's tokens lie, and which keys each query sees, in the plain form that kernels take.
#pragma once

#include <cstddef>
#include <cstdint>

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

/// A token's place in an array of `Heads`.
struct TokenPlace {
  std::int64_t batch = 0;
  std::int64_t row = 0;
};

/// Indices from `begin` up to `end`, which may come before it.
struct TokenRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  [[nodiscard]] ESTOC_HOST_DEVICE bool holds(std::int64_t index) const { return index >= begin && index < end; }
};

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

  struct Extent {
    TokenPlace start;       // Unless it is in pages.
    std::int64_t room = 0;  // Its rows, in use or not.
    std::int64_t length = 0;
  };

  [[nodiscard]] ESTOC_HOST_DEVICE Extent extent(std::int64_t sequence) const {
    Extent own{{sequence, 0}, capacity};
    if (form == Form::packed) {
      own.start = {0, first_row(sequence)};
      own.room = max(first_row(sequence + 1) - own.start.row, 0);
    }
    if (sequence == count) return own;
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
  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t first_row(std::int64_t sequence) const {
    return sequence == 0 ? 0 : sequence > count ? rows : within(load_index(ends, 0, sequence - 1), rows);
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

 private:
  ESTOC_HOST_DEVICE static std::int64_t within(std::int64_t number, std::int64_t most) {
    return min(max(number, 0), most);
  }
};

/// One sequence's causal mask and window, as the diagonals between which a query sees a key.
struct Band {
  std::int64_t queries = 0;
  std::int64_t keys = 0;
  std::int64_t lowest = 0;   // Of a key's index less its query's.
  std::int64_t highest = 0;  // Included.

  /// Those that any of these queries sees.
  [[nodiscard]] ESTOC_HOST_DEVICE TokenRange keys_of(TokenRange range) const {
    const TokenRange used{max(range.begin, 0), min(range.end, queries)};
    if (used.begin >= used.end) return {};
    return {max(used.begin + lowest, 0), min(used.end + highest, keys)};
  }
  /// Those that see any of these keys.
  [[nodiscard]] ESTOC_HOST_DEVICE TokenRange queries_of(TokenRange range) const { return transposed().keys_of(range); }

  /// With the keys in the role of queries.
  [[nodiscard]] ESTOC_HOST_DEVICE Band transposed() const { return {keys, queries, -highest, -lowest}; }
};

}  // namespace estoc::detail
