#include "support/gemm_case.hpp"
#include "support/random.hpp"

namespace estoc::test {
namespace {

using QuantizeF64 = DeviceTest;

TEST_F(QuantizeF64, GivesTheBitsOfItsRoundingToF32) {
  const Dims shape{5, 256};
  Random random(64);
  for (const Storage& storage : {Storage{}, by_columns}) {
    Array wide(DType::f64, shape, storage);
    Array rounded(DType::f32, shape, storage);
    wide.fill([&](Index /*index*/) { return random.uniform(-9, 9); });
    rounded.fill([&](Index index) { return wide.get(index); });
    Factor out({.type = DType::e4m3, .scaling = Scaling{{1, 128}}}, shape, device());
    const Scaled& scaled = *out.operand().scaled();
    const auto bits_from = [&](const Array& x, const std::string& kernel) {
      out.values.poison();
      out.scales->poison();
      quantize(x.view(), scaled, {.kernel = kernel});
      out.values.download();
      out.scales->download();
      return std::pair{out.values.bytes(), out.scales->bytes()};
    };
    const auto expected = bits_from(rounded, {});
    EXPECT_TRUE(bits_from(wide, {}) == expected);
    for (const Candidate& candidate : quantize_candidates(wide.view(), scaled)) {
      EXPECT_TRUE(!candidate.refusal.empty() || bits_from(wide, candidate.name) == expected) << candidate.name;
    }
  }
}

}  // namespace
}  // namespace estoc::test
