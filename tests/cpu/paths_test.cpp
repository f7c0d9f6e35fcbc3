// The edges of the CPU's own paths for integers, f64, groups, lists and conversions.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include <estoc/numeric/activate.hpp>

#include "cpu/fixture.hpp"
#include "support/draw.hpp"
#include "support/gemm_case.hpp"

namespace estoc::test {
namespace {

using enum DType;

Array drawn(DType type, const Dims& shape, Random& random, const Storage& storage = {}) {
  Array array(type, shape, storage);
  array.fill([&](Index) { return random.uniform(-1, 1); });
  return array;
}

TEST_F(Cpu, TheLargestBytesAreSummedExactlyAndWrap) {
  // Odd products keep the last bit of a sum in use, which FP32 would drop past 2^24.
  constexpr std::int64_t k = 70'001;
  constexpr std::int64_t n = 35;
  const auto fill = [](DType type, std::int64_t count) {
    return std::vector<std::uint8_t>(count, type == s8 ? 0x81 : 0xff);
  };
  const auto value = [](DType type) { return type == s8 ? -127 : 255; };
  for (const auto& [a_type, b_type] : {std::pair{u8, u8}, std::pair{s8, u8}, std::pair{s8, s8}}) {
    const auto a_bytes = fill(a_type, 7 * k);
    const auto b_bytes = fill(b_type, k * n);
    const std::vector<std::int32_t> bias(n, -5);
    const auto sum = static_cast<std::int32_t>(-3 * k * value(a_type) * value(b_type) + 2 * 11 - 5);
    for (const std::int64_t m : {1, 7}) {
      const View a(a_bytes.data(), a_type, {m, k});
      for (const View& b : {View(b_bytes.data(), b_type, {k, n}), View(b_bytes.data(), b_type, {n, k}).transposed()}) {
        std::vector<std::int32_t> sums(m * n);
        const View d(sums.data(), s32, {m, n});
        GemmOptions options{.c = d, .alpha = -3, .beta = 2, .bias = View(bias.data(), s32, {n})};
        options.activation = m == 1 ? Activation::none : Activation::relu;
        for (const std::string& name : tuned_names(gemm_candidates(a, b, d, options))) {
          options.kernel = name;
          std::fill(sums.begin(), sums.end(), 11);
          gemm(a, b, d, options);
          EXPECT_EQ(sums, std::vector(m * n, m == 1 ? sum : std::max(sum, 0))) << name << ", " << m << " rows";
        }
      }
    }
  }
}

TEST_F(Cpu, F64KeepsItsPrecisionAcrossTasksAndSlabs) {
  const std::vector<GemmSpec> specs{{530, 70, 600, plain_factors(f64, f64)},
                                    {40, 600, 600, {{f64, by_columns}, {e4m3, {}, Scaling{{128, 128}}}}},
                                    {1, 40, 2100, plain_factors(bf16, f64)},
                                    {9, 600, 600, {{f64}, {f64}}},
                                    {30, 30, 600, plain_factors(f32, f32)}};
  for (GemmSpec spec : specs) {
    spec.d_type = f64;
    spec.c = Addend::in_place;
    spec.values = Values::inexact;
    GemmCase problem(spec);
    const auto run = [&](const std::string& kernel) {
      problem.reset_output();
      gemm(problem.a.operand(), problem.b.operand(), problem.d.view(), problem.options(kernel));
      problem.d.download();
    };
    run("reference_gemm_cpu");
    std::vector<double> expected;
    problem.d.for_each([&](Index at) { expected.push_back(problem.d.get(at)); });
    const double bound = 1e-13 * *std::max_element(expected.begin(), expected.end());
    for (const std::string& name : tuned_names(problem.candidates())) {
      run(name);
      EXPECT_TRUE(holds_within(problem.d,
                               [&](Index at) {
                                 const double middle = expected[at.row * spec.n + at.column];
                                 return Interval{middle - bound, middle + bound};
                               }))
          << name << ", " << spec;
    }
  }
}

TEST_F(Cpu, ThinProductsAreRightInEveryOrder) {
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    Random random(seed);
    // One of M, N, K and the batches is long enough for several tasks, blocks or slices.
    std::array<std::int64_t, 4> extents{};
    for (std::int64_t& extent : extents) extent = random.between(1, random.one_in(4) ? 20 : 4);
    extents[seed % 4] =
        random.between(1, 400'000 / (extents[0] * extents[1] * extents[2] * extents[3] / extents[seed % 4]) /
                                  (seed % 4 == 2 ? 1 : 10) +
                              1);
    const DType type = random.pick({f32, f32, f64, bf16});
    const auto operand = [&] {
      return random.one_in(4) ? any_input_storage(random) : random.pick({Storage{}, by_columns});
    };
    GemmSpec spec{extents[0], extents[1], extents[2], {{type, operand()}, {type, operand()}}, extents[3], type};
    if (random.one_in(3)) spec.d_storage = any_output_storage(random);
    if (random.one_in(4)) spec.c = random.pick({Addend::in_place, Addend::separate});
    if (random.one_in(4)) spec.bias = type;
    GemmCase problem(spec);
    for (const std::string& name : tuned_names(problem.candidates())) {
      ASSERT_TRUE(problem.run(problem.options(name))) << "seed " << seed;
    }
  }
}

TEST_F(Cpu, AnItemWhoseKIsSplitHasTheBitsOfItsOwnGemm) {
  Random random(4);
  const Array a = drawn(f32, {9, 60'000}, random);
  const Array b = drawn(f32, {60'000, 5}, random);
  Array d(f32, {9, 5});
  std::vector<GemmItem> items;
  for (const auto& [top, k] : {std::pair{0, 60'000}, {3, 100}, {6, 59'000}}) {
    items.push_back(
        {a.view().slice(0, top, top + 3).slice(1, 0, k), b.view().slice(0, 0, k), d.view().slice(0, top, top + 3)});
  }
  for (const GemmItem& item : items) gemm(item.a, item.b, item.d, {.max_threads = 1});
  d.download();
  const auto expected = d.bytes();
  d.poison();
  gemm_list(items);
  d.download();
  EXPECT_TRUE(d.bytes() == expected);
}

TEST_F(Cpu, EachGroupAndItemHasTheBitsOfItsOwnGemm) {
  Random random(1);
  const std::vector<std::int32_t> ends{0, 1, 4, 4, 13, 600, 620};
  const std::int64_t groups = std::ssize(ends);
  const Array codes = drawn(e4m3, {630, 300}, random);
  const Array scales = drawn(f32, {210, 3}, random);
  const Scaled a{codes.view(), scales.view(), {3, 128}};
  for (const Storage& storage : {Storage{}, by_columns}) {
    const Array b = drawn(bf16, {groups, 300, 70}, random, storage);
    Array d(f32, {630, 70});
    const auto bits_after = [&](const std::function<void()>& call) {
      d.poison();
      call();
      d.download();
      return d.bytes();
    };
    std::vector<GemmItem> items;
    for (std::int64_t group = 0, begin = 0; group < groups; begin = ends[group++]) {
      items.push_back(
          {a.slice(0, begin, ends[group]), b.view().slice(0, group, group + 1), d.view().slice(0, begin, ends[group])});
    }
    const auto expected = bits_after([&] {
      for (const GemmItem& item : items) gemm(item.a, item.b, item.d);
    });
    for (const int threads : {1, 5}) {
      const Groups sorted = Groups::ends({ends.data(), s32, {groups}});
      EXPECT_TRUE(bits_after([&] { grouped_gemm(a, b.view(), d.view(), sorted, {.max_threads = threads}); }) ==
                  expected);
      EXPECT_TRUE(bits_after([&] { gemm_list(items, {.max_threads = threads}); }) == expected);
    }
  }
}

TEST_F(Cpu, TheWeightsOfEmptyGroupsAreNeverRead) {
  constexpr std::int64_t groups = 256;
  constexpr std::int64_t k = 64;
  const std::int64_t page = sysconf(_SC_PAGESIZE);
  const std::int64_t n = page / k;
  void* const weights = mmap(nullptr, groups * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(weights, MAP_FAILED);
  std::vector<std::int32_t> counts(groups);
  for (std::int64_t group = 1; group < groups; group += 9) {
    counts[group] = static_cast<std::int32_t>(1 + group % 7);
    ASSERT_EQ(mprotect(static_cast<std::byte*>(weights) + group * page, page, PROT_READ), 0);
  }
  Random random(2);
  const Array a = drawn(bf16, {groups, 7, k}, random);
  const View b = View(weights, e4m3, {groups, n, k}).transposed();
  Array d(f32, {groups, 7, n});
  const Groups masked = Groups::counts({counts.data(), s32, {groups}});
  for (const std::string& name : tuned_names(grouped_gemm_candidates(a.view(), b, d.view(), masked))) {
    d.fill(1);
    grouped_gemm(a.view(), b, d.view(), masked, {.kernel = name});
    EXPECT_TRUE(holds(d, [&](Index at) { return at.row < counts[at.batch] ? 0 : 1; })) << name;
  }
  munmap(weights, groups * page);
}

TEST_F(Cpu, VectorSiluIsWithinFourUlpsEverywhere) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  std::vector<float> inputs{0, infinity, -infinity, 3e38F, -3e38F, 1e-30F, -89, -1000, std::nanf("")};
  for (int step = -8700; step < 10'000; ++step) inputs.push_back(static_cast<float>(step) * 0.01F);
  const float one = 1;
  const View a(&one, f32, {1, 1});
  const View b(inputs.data(), f32, {1, std::ssize(inputs)});
  Array d(f32, b.shape());
  for (const std::string& name : tuned_names(gemm_candidates(a, b, d.view()))) {
    d.poison();
    gemm(a, b, d.view(), {.activation = Activation::silu, .kernel = name});
    EXPECT_TRUE(holds_within(d, [&](Index at) {
      const double exact = activate<double>(Activation::silu, inputs[at.column]);
      // Where the exponential overflows, FP32 gives zero.
      const double slack = std::isinf(exact) ? 0 : inputs[at.column] < -88 ? 1e-36 : std::abs(exact) * 0x1p-22;
      return Interval{exact - slack, exact + slack};
    })) << name;
  }
}

TEST_F(Cpu, EveryDequantiserGivesTheReferencesBits) {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    Random random(seed);
    const bool wide = random.one_in(3);
    const Dims shape{random.between(1, 2), random.between(1, wide ? 20 : 140), random.between(1, wide ? 2500 : 200)};
    const auto [block, origin] = any_blocks(random);
    const Array codes = drawn(random.pick({e4m3, e5m2}), shape, random, any_input_storage(random));
    const Dims blocks{shape[0], (shape[1] + origin[0] - 1) / block[0] + 1, (shape[2] + origin[1] - 1) / block[1] + 1};
    // As e8m0 they take every value but NaN, and as f32 they are positive and finite.
    const DType scale_type = random.pick({f32, e8m0});
    std::vector<std::uint8_t> scales(blocks[0] * blocks[1] * blocks[2] * size_of(scale_type));
    for (std::uint8_t& byte : scales) byte = random.between(0, scale_type == f32 ? 0x7e : 0xfe);
    const Scaled x{codes.view(), {scales.data(), scale_type, blocks}, block, origin};
    Array out(random.pick({f32, f16, bf16}), shape, any_output_storage(random));
    ASSERT_TRUE(dequantisers_agree(x, out)) << "seed " << seed;
  }
}

}  // namespace
}  // namespace estoc::test
