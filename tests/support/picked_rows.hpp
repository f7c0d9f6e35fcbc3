// The numbers of a gather or a scatter, and which rows they name.
#pragma once

#include <cstdint>
#include <vector>

#include "support/array.hpp"
#include "support/random.hpp"

namespace estoc::test {

struct PickSpec {
  std::int64_t rows = 0;  ///< Of the matrix that they are picked from.
  DType type = DType::s32;
  Storage storage{};
  bool garbage = false;  ///< In the place of -1, there are other numbers that name no row. Only a GPU takes those.
};

std::ostream& operator<<(std::ostream& out, const PickSpec& spec);

/// A number of this type that is neither -1 nor from 0 to `count` - 1, though its low 32 bits may be.
std::int64_t any_stray_number(Random& random, DType type, std::int64_t count);

enum class Repeats : std::uint8_t { allowed, never };

/// Random numbers on a device, of which about one in eight is -1.
class PickedRows {
 public:
  PickedRows(const PickSpec& spec, std::int64_t count, Device where);

  /// The rows whose `owners` are negative are in no group, so they get numbers that a call must not follow.
  void draw(Random& random, const std::vector<std::int64_t>& owners, Repeats repeats);

  [[nodiscard]] View view() const { return numbers_.view(); }
  /// The row that the product's `row` names, or -1.
  [[nodiscard]] std::int64_t operator[](std::int64_t row) const { return picked_[row]; }
  /// The last of the product's rows that names `row`, or -1.
  [[nodiscard]] std::int64_t picker_of(std::int64_t row) const { return pickers_[row]; }

 private:
  PickSpec spec_;
  Array numbers_;
  std::vector<std::int64_t> picked_;
  std::vector<std::int64_t> pickers_;
};

}  // namespace estoc::test
