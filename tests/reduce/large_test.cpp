// Reductions of 2^28 elements and more.
#include <algorithm>
#include <cmath>
#include <vector>

#include <estoc/estoc.hpp>
#include <estoc/numeric/floats.hpp>

#include "support/memory.hpp"
#include "support/random.hpp"

namespace estoc::test {
namespace {

using ReduceLarge = DeviceTest;

/// `count` elements, a whole number of times `pattern` and then its start.
template <class T>
Buffer filled_with(const std::vector<T>& pattern, std::int64_t count) {
  Buffer buffer(device(), count * sizeof(T));
  for (std::int64_t done = 0; done < count; done += std::ssize(pattern)) {
    buffer.copy_from_host(pattern.data(), std::min(std::ssize(pattern), count - done) * sizeof(T), done * sizeof(T));
  }
  return buffer;
}

template <class T>
std::vector<T> reduced(const View& x, Reduction reduction, const Dims& axes, DType type, std::int64_t outputs) {
  std::vector<T> results(outputs, T{-1});
  const Buffer out = filled_with(results, outputs);
  reduce(x, reduction, View(out.data(), type, x.rank() == axes.size() ? Dims{} : Dims{outputs}, device()),
         {.axes = axes});
  out.copy_to_host(results.data(), out.size());
  return results;
}

TEST_F(ReduceLarge, SumOfF32IsWithinAMillionthOfTheMagnitudes) {
  if (memory_bytes() < 3 * gigabyte) GTEST_SKIP() << "it needs 3 GB";
  constexpr std::int64_t count = 1 << 28;
  Random random(4);
  // Both signs; one sign; and constants, whose rounding errors all fall the same way.
  for (const auto& [low, high] : {std::pair{-1.0, 1.0}, {0.0, 1.0}, {0.1, 0.1}, {1.7, 1.7}}) {
    std::vector<float> pattern(1'000'003);
    for (float& value : pattern) value = static_cast<float>(random.uniform(low, high));
    long double exact = 0;
    long double magnitudes = 0;
    for (std::int64_t i = 0; i < std::ssize(pattern); ++i) {
      const long double share = static_cast<long double>(pattern[i]) * ceil_div(count - i, std::ssize(pattern));
      exact += share;
      magnitudes += std::abs(share);
    }
    const Buffer x = filled_with(pattern, count);
    const auto error_of = [&](const Dims& shape, std::int64_t axis, std::int64_t outputs) {
      long double total = 0;
      const View view(x.data(), DType::f32, shape, device());
      for (const float sum : reduced<float>(view, Reduction::sum, {axis}, DType::f32, outputs)) total += sum;
      return std::abs(total - exact) / magnitudes;
    };
    EXPECT_LE(error_of({count}, 0, 1), 1e-6) << "values from " << low << " to " << high;
    EXPECT_LE(error_of({count / 16, 16}, 0, 16), 1e-6) << "columns of values from " << low << " to " << high;
  }
}

TEST_F(ReduceLarge, RowsAndIndicesPast2To31Elements) {
  if (memory_bytes() < 8 * gigabyte) GTEST_SKIP() << "it needs 8 GB";
  constexpr std::int64_t rows = 4'194'305;
  constexpr std::int64_t columns = 512;
  constexpr std::int64_t period = 1999;
  std::vector<f16> pattern(period * columns);
  for (std::int64_t i = 0; i < std::ssize(pattern); ++i) pattern[i] = f16(i / columns);
  Buffer buffer = filled_with(pattern, rows * columns);
  const f16 largest(2048);
  buffer.copy_from_host(&largest, sizeof largest, (rows * columns - 2) * sizeof largest);
  const View x(buffer.data(), DType::f16, {rows, columns}, device());

  const std::vector<float> sums = reduced<float>(x, Reduction::sum, {1}, DType::f32, rows);
  for (std::int64_t row = 0; row + 1 < rows; ++row) ASSERT_EQ(sums[row], row % period * columns) << "row " << row;
  EXPECT_EQ(sums.back(), (rows - 1) % period * (columns - 1) + 2048);
  EXPECT_EQ(reduced<std::int64_t>(x, Reduction::argmax, {0, 1}, DType::s64, 1)[0], rows * columns - 2);

  std::vector<std::int64_t> places(columns, period - 1);
  places[columns - 2] = rows - 1;
  EXPECT_EQ(reduced<std::int64_t>(x, Reduction::argmax, {0}, DType::s64, columns), places);
}

}  // namespace
}  // namespace estoc::test
