// Operands of more than 2^31 elements.
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "support/array.hpp"
#include "support/random.hpp"

namespace estoc::test {
namespace {

using enum DType;
using Large = DeviceTest;

constexpr std::int64_t gigabyte = 1'000'000'000;

std::int64_t memory_bytes() {
  if (on_gpu()) return gpu_info().memory_bytes;
  std::int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (std::int64_t limit = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> limit) bytes = std::min(bytes, limit);
  return bytes;
}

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
