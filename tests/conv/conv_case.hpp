// A random call of one of the three passes, and its right result.
#pragma once

#include <optional>
#include <string>

#include "strided_array.hpp"
#include "support/random.hpp"

namespace estoc::test {

struct Pass {
  decltype(&conv) run;
  decltype(&conv_candidates) candidates;
  const char* name;
};

inline constexpr Pass forward_pass{conv, conv_candidates, "forward"};
inline constexpr Pass input_pass{conv_input_gradient, conv_input_gradient_candidates, "input gradient"};
inline constexpr Pass weight_pass{conv_weight_gradient, conv_weight_gradient_candidates, "weight gradient"};

class ConvCase {
 public:
  /// Draws a call that a kernel of this name is likely to take.
  ConvCase(Random& random, const std::string& kernel);

  /// Chooses one of the kernel's schedules, or returns false if it has none for this call.
  bool choose_schedule();
  testing::AssertionResult run();

 private:
  struct Sum {
    double value = 0;
    double magnitude = 0;
    std::int64_t terms = 0;
  };

  void draw_types();
  void draw_geometry();
  void draw_arrays();
  [[nodiscard]] double products(std::int64_t tile) const;
  [[nodiscard]] double any_value(DType type) const;
  [[nodiscard]] std::vector<Sum> sums(const std::vector<double>& first, const std::vector<double>& second) const;
  [[nodiscard]] Interval finished(const Sum& sum, double addend, double bias) const;
  [[nodiscard]] std::string description() const;
  [[nodiscard]] bool names(const char* word) const { return kernel_.find(word) != std::string::npos; }

  Random& random_;
  const std::string& kernel_;
  const Pass* pass_ = &forward_pass;
  DType type_ = DType::f32;
  DType output_type_ = DType::f32;
  Dims x_, w_, y_;
  ConvOptions options_;
  std::size_t workspace_bytes_ = 0;
  std::optional<StridedArray> first_, second_, output_, c_, bias_;
};

}  // namespace estoc::test
