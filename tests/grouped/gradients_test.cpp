// Weight gradients at the sizes at which other libraries went wrong. Rows of A and columns of B repeat those of a small
// problem, whose checked result then gives every element of the large one.
#include <algorithm>
#include <cstring>
#include <limits>

#include "support/gemm_case.hpp"
#include "support/random.hpp"

namespace estoc::test {
namespace {

using enum DType;
using WeightGradients = DeviceTest;

bool full_size() { return on_gpu() && !simulated(); }

/// A packed matrix whose rows repeat those of `pattern`, in the same order of storage.
class Repeated {
 public:
  Repeated(const View& pattern, std::int64_t rows) : view_(pattern) {
    const std::int64_t period = pattern.shape()[0];
    const std::int64_t columns = pattern.shape()[1];
    const std::int64_t size = size_of(pattern.dtype());
    const auto* from = static_cast<const std::byte*>(pattern.data());
    buffer_ = Buffer(device(), rows * columns * size);
    const bool row_major = pattern.strides()[1] == 1;
    view_ = {buffer_.data(), pattern.dtype(), {rows, columns}, row_major ? Dims{columns, 1} : Dims{1, rows}, device()};
    if (row_major) {
      for (std::int64_t row = 0; row < rows; ++row) {
        buffer_.copy_from_host(from + row % period * pattern.strides()[0] * size, columns * size, row * columns * size);
      }
      return;
    }
    std::vector<std::byte> image(buffer_.size());
    for (std::int64_t column = 0; column < columns; ++column) {
      for (std::int64_t row = 0; row < rows; row += period) {
        std::memcpy(&image[(column * rows + row) * size], from + column * pattern.strides()[1] * size,
                    std::min(period, rows - row) * size);
      }
    }
    buffer_.copy_from_host(image.data(), image.size());
  }

  [[nodiscard]] const View& view() const { return view_; }

 private:
  Buffer buffer_;
  View view_;
};

/// `small` has been run. If its factors have scales, each row of A and column of B has its own.
testing::AssertionResult repeats_in_a_large_problem(const GemmCase& small, std::int64_t m, std::int64_t n) {
  const Repeated a(small.a.values.host_view(), m);
  const Repeated b(small.b.values.host_view().transposed(), n);
  std::vector<float> matrix(m * n, std::numeric_limits<float>::quiet_NaN());
  const std::size_t bytes = matrix.size() * sizeof(float);
  const std::int64_t groups = small.spec.batches;
  Buffer output(device(), groups * bytes);
  for (std::int64_t group = 0; group < groups; ++group) output.copy_from_host(matrix.data(), bytes, group * bytes);
  const View d(output.data(), f32, {groups, m, n}, device());
  if (small.a.scales && small.b.scales) {
    const Repeated a_scales(small.a.scales->host_view(), m);
    const Repeated b_scales(small.b.scales->host_view().transposed(), n);
    grouped_gemm(Scaled{a.view(), a_scales.view(), {1, 128}}, Scaled{b.view(), b_scales.view(), {1, 128}}.transposed(),
                 d, *small.groups());
    synchronize(device());
  } else {
    grouped_gemm(a.view(), b.view().transposed(), d, *small.groups());
  }

  std::vector<float> right(small.spec.m * n);
  for (std::int64_t group = 0; group < groups; ++group) {
    for (std::int64_t i = 0; i < std::ssize(right); ++i) {
      right[i] = static_cast<float>(small.d.get({group, i / n, i % n % small.spec.n}));
    }
    output.copy_to_host(matrix.data(), bytes, group * bytes);
    for (std::int64_t row = 0; row < m; ++row) {
      if (std::equal(&matrix[row * n], &matrix[row * n] + n, &right[row % small.spec.m * n])) continue;
      return testing::AssertionFailure() << "row " << row << " of group " << group << " is wrong";
    }
  }
  return testing::AssertionSuccess();
}

TEST_F(WeightGradients, OfEmptyExpertsAreExactlyZero) {
  // Tokens are the rows of both the activations and their gradients.
  const Factors token_major{{bf16, by_columns}, {bf16}};
  GemmCase small(grouped({.m = 13, .n = 11, .factors = token_major, .d_type = f32}, GroupKind::k_ends,
                         {162, 0, 2577, 446, 0, 83}));
  ASSERT_TRUE(small.run());
  for (const std::int64_t empty : {1, 4}) EXPECT_EQ(small.d.bits({empty, 12, 10}), 0);
  EXPECT_TRUE(full_size() ? repeats_in_a_large_problem(small, 2048, 768) : repeats_in_a_large_problem(small, 136, 24));
}

TEST_F(WeightGradients, OfManyDeepGroupsAreRightAtEitherWidth) {
  Factors factors = blockwise_factors();
  factors.b.scaling = {{128, 1}};
  Random random(1);
  std::vector<std::int32_t> sizes(full_size() ? 128 : 4);
  for (std::int32_t& size : sizes)
    size = static_cast<std::int32_t>(128 * (full_size() ? random.between(28, 36) : random.between(1, 3)));
  GemmCase small(grouped({.m = 7, .n = 5, .factors = factors, .d_type = f32}, GroupKind::k_ends, sizes));
  ASSERT_TRUE(small.run());
  for (const std::int64_t n : {768, 1536}) {
    EXPECT_TRUE(full_size() ? repeats_in_a_large_problem(small, 2048, n)
                            : repeats_in_a_large_problem(small, 136, n / 16));
  }
}

}  // namespace
}  // namespace estoc::test
