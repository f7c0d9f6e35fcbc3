// Tensors whose axes have letters, and the right result of their contraction, worked out without the library.
#pragma once

#include <array>
#include <complex>
#include <optional>
#include <string>
#include <vector>

#include "reduce/strided.hpp"
#include "support/random.hpp"

namespace estoc::test {

using Value = std::complex<double>;
/// An index for each letter.
using LetterIndex = std::array<std::int64_t, 128>;

/// Its elements are small whole numbers, so that every sum is exact, or else poison. All else in its memory is poison.
class Labelled {
 public:
  /// `placement` counts whole elements, even if they are complex.
  Labelled(std::string letters, DType type, const Dims& shape, const Placement& placement = {});

  [[nodiscard]] const View& view() const { return view_; }
  [[nodiscard]] const std::string& letters() const { return letters_; }
  /// It is broadcast along an axis of extent 1.
  [[nodiscard]] Value at(const LetterIndex& index) const;
  void fill(Random& random);

  /// Downloads it. It passes if the guards are intact and the elements, in row-major order, are `expected`, rounded.
  [[nodiscard]] testing::AssertionResult holds(const std::vector<Value>& expected);

  Strided parts;  ///< If it is complex, with one more axis.

 private:
  std::string letters_;
  View view_;
};

/// Calls `visit` for each index of some letters, with the last the fastest. The others keep their index.
template <class Visit>
void for_each_index(std::string_view letters, const LetterIndex& extents, LetterIndex& index, const Visit& visit) {
  if (letters.empty()) return visit();
  for (index[letters[0]] = 0; index[letters[0]] < extents[letters[0]]; ++index[letters[0]]) {
    for_each_index(letters.substr(1), extents, index, visit);
  }
}

/// `finish(index, sum)` for each element of `out`, where the sum is of `a * b * weight(index)`.
std::vector<Value> contracted(
    const Labelled& a, const Labelled& b, const Labelled& out,
    const std::function<Value(const LetterIndex&, Value)>& finish = [](const LetterIndex&, Value sum) { return sum; },
    const std::function<double(const LetterIndex&)>& weight = [](const LetterIndex&) { return 1.0; });

}  // namespace estoc::test
