// An operand of any rank, laid out inside a vector whose other elements stay poison.
#pragma once

#include <numeric>
#include <vector>

#include "support/array.hpp"

namespace estoc::test {

/// The default is packed, with the channels last.
struct Placement {
  bool channels_first = false;
  std::int64_t pixel_padding = 0;  ///< Elements after the innermost axis.
  std::int64_t row_padding = 0;    ///< Elements after the one outside that.
  std::int64_t offset = 0;
  int reversed_axis = -1;
};

inline std::int64_t elements_of(const Dims& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

/// Its elements are numbered as those of a packed array of its shape.
class StridedArray {
 public:
  StridedArray(DType type, const Dims& shape, const Placement& placement = {});

  operator View() const;  // NOLINT(google-explicit-constructor)

  [[nodiscard]] const Dims& shape() const { return shape_; }
  [[nodiscard]] const std::vector<std::byte>& bytes() const { return memory_.bytes(); }

  /// Returns the values as they were rounded.
  std::vector<double> fill(const std::function<double(std::int64_t)>& value);
  void poison() { memory_.poison(); }

  testing::AssertionResult holds_within(const std::function<Interval(std::int64_t)>& expected);
  testing::AssertionResult holds(const std::function<double(std::int64_t)>& expected);

 private:
  /// Fills `strides_` and `first_`, and returns the length of the vector.
  std::int64_t lay_out(const Placement& placement);
  [[nodiscard]] std::int64_t place_of(std::int64_t element) const;

  Dims shape_;
  Dims strides_;
  std::int64_t first_ = 0;
  Array memory_;
};

}  // namespace estoc::test
