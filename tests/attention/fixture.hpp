// Small calls of attention with chosen values, on every kernel that can serve them.
#pragma once

#include <concepts>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "support/array.hpp"

namespace estoc::test {

class AttentionTest : public DeviceTest {
 protected:
  /// A packed array of any rank, held as one row of features for each head of each token.
  struct Tensor {
    Array& rows;
    View view;

    operator View() const { return view; }  // NOLINT(google-explicit-constructor)
  };

  /// It starts as poison.
  Tensor empty(DType type, const Dims& shape) {
    std::int64_t rows = 1;
    for (int axis = 0; axis + 1 < shape.size(); ++axis) rows *= shape[axis];
    Array& array = arrays_.emplace_back(type, Dims{rows, shape[shape.size() - 1]}, packed);
    return {array, {array.view().data(), type, shape, device()}};
  }

  template <std::invocable<Index> Value>
  Tensor filled(DType type, const Dims& shape, Value value) {
    const Tensor tensor = empty(type, shape);
    tensor.rows.fill(value);
    return tensor;
  }

  /// The values repeat.
  Tensor filled(DType type, const Dims& shape, const std::vector<double>& values = {1}) {
    const std::int64_t columns = shape[shape.size() - 1];
    return filled(type, shape, [&](Index at) { return values[(at.row * columns + at.column) % values.size()]; });
  }

  /// Calls `check(options)` with each candidate's name in turn. Heads that fill a quarter of a kernel's would only take
  /// time, so those kernels are left out, as are all but the cheapest schedule of each kind.
  template <class Check>
  static void for_each_candidate(const std::vector<Candidate>& candidates, std::int64_t head_size,
                                 AttentionOptions options, Check check) {
    int checked = 0;
    std::map<std::string, int> of_kind;
    for (const Candidate& candidate : candidates) {
      const std::size_t size = candidate.name.find("_d");
      if (!candidate.refusal.empty()) continue;
      if (size != std::string::npos &&
          std::stoi(candidate.name.substr(size + 2)) > std::max<std::int64_t>(2 * head_size, 64))
        continue;
      if (++of_kind[candidate.name.substr(0, candidate.name.find_last_not_of("0123456789") + 1)] > 1 &&
          candidate.name.find('/') != std::string::npos)
        continue;
      SCOPED_TRACE(candidate.name);
      options.kernel = candidate.name;
      check(options);
      ++checked;
    }
    EXPECT_GE(checked, 2);
  }

 private:
  std::deque<Array> arrays_;
};

}  // namespace estoc::test
