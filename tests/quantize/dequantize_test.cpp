#include <cmath>

#include "quantize/quantize_case.hpp"
#include "support/draw.hpp"
#include "support/quantized.hpp"

namespace estoc::test {
namespace {

using enum DType;
using Dequantize = DeviceTest;

/// The value of one of the 256 codes.
double value_of_code(DType type, std::int64_t code) {
  const std::vector<double>& magnitudes = magnitudes_of(type);
  const auto index = static_cast<std::size_t>(code % 128);
  const double special = type == e5m2 && index == magnitudes.size() ? HUGE_VAL : std::nan("");
  return (code < 128 ? 1 : -1) * (index < magnitudes.size() ? magnitudes[index] : special);
}

/// Every code, under scales that make some products overflow and some subnormal.
testing::AssertionResult dequantizes(const Dims& shape, const FactorSpec& spec, DType type, const Storage& storage,
                                     Random& random) {
  Factor x(spec, shape, device());
  x.values.fill([&](Index /*at*/) { return value_of_code(spec.type, random.between(0, 255)); });
  x.scales->fill([&](Index /*at*/) {
    const auto exponent = static_cast<int>(random.one_in(4) ? random.between(-127, 126) : random.between(-9, 9));
    return std::ldexp(x.scales->type() == e8m0 ? 1 : random.uniform(1, 2), exponent);
  });
  Array out(type, shape, storage);
  dequantize(*x.operand().scaled(), out.view());
  return holds(out, [&](Index at) { return static_cast<float>(x.value(at)); })
         << "\nin " << to_string(shape) << " of " << spec << " to " << name_of(type) << " " << storage;
}

TEST_F(Dequantize, TheUsualBlocksToEveryType) {
  Random random(1);
  for (const auto& [rows, columns] : {std::pair{1, 128}, {1, 32}, {128, 1}, {128, 128}}) {
    for (const DType type : {f32, f16, bf16}) {
      EXPECT_TRUE(dequantizes({131, 144}, in_blocks_of(rows, columns, random.pick({e4m3, e5m2})), type, {}, random));
    }
  }
}

TEST_F(Dequantize, RandomProblems) {
  for (const std::int64_t number : fuzz_cases(simulated() ? 40 : 200)) {
    Random random(number);
    Dims shape{any_extent(random, 140), any_extent(random, 400)};
    if (random.one_in(4)) shape = {random.between(2, 3), shape[0], shape[1]};
    const Blocks blocks = any_blocks(random);
    const FactorSpec spec{random.pick({e4m3, e5m2}), random.pick({Storage{}, any_input_storage(random)}),
                          Scaling{blocks.block, any_input_storage(random), blocks.origin, random.one_in(4),
                                  random.pick({f32, f32, e8m0})}};
    const DType type = random.pick({f32, f16, bf16});
    const Storage storage = random.pick({Storage{}, any_output_storage(random)});
    ASSERT_TRUE(dequantizes(shape, spec, type, storage, random)) << "case " << number;
  }
}

}  // namespace
}  // namespace estoc::test
