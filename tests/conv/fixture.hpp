// Small calls with chosen values, on every kernel that can serve them.
#pragma once

#include <set>

#include "conv_case.hpp"

namespace estoc::test {

class ConvTest : public DeviceTest {
 protected:
  /// The values repeat.
  static StridedArray filled(DType type, const Dims& shape, const std::vector<double>& values = {1}) {
    StridedArray array(type, shape);
    array.fill([&](std::int64_t element) { return values[element % values.size()]; });
    return array;
  }

  /// The names of the candidates that can run. The simulator has time only for the best of each family.
  static std::vector<std::string> names_of(const std::vector<Candidate>& candidates) {
    std::vector<std::string> names;
    std::set<std::string> families;
    for (const Candidate& candidate : candidates) {
      if (!candidate.refusal.empty()) continue;
      const bool is_new = families.insert(candidate.name.substr(0, candidate.name.find('_', 5))).second;
      if (is_new || !simulated()) names.push_back(candidate.name);
    }
    EXPECT_FALSE(names.empty());
    return names;
  }

  static void expect_everywhere(const Pass& pass, const View& first, const View& second, StridedArray& output,
                                ConvOptions options, const std::function<double(std::int64_t)>& expected) {
    for (const std::string& name : names_of(pass.candidates(first, second, output, options))) {
      options.kernel = name;
      output.poison();
      pass.run(first, second, output, options);
      EXPECT_TRUE(output.holds(expected)) << name;
    }
  }
};

}  // namespace estoc::test
