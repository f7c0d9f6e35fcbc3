// `quantize_both` against the same independent computation as `quantize`, bit for bit.
#include "quantize/quantize_case.hpp"
#include "support/entries.hpp"
#include "support/errors.hpp"
#include "support/quantized.hpp"

namespace estoc::test {
namespace {

using QuantizeBoth = DeviceTest;

void expect_both(const Dims& shape, const Storage& storage, const QuantizeOptions& options) {
  Array x(DType::bf16, shape, storage);
  Random random(7);
  x.fill([&](Index at) { return random.uniform(-1, 1) * static_cast<double>(1 + at.row % 5 + at.column % 7); });
  FactorSpec down = in_blocks_of(128, 1);
  down.storage = by_columns;
  Factor by_rows(in_blocks_of(1, 128), shape, device()), along_columns(down, shape, device());
  quantize_both(x.view(), *by_rows.operand().scaled(), *along_columns.operand().scaled(), options);
  for (Factor* out : {&by_rows, &along_columns}) {
    EXPECT_TRUE(holds_quantized(
        out->values, *out->scales, *out->operand().scaled(), options,
        [&](Index at) {
          return Interval{x.get(at), x.get(at)};
        },
        Zeros::keep_their_sign))
        << options.kernel << ", " << to_string(shape);
  }
}

TEST_F(QuantizeBoth, EachKernelFillsBothOrientations) {
  for (const std::string& kernel : entries_for("quantize_both")) {
    expect_both({200, 264}, {}, {.kernel = kernel});
    expect_both({2, 136, 128}, by_columns, {.pow2 = true, .kernel = kernel});
  }
}

TEST_F(QuantizeBoth, TakesAnyMatrix) { expect_both({131, 77}, unaligned, {}); }

TEST_F(QuantizeBoth, RefusesOutputsThatOverlapOrDoNotFit) {
  Array x(DType::bf16, {4, 8});
  Factor out(in_blocks_of(1, 128), {4, 8}, device()), small(in_blocks_of(1, 128), {4, 7}, device());
  const Scaled& first = *out.operand().scaled();
  EXPECT_TRUE(
      throws(Error::Kind::value, {"quantize_both: second", "first"}, [&] { quantize_both(x.view(), first, first); }));
  EXPECT_TRUE(throws(Error::Kind::value, {"quantize_both: second is 4x7"},
                     [&] { quantize_both(x.view(), first, *small.operand().scaled()); }));
  EXPECT_TRUE(holds_within(out.values, [](Index) { return unwritten; }));
}

}  // namespace
}  // namespace estoc::test
