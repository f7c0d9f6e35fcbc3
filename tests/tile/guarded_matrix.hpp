// A matrix of any strides, in the middle of a poisoned allocation.
#pragma once

#include <array>
#include <bit>
#include <cstring>
#include <ostream>
#include <vector>

#include <estoc/tile/global_matrix.hpp>

#include "arch/harness.hpp"

namespace estoc::test {

struct Placement {
  int rows = 0;
  int columns = 0;
  int row_stride = 0;
  int column_stride = 1;
  int shift = 0;  ///< Of the first element, from an aligned address.

  [[nodiscard]] Placement transposed() const { return {columns, rows, column_stride, row_stride, shift}; }
};

inline std::ostream& operator<<(std::ostream& out, const Placement& where) {
  return out << where.rows << 'x' << where.columns << " with strides " << where.row_stride << ',' << where.column_stride
             << " shifted by " << where.shift;
}

template <class T>
class GuardedMatrix {
 public:
  explicit GuardedMatrix(const Placement& where) : where_(where), memory_(2 * middle) {}

  template <class Element>
  GuardedMatrix(const Placement& where, Element element) : where_(where), memory_(image(element)) {}

  [[nodiscard]] GlobalMatrix<T> view() const { return place_in(memory_.data()); }

  /// Compares every bit, in the matrix and round it.
  template <class Element>
  [[nodiscard]] testing::AssertionResult holds(Element element) const {
    const std::vector<T> actual = memory_.read();
    const std::vector<T> expected = image(element);
    for (int i = 0; i < 2 * middle; ++i) {
      if (std::bit_cast<Bytes>(actual[i]) == std::bit_cast<Bytes>(expected[i])) continue;
      return testing::AssertionFailure() << where_ << ": offset " << i - middle - where_.shift << " holds "
                                         << static_cast<double>(actual[i]) << ", not "
                                         << static_cast<double>(expected[i]);
    }
    return testing::AssertionSuccess();
  }

 private:
  using Bytes = std::array<unsigned char, sizeof(T)>;
  static constexpr int middle = 1 << 14;

  [[nodiscard]] GlobalMatrix<T> place_in(T* memory) const {
    return {memory + middle + where_.shift, where_.rows, where_.columns, where_.row_stride, where_.column_stride};
  }

  template <class Element>
  [[nodiscard]] std::vector<T> image(Element element) const {
    std::vector<T> memory(2 * middle);
    std::memset(static_cast<void*>(memory.data()), 0xFF, memory.size() * sizeof(T));
    const GlobalMatrix<T> matrix = place_in(memory.data());
    for (int row = 0; row < where_.rows; ++row) {
      for (int column = 0; column < where_.columns; ++column)
        matrix(row, column) = static_cast<T>(element(row, column));
    }
    return memory;
  }

  Placement where_;
  DeviceArray<T> memory_;
};

}  // namespace estoc::test
