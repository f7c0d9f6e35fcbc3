#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <set>
#include <vector>

#include <estoc/estoc.hpp>

#include "core/overlap.hpp"
#include "support/random.hpp"

namespace estoc::test {
namespace {

using enum DType;

/// The element at the last `view.rank()` of these indices. An axis of extent 1 serves every index.
float element(const View& view, const std::array<std::int64_t, 3>& index) {
  std::int64_t offset = 0;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape()[axis] > 1) offset += index.at(3 - view.rank() + axis) * view.strides()[axis];
  }
  return static_cast<const float*>(view.data())[offset];
}

std::pair<float, float> value_and_scale(const Scaled& scaled, const std::array<std::int64_t, 3>& index) {
  return {element(scaled.data, index),
          element(scaled.scales, {index[0], (index[1] + scaled.origin[0]) / scaled.block[0],
                                  (index[2] + scaled.origin[1]) / scaled.block[1]})};
}

std::vector<float> counting(std::size_t size) {
  std::vector<float> values(size);
  std::iota(values.begin(), values.end(), 0.0F);
  return values;
}

TEST(View, IsPackedUnlessToldOtherwise) {
  const std::vector<float> values = counting(24);
  const View view(values.data(), f32, {2, 3, 4});
  EXPECT_EQ(view.strides(), (Dims{12, 4, 1}));
  EXPECT_EQ(view.device(), Device::cpu());
  EXPECT_FALSE(view.writable());
  EXPECT_FALSE(view.transposed().slice(0, 0, 1).writable());
  EXPECT_FALSE(view.empty());
  EXPECT_TRUE(view.slice(1, 3, 3).empty());
  EXPECT_EQ(to_string(view.transposed().shape()), "2x4x3");
  EXPECT_EQ(element(view.transposed(), {1, 3, 2}), 23);
  EXPECT_EQ(element(view.slice(-1, 1, 3).slice(0, 1, 2), {0, 2, 1}), 22);
}

TEST(View, SlicesFollowNegativeStrides) {
  const std::vector<float> values = counting(12);
  const View backwards(&values.back(), f32, {3, 4}, {-4, -1}, Device::cpu());
  EXPECT_EQ(element(backwards.slice(0, 1, 3).slice(1, 2, 4), {0, 1, 1}), 0);
}

TEST(Scaled, SlicesAndTransposesKeepEachElementWithItsScale) {
  const std::vector<float> values = counting(3 * 20 * 30);
  std::vector<float> product(3 * 30);
  for (std::uint64_t seed = 0; seed < 500; ++seed) {
    Random random(seed);
    const std::array<std::int64_t, 2> block{random.between(1, 24), random.between(1, 9)};
    const Dims counts{19 / block[0] + 1, 29 / block[1] + 1};
    const Dims scales_shape = random.pick({counts, Dims{1, counts[0], counts[1]}, Dims{3, counts[0], counts[1]}});
    Scaled before{View(values.data(), f32, {3, 20, 30}), View(values.data(), f32, scales_shape), block};
    for (int step = 0; step < 4; ++step) {
      const auto axis = static_cast<int>(random.between(0, 2));
      const std::int64_t begin = random.between(0, before.data.shape()[axis] / 2);
      const std::int64_t end = random.between(begin, before.data.shape()[axis]);
      const Scaled after = before.slice(random.one_in(2) ? axis : axis - 3, begin, end).transposed();
      const Dims& shape = after.data.shape();
      for (std::int64_t i = 0; i < shape[0] * shape[1] * shape[2]; ++i) {
        const std::array index{i / shape[2] / shape[1], i / shape[2] % shape[1], i % shape[2]};
        std::array earlier{index[0], index[2], index[1]};
        earlier.at(axis) += begin;
        ASSERT_EQ(value_and_scale(after, index), value_and_scale(before, earlier)) << "seed " << seed;
      }
      // It has exactly the scales that `gemm` asks for.
      ASSERT_NO_THROW(gemm_candidates(after, View(values.data(), f32, {shape[2], 1}),
                                      View(product.data(), f32, {shape[0], shape[1], 1})))
          << "seed " << seed;
      before = after;
    }
  }
}

View any_view(Random& random, std::byte* middle) {
  const DType type = random.pick({e4m3, f16, f32, f64});
  Dims shape;
  Dims strides;
  for (std::int64_t axis = random.between(0, 3); axis > 0; --axis) {
    shape.push_back(random.one_in(40) ? 0 : random.between(1, 5));
    strides.push_back(random.between(-14, 14));
  }
  return {middle + random.between(-20, 20) * size_of(type), type, shape, strides, Device::cpu()};
}

/// Every byte of every element, with repeats.
std::vector<const std::byte*> bytes_of(const View& view) {
  std::vector<const std::byte*> bytes(size_of(view.dtype()));
  std::iota(bytes.begin(), bytes.end(), static_cast<const std::byte*>(view.data()));
  for (int axis = 0; axis < view.rank(); ++axis) {
    std::vector<const std::byte*> grown;
    for (std::int64_t i = 0; i < view.shape()[axis]; ++i) {
      for (const std::byte* byte : bytes) grown.push_back(byte + i * view.strides()[axis] * size_of(view.dtype()));
    }
    bytes = grown;
  }
  return bytes;
}

