// What `reduce` refuses, and the axes that it hands to a kernel.
#include <gmock/gmock.h>

#include <array>
#include <vector>

#include "ops/reduce/check.hpp"
#include "support/errors.hpp"

namespace estoc::test {
namespace {

using enum DType;
using enum Reduction;
using testing::ElementsAre;

class ReduceChecks : public testing::Test {
 protected:
  View x(const Dims& shape = {2, 3, 4}, DType type = f32) { return {input_.data(), type, shape}; }
  View out(const Dims& shape = {}, DType type = f32) { return {output_.data(), type, shape}; }

  void expect_refusal(std::string_view text, const View& from, Reduction reduction, const View& to,
                      const ReduceOptions& options = {}, Error::Kind kind = Error::Kind::value) {
    EXPECT_TRUE(throws(kind, {"reduce: ", text}, [&] { reduce(from, reduction, to, options); }));
    EXPECT_THAT(output_, testing::Each(7.0)) << text;
  }

 private:
  std::vector<double> input_ = std::vector(64, 1.0);
  std::vector<double> output_ = std::vector(64, 7.0);
};

TEST_F(ReduceChecks, Axes) {
  expect_refusal("axis 3 is out of range: x is 2x3x4, so its axes are -3 to 2", x(), sum, out(), {.axes = Dims{3}});
  expect_refusal("axis -4 is out of range", x(), sum, out(), {.axes = Dims{-4}});
  expect_refusal("x is a scalar, which has no axes", x({}), sum, out(), {.axes = Dims{0}});
  expect_refusal("axes is (2, 0, -1), but axis 2 must not be repeated", x(), sum, out(), {.axes = Dims{2, 0, -1}});
  for (const Reduction reduction : {min, max, absmax, argmin, argmax}) {
    expect_refusal("x is 2x0 and axis 1 is empty", x({2, 0}), reduction, out({}, reduced_type(f32, reduction)));
  }
  expect_refusal("fewer than 2^63 elements", View(x().data(), f32, {1LL << 40, 1LL << 40}, {0, 0}, {}), sum, out());
}

TEST_F(ReduceChecks, Output) {
  expect_refusal("out is 3x1, but reducing 2x3x4 over axes (0, 2) gives 3, or 1x3x1 with the axes kept", x(), sum,
                 out({3, 1}), {.axes = Dims{2, 0}});
  expect_refusal("out is read-only", x(), sum, View(static_cast<const void*>(out().data()), f32, {}));
  expect_refusal("must not overlap one another", x({2, 3}), sum, View(out().data(), f32, {2}, {0}, {}),
                 {.axes = Dims{1}});
  expect_refusal("overlaps x", out({4}), sum, out());
  expect_refusal("out is on cuda:0", x(), sum, View(out().data(), f32, {}, Device::cuda(0)));
  expect_refusal("x is a null pointer", View(static_cast<void*>(nullptr), f32, {2}), sum, out());
}

TEST_F(ReduceChecks, Types) {
  constexpr Error::Kind type = Error::Kind::type;
  expect_refusal("x is e8m0", x({2}, e8m0), sum, out(), {}, type);
  expect_refusal("out is e4m3, but the max of e4m3 must be written as f64, f32, f16 or bf16", x({2}, e4m3), max,
                 out({}, e4m3), {}, type);
  expect_refusal("out is s32, but the argmax of f32 must be written as s64", x(), argmax, out({}, s32), {}, type);
  expect_refusal("out is u8, but the sum of u8 must be written as s32 or s64", x({2}, u8), sum, out({}, u8), {}, type);
  expect_refusal("the min of s8 must be written as s8, s32 or s64", x({2}, s8), min, out(), {}, type);
  expect_refusal("reduction is 9", x(), static_cast<Reduction>(9), out());

  const auto types_for = [](DType input) {
    return std::array{reduced_type(input, sum), reduced_type(input, mean), reduced_type(input, absmax),
                      reduced_type(input, argmin)};
  };
  EXPECT_THAT(types_for(bf16), ElementsAre(bf16, bf16, bf16, s64));
  EXPECT_THAT(types_for(e5m2), ElementsAre(f32, f32, f32, s64));
  EXPECT_THAT(types_for(u8), ElementsAre(s64, f64, u8, s64));
}

TEST_F(ReduceChecks, Options) {
  expect_refusal("alpha is 2, but out is s64", x(), argmax, out({}, s64), {.alpha = 2});
  expect_refusal("c is given, but out is s64", x({2}, s8), sum, out({}, s64), {.c = out({}, s64)});
  expect_refusal("beta is 2, but there is no c", x(), sum, out(), {.beta = 2});
  expect_refusal("c is 2, but it must have out's shape", x(), sum, out(), {.c = x({2})});
  expect_refusal("c is f16, but it must have out's type", x(), sum, out(), {.c = x({}, f16)}, Error::Kind::type);
  expect_refusal("unless c is exactly out", x({2, 2}), sum, out({2, 2}),
                 {.axes = Dims{}, .c = out({2, 2}).transposed()});
  expect_refusal("workspace at", x(), sum, out(), {.workspace = std::span(static_cast<std::byte*>(x().data()), 8)});
  expect_refusal("max_threads is -1", x(), sum, out(), {.max_threads = -1});
  expect_refusal("is not a reduction in the manifest", x(), sum, out(), {.kernel = "reference_gemm_cpu"});
}

/// The extent and the stride in x of each axis.
template <class List>
std::vector<std::int64_t> flattened(const List& list) {
  std::vector<std::int64_t> numbers;
  for (int axis = 0; axis < list.rank; ++axis) numbers.insert(numbers.end(), {list[axis].extent, list[axis].stride.x});
  return numbers;
}

TEST_F(ReduceChecks, AxesAreSortedTurnedRoundAndMerged) {
  float* const first = static_cast<float*>(x().data());
  const View permuted(first + 1, f32, {2, 1, 5, 3, 2}, {-1, 99, 6, 2, 30}, {});
  const auto summed = detail::checked_reduce(permuted, sum, out({5, 2}), {.axes = Dims{0, 1, 3}});
  EXPECT_EQ(summed.x, first);
  EXPECT_THAT(flattened(summed.reduced), ElementsAre(6, 1));
  EXPECT_THAT(flattened(summed.kept), ElementsAre(5, 6, 2, 30)) << "out's strides keep these apart";

  const auto indexed = detail::checked_reduce(permuted, argmax, out({}, s64), {});
  EXPECT_THAT(flattened(indexed.reduced), ElementsAre(2, 1, 15, 2, 2, 30));
  EXPECT_EQ(indexed.reduced.origin.index, 30);

  const auto broadcast = detail::checked_reduce(View(first, f32, {4, 5, 3}, {0, 0, 1}, {}), sum, out(), {});
  EXPECT_THAT(flattened(broadcast.reduced), ElementsAre(3, 1, 20, 0));
}

}  // namespace
}  // namespace estoc::test
