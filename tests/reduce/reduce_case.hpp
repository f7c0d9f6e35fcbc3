// One call of `reduce`, checked against a computation that shares neither its planner nor its reducers.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "reduce/strided.hpp"

namespace estoc::test {

enum class Addend : std::uint8_t { none, separate, in_place };

struct ReduceSpec {
  DType type = DType::f32;
  Dims shape{};
  std::optional<Dims> axes{};
  Reduction reduction = Reduction::sum;
  std::optional<DType> out_type{};
  bool keeps_axes = false;
  double alpha = 1;
  std::optional<double> beta{};
  Addend c = Addend::none;
  Placement x_placement{};
  Placement out_placement{};
  Placement c_placement{};

  [[nodiscard]] bool reduces(int axis) const;
  [[nodiscard]] Dims out_shape() const;
  [[nodiscard]] std::int64_t terms() const;
};

/// The entries of the manifest that reduce on the device under test.
std::vector<std::string> reduce_kernels();

class ReduceCase {
 public:
  /// `value` is called with the number of each element of x, in row-major order.
  ReduceCase(const ReduceSpec& spec, const std::function<Number(std::size_t)>& value);

  /// `more` gives the options that the spec does not.
  void call(ReduceOptions more = {}) const;
  /// Poisons out, or sets it to C.
  void reset();
  /// Downloads out, and checks every element and the guards.
  testing::AssertionResult check();
  /// The three above. A named kernel may refuse.
  testing::AssertionResult run(const ReduceOptions& more = {});
  /// The planner's choice, then each entry.
  testing::AssertionResult run_everywhere();

  Strided x;
  Strided out;

 private:
  struct Expected {
    Number value = 0;
    Number tolerance = 0;
  };

  [[nodiscard]] Expected reduced(const std::vector<Number>& terms) const;
  [[nodiscard]] Expected finished(Expected result, Number addend) const;
  [[nodiscard]] bool is_right(std::size_t element) const;

  ReduceSpec spec_;
  Strided c_;
  std::vector<Expected> expected_;
};

}  // namespace estoc::test
