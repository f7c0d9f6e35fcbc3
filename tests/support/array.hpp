// An operand on the device under test, with a copy on the host. Every byte that is not an element is poison.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <vector>

#include <estoc/detail/matrix.hpp>
#include <estoc/estoc.hpp>

#include "support/device.hpp"

namespace estoc::test {

enum class Order : std::uint8_t { row_major, column_major };

/// Where an array's elements lie. The default is what TMA can take.
struct Storage {
  Order order = Order::row_major;
  std::int64_t pitch_alignment = 16;       ///< In bytes; 1 packs the lines.
  std::int64_t padding = 0;                ///< Elements added to the aligned pitch.
  std::int64_t offset = 0;                 ///< Elements between an aligned address and the lowest element.
  std::int64_t step = 1;                   ///< Elements from one to the next inside a line.
  std::array<int, 3> directions{1, 1, 1};  ///< Of batches, rows and columns: -1 runs backwards and 0 broadcasts.
  std::int64_t guard_bytes = 1024;         ///< On each side. With none, a memory checker sees stray reads.
};

inline constexpr Storage by_columns{.order = Order::column_major};
inline constexpr Storage packed{.pitch_alignment = 1};
inline constexpr Storage unaligned{.padding = 1, .offset = 1};

std::ostream& operator<<(std::ostream& out, const Storage& storage);

struct Index {
  std::int64_t batch = 0;
  std::int64_t row = 0;
  std::int64_t column = 0;
};

std::ostream& operator<<(std::ostream& out, const Index& index);

/// Of one, two or three axes. It starts as poison, which in floating point is a NaN that no arithmetic makes.
class Array {
 public:
  Array(DType type, const Dims& shape, const Storage& wanted = {}, Device where = device());

  [[nodiscard]] View view() const;
  [[nodiscard]] View host_view() const;

  [[nodiscard]] DType type() const { return matrix_.type; }
  [[nodiscard]] std::int64_t batches() const { return extents_.batch; }
  [[nodiscard]] std::int64_t rows() const { return extents_.row; }
  [[nodiscard]] std::int64_t columns() const { return extents_.column; }

  [[nodiscard]] std::int64_t size() const { return batches() * rows() * columns(); }
  /// In the order of `for_each`.
  [[nodiscard]] std::int64_t position(Index at) const {
    return ((batches() == 1 ? 0 : at.batch) * rows() + at.row) * columns() + at.column;
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (std::int64_t batch = 0; batch < batches(); ++batch) {
      for (std::int64_t row = 0; row < rows(); ++row) {
        for (std::int64_t column = 0; column < columns(); ++column) visit(Index{batch, row, column});
      }
    }
  }

  // These work on the host's copy. An array of one batch serves every batch.
  [[nodiscard]] double get(Index index) const;
  [[nodiscard]] std::uint64_t bits(Index index) const;
  [[nodiscard]] bool is_poison(Index index) const;
  void set(Index index, double value);
  [[nodiscard]] const std::vector<std::byte>& bytes() const { return host_; }
  [[nodiscard]] testing::AssertionResult guards_intact() const;

  // These change both copies.
  void fill(const std::function<double(Index)>& value);
  void fill(double value);
  void poison();

  void upload();
  void download();

 private:
  [[nodiscard]] std::size_t byte_offset(Index index) const;
  [[nodiscard]] std::vector<std::byte> all_poison() const;

  Dims shape_;
  Dims strides_;
  Index extents_;
  detail::Matrix matrix_;
  std::size_t start_ = 0;
  std::uint64_t poison_;
  std::vector<std::byte> host_;
  Buffer buffer_;
};

/// Downloads `output`. It passes if the guards are intact and every element was written with `expected(index)`.
testing::AssertionResult holds(Array& output, const std::function<double(Index)>& expected);
testing::AssertionResult holds(Array& output, double expected);

/// The ends of a range of right values, before they are rounded to the output's type. NaN asks for NaN.
struct Interval {
  double low;
  double high;
  bool or_nan = false;
  bool written = true;
};

/// The element must still be poison.
inline constexpr Interval unwritten{.low = 0, .high = 0, .written = false};

testing::AssertionResult holds_within(Array& output, const std::function<Interval(Index)>& expected);

}  // namespace estoc::test
