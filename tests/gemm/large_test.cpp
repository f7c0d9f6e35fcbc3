// Operands that are too large for the simulator, up to more than 2^31 elements.
#include <algorithm>

#include "support/gemm_case.hpp"
#include "support/memory.hpp"
#include "support/random.hpp"

namespace estoc::test {
namespace {

using enum DType;
using Large = DeviceTest;

/// `rows` rows that repeat those of a packed `pattern`.
Buffer repeated(const Array& pattern, std::int64_t rows) {
  const std::int64_t row_bytes = pattern.columns() * size_of(pattern.view().dtype());
  Buffer buffer(device(), rows * row_bytes);
  for (std::int64_t row = 0; row < rows; row += pattern.rows()) {
    buffer.copy_from_host(pattern.host_view().data(), std::min(pattern.rows(), rows - row) * row_bytes,
                          row * row_bytes);
  }
  return buffer;
}

TEST_F(Large, MatrixTimesAVector) {
  if (memory_bytes() < 8 * gigabyte) GTEST_SKIP() << "it needs 8 GB";
  constexpr std::int64_t side = 50'000;
  Array ones(f16, {100, side}, packed);
  ones.fill(1);
  const Buffer memory = repeated(ones, side);
  const View matrix(memory.data(), f16, {side, side}, device());
  const View vector = ones.view().slice(0, 0, 1);

  Array column(f32, {side, 1}, packed);
  gemm(matrix, vector.transposed(), column.view());
  EXPECT_TRUE(holds(column, side));
  Array row(f32, {1, side});
  gemm(vector, matrix.transposed(), row.view());
  EXPECT_TRUE(holds(row, side));
}

TEST_F(Large, AnOutputOfOddRowsThatIsLargerThanL2) {
  if (memory_bytes() < 8 * gigabyte) GTEST_SKIP() << "it needs 8 GB";
  EXPECT_TRUE(GemmCase({.m = 779, .n = 30'011, .k = 3, .factors = plain_factors(f32, f32), .d_type = f32}).run());
}

TEST_F(Large, GroupsOfMoreThan2To31Elements) {
  if (memory_bytes() < 8 * gigabyte) GTEST_SKIP() << "it needs 8 GB";
  constexpr std::int32_t rows = 524'416;
  constexpr std::int64_t period = 61;
  GemmSpec spec = grouped({.n = 8, .k = 4096, .factors = plain_factors(e4m3, e4m3), .d_type = f32}, GroupKind::counts,
                          {period, period, period});
  // Each expert gets the same rows.
  spec.factors.a.storage.directions[0] = 0;
  GemmCase small(spec);
  ASSERT_TRUE(small.run());

  const Buffer a = repeated(small.a.values, rows);
  const std::vector<std::int32_t> ends{100'001, rows - 70, rows - 3};
  const GroupNumbers numbers({GroupKind::ends, ends});
  Array d(f32, {rows, spec.n});
  grouped_gemm(View(a.data(), e4m3, {rows, spec.k}, device()), small.b.operand(), d.view(), numbers.groups());
  EXPECT_TRUE(holds_within(d, [&](Index at) {
    const std::int64_t group = std::upper_bound(ends.begin(), ends.end(), at.row) - ends.begin();
    if (group == 3) return unwritten;
    const double value = small.d.get({group, at.row % period, at.column});
    return Interval{value, value};
  }));
}

TEST_F(Large, QuantisedLastRowsEqualTheSameRowsAlone) {
  if (memory_bytes() < 10 * gigabyte) GTEST_SKIP() << "it needs 10 GB";
  constexpr std::int64_t rows = 524'416;
  constexpr std::int64_t columns = 4096;
  constexpr std::int64_t blocks = columns / 128;
  // Past 2^31 elements lie the last 128 rows. The period is odd, so that rows that wrapped round would differ.
  constexpr std::int64_t last_rows = 256;
  Array pattern(bf16, {1021, columns}, packed);
  Random random(1);
  pattern.fill([&](Index) { return random.uniform(-9, 9); });
  const Buffer input = repeated(pattern, rows);
  const Buffer codes(device(), rows * columns);
  Array scales(f32, {rows, blocks}, by_columns);
  quantize(View(input.data(), bf16, {rows, columns}, device()),
           {View(codes.data(), e4m3, {rows, columns}, device()), scales.view(), {1, 128}});

  Array codes_alone(e4m3, {pattern.rows(), columns}, packed);
  Array scales_alone(f32, {pattern.rows(), blocks});
  quantize(pattern.view(), {codes_alone.view(), scales_alone.view(), {1, 128}});
  codes_alone.download();
  scales_alone.download();

  EXPECT_TRUE(holds(scales, [&](Index at) { return scales_alone.get({0, at.row % pattern.rows(), at.column}); }));
  Array last(e4m3, {last_rows, columns}, packed);
  codes.copy_to_host(last.host_view().data(), last_rows * columns, (rows - last_rows) * columns);
  last.upload();
  EXPECT_TRUE(holds(last, [&](Index at) {
    return codes_alone.get({0, (rows - last_rows + at.row) % pattern.rows(), at.column});
  }));
}

}  // namespace
}  // namespace estoc::test