TEST(Overlap, AgreesWithBruteForce) {
  constexpr int cases = 20'000;
  std::vector<std::byte> memory(4096);
  int overlapping = 0;
  int folded = 0;
  for (int seed = 0; seed < cases; ++seed) {
    Random random(seed);
    const View first = any_view(random, &memory[2048]);
    const View second = any_view(random, &memory[2048]);
    const std::vector<const std::byte*> first_bytes = bytes_of(first);
    const std::vector<const std::byte*> second_bytes = bytes_of(second);
    const std::set<const std::byte*> distinct(first_bytes.begin(), first_bytes.end());
    const bool shared = std::any_of(second_bytes.begin(), second_bytes.end(),
                                    [&](const std::byte* at) { return distinct.contains(at); });
    ASSERT_EQ(detail::overlap(first, second), shared) << "seed " << seed;
    ASSERT_EQ(detail::overlaps_itself(first), distinct.size() < first_bytes.size()) << "seed " << seed;
    overlapping += shared ? 1 : 0;
    folded += distinct.size() < first_bytes.size() ? 1 : 0;
  }
  EXPECT_GT(overlapping, cases / 20);
  EXPECT_GT(folded, cases / 20);
}

TEST(Overlap, HugeInterleavedViewsAreToldApart) {
  constexpr std::int64_t rows = 3'000'000;
  // Only addresses are compared, so the matrix need not exist.
  std::array<float, 2> start{};
  const View matrix(start.data(), f32, {4, rows, 1000});
  EXPECT_FALSE(detail::overlaps_itself(matrix.transposed()));
  EXPECT_FALSE(detail::overlap(matrix.slice(2, 0, 300), matrix.slice(2, 300, 1000).transposed()));
  EXPECT_TRUE(detail::overlap(matrix.slice(2, 0, 301), matrix.slice(2, 300, 1000).slice(1, rows - 1, rows)));
  const View even(start.data(), f32, {rows, 500}, {1000, 2}, {});
  EXPECT_FALSE(detail::overlap(even, View(&start[1], f32, {rows, 500}, {1000, 2}, {})));
  // Every row's left half against every other row's right half.
  EXPECT_FALSE(detail::overlap(View(start.data(), f32, {rows, 500}, {1000, 1}, {}),
                               View(matrix.slice(2, 500, 1000).data(), f32, {rows / 2, 500}, {2000, 1}, {})));
}

TEST(Buffer, IsAlignedAndCopiesAtOffsets) {
  Buffer buffer(Device::cpu(), 12);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(buffer.data()) % 256, 0);
  const std::array<float, 3> values{1, 2, 3};
  buffer.copy_from_host(values.data(), 12);
  buffer.copy_from_host(values.data(), 4, 8);
  const Buffer moved = std::move(buffer);
  std::array<float, 2> copied{};
  moved.copy_to_host(copied.data(), 8, 4);
  EXPECT_EQ(copied, (std::array<float, 2>{2, 1}));
  EXPECT_EQ(moved.size(), 12);
  EXPECT_EQ(Buffer().size(), 0);
}

TEST(Manifest, EntriesAreDescribedAndHaveNamesOfTheirOwn) {
  std::set<std::string> names;
  for (const KernelInfo& kernel : kernels()) {
    EXPECT_TRUE(names.insert(kernel.name).second) << kernel.name;
    EXPECT_EQ(kernel.name.find('/'), std::string::npos) << "a slash starts a schedule: " << kernel.name;
    EXPECT_FALSE(kernel.description.empty()) << kernel.name;
  }
  EXPECT_TRUE(names.contains("reference_gemm_cpu"));
  EXPECT_TRUE(names.contains("reference_quantize_cpu"));
}

TEST(ScaleLayout, RunsAlongTheAxisThatHasAScaleForEachIndex) {
  const auto text = [](const Dims& shape, std::array<std::int64_t, 2> block) {
    const ScaleLayout layout = scale_layout(shape, block);
    return to_string(layout.shape) + " by " + to_string(layout.strides) + " in " + std::to_string(layout.elements);
  };
  EXPECT_EQ(text({5, 300}, {1, 128}), "5x3 by 1x8 in 24");
  EXPECT_EQ(text({2, 5, 300}, {1, 128}), "2x5x3 by 24x1x8 in 48");
  EXPECT_EQ(text({300, 5}, {128, 1}), "3x5 by 8x1 in 24");
  EXPECT_EQ(text({576, 300}, {128, 128}), "5x3 by 3x1 in 15");
  EXPECT_EQ(text({0, 300}, {0, 128}), "0x3 by 3x1 in 0");
}

}  // namespace
}  // namespace estoc::test
