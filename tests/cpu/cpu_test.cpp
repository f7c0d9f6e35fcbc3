// What only the CPU back end promises, on every vector unit that this machine has.
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "cpu/fixture.hpp"
#include "support/draw.hpp"
#include "support/errors.hpp"
#include "support/gemm_case.hpp"

namespace estoc::test {
namespace {

using enum DType;

std::string choice_for(const GemmSpec& spec) { return GemmCase(spec).schedules().at(0); }

TEST_F(Cpu, DescribesItself) {
  const CpuInfo& info = cpu_info();
  EXPECT_FALSE(info.name.empty());
  EXPECT_GE(info.threads, 1);
  EXPECT_TRUE(info.l2_bytes == 0 || info.l1_bytes < info.l2_bytes);
}

TEST_F(Cpu, ThePlannerTakesTheWidestUnitAndTheRightPath) {
  const std::string& unit = cpu_info().vector_unit;
  EXPECT_EQ(choice_for({512, 512, 512}), "cpu_packed_" + unit);
  EXPECT_EQ(choice_for({1, 256, 256, blockwise_factors()}), "cpu_few_rows_" + unit);
  EXPECT_EQ(choice_for({8, 2048, 512, {{bf16}, {bf16}}}), "cpu_few_rows_" + unit);
  EXPECT_EQ(choice_for({2048, 1, 512}), "cpu_few_rows_" + unit);
  EXPECT_EQ(choice_for({512, 512, 512, plain_factors(f64, f64), 1, f64}), "cpu_packed_" + unit);
  EXPECT_EQ(choice_for({1, 64, 4096, plain_factors(f64, f64), 1, f64}), "cpu_few_rows_" + unit);
  EXPECT_EQ(choice_for({4, 4, 4, {}, 1000}), "cpu_unpacked_" + unit);
  EXPECT_EQ(choice_for({10'000, 3, 3, plain_factors(f64, f64), 1, f64}), "cpu_unpacked_" + unit);
}

TEST_F(Cpu, AForkedChildCanMultiply) {
  GemmCase problem({300, 300, 300});
  const GemmOptions two_threads{.max_threads = 2};
  ASSERT_TRUE(problem.run(two_threads));
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);  // Else a hang would outlive the test.
    _exit(problem.run(two_threads) ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

TEST_F(Cpu, RefusalsSayWhy) {
  const auto refused = [](const GemmSpec& spec, const std::string& kernel, std::string_view reason) {
    const GemmCase problem(spec);
    return throws(Error::Kind::unsupported, {kernel, reason},
                  [&] { gemm(problem.a.operand(), problem.b.operand(), problem.d.view(), {.kernel = kernel}); });
  };
  EXPECT_TRUE(refused({1, 8, 8, plain_factors(f64, f32)}, "cpu_few_rows_portable", "b is f32, but with sums in f64"));
  EXPECT_TRUE(
      refused({5, 64, 8}, "cpu_few_rows_portable", "d is 5x64, but with b in this order it must have at most 4"));
  EXPECT_TRUE(refused({1, 64, 8, {{}, {bf16, {.step = 2}}}}, "cpu_few_rows_portable", "b has no stride of 1"));
  EXPECT_TRUE(refused({1, 64, 8, {{}, {bf16, {}, Scaling{{1, 3}}}}}, "cpu_few_rows_portable", "multiples of 8"));
  EXPECT_TRUE(refused({4, 4, 4, blockwise_factors()}, "cpu_unpacked_portable", "an operand has scales"));
  EXPECT_TRUE(refused({4, 4, 257, plain_factors(u8, u8), 1, s32}, "cpu_unpacked_portable", "must be at most 256"));
}

TEST_F(Cpu, ProblemsOfSeveralTasksSlabsAndBlocksHaveTheSameBitsOnAnyThreads) {
  const Factors by_rows{{f32}, {e5m2, {}, Scaling{{128, 128}}}};
  const Factors both_by_columns{{f16, by_columns}, {f32, by_columns}};
  const std::vector<GemmSpec> specs{{1100, 75, 530, blockwise_factors()},
                                    {37, 1100, 600, by_rows},
                                    {270, 610, 530, both_by_columns},
                                    {290, 600, 530, plain_factors(f32, bf16)},
                                    {1, 4200, 300, by_rows},
                                    {13, 1100, 1100, by_rows},
                                    {1, 300, 4200, blockwise_factors()},
                                    {1100, 3, 1100, blockwise_factors()},
                                    {3, 5, 40'000},
                                    {20, 30, 600, {}, 37},
                                    {1, 70, 16'500, narrow_factors(bf16, u4, 128, bf16)},
                                    {7, 150, 2100, narrow_factors(f16, s4, 32, f16)},
                                    {7, 24, 16'500, narrow_factors(f16, s4, 32, f16)},
                                    // K is split, and ends in a short slice.
                                    {40, 33, 5001, both_by_columns, 2},
                                    {1, 1, 150'001, plain_factors(f32, f32)},
                                    // Tasks hold many batches, or bands of rows that end in tiles of every height.
                                    {3, 2, 5, both_by_columns, 3001},
                                    {1, 2, 70, plain_factors(f32, bf16), 900},
                                    {2999, 3, 70, plain_factors(f32, f32)},
                                    {2003, 17, 40, {{f32}, {f32}}},
                                    {2, 333, 1500, {{f32}, {f32}}},
                                    {1001, 2, 700, {{f32}, {f16}}}};
  for (GemmSpec spec : specs) {
    spec.d_type = f32;
    spec.c = Addend::in_place;
    spec.bias = bf16;
    spec.alpha = 0.75;
    GemmCase exact(spec);
    spec.values = Values::inexact;
    GemmCase inexact(spec);
    for (const std::string& schedule : tuned_names(exact.candidates())) {
      std::vector<std::byte> first;
      for (const int threads : {1, 3, 16}) {
        GemmOptions options = exact.options(schedule);
        options.max_threads = threads;
        EXPECT_TRUE(exact.run(options));

        options = inexact.options(schedule);
        options.max_threads = threads;
        inexact.reset_output();
        gemm(inexact.a.operand(), inexact.b.operand(), inexact.d.view(), options);
        inexact.d.download();
        if (first.empty()) first = inexact.d.bytes();
        EXPECT_TRUE(inexact.d.bytes() == first) << schedule << " on " << threads << " threads, " << spec;
      }
    }
  }
}

TEST_F(Cpu, ANarrowOutputIsRoundedOnceFromTheWholeSum) {
  for (const std::int64_t m : {1, 20}) {
    // Each slab adds less than half of bf16's step at 4096, which is 32.
    GemmCase problem({m, 40, 9000});
    problem.a.values.fill([](Index at) { return at.column == 0 ? 4096 : 0x1p-9; });
    problem.b.values.fill(1);
    for (const std::string& schedule : tuned_names(problem.candidates())) {
      gemm(problem.a.operand(), problem.b.operand(), problem.d.view(), {.kernel = schedule});
      EXPECT_TRUE(holds(problem.d, 4128)) << schedule;
    }
  }
}

TEST_F(Cpu, EveryCodeOfEveryNarrowTypeIsWidenedExactly) {
  for (const DType type : {f16, bf16, e4m3, e5m2}) {
    const std::int64_t codes = std::int64_t{1} << (8 * size_of(type));
    GemmCase problem({1, codes, 1, {{f32}, {type}}, 1, f32});
    problem.a.values.fill(1);
    auto* const bytes = static_cast<std::byte*>(problem.b.values.host_view().data());
    for (std::int64_t code = 0; code < codes; ++code) std::memcpy(bytes + code * size_of(type), &code, size_of(type));
    problem.b.values.upload();
    for (const std::string& schedule : tuned_names(problem.candidates()))
      EXPECT_TRUE(problem.run(problem.options(schedule)));
  }
}

TEST_F(Cpu, NothingPastAnOperandsEndIsRead) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t readable = 8 * page;
  void* const memory = mmap(nullptr, readable + page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  std::byte* const end = static_cast<std::byte*>(memory) + readable;
  ASSERT_EQ(mprotect(end, page, PROT_NONE), 0);
  const auto zeros = [&](DType type, std::int64_t rows, std::int64_t columns) {
    return View(end - rows * columns * size_of(type), type, {rows, columns});
  };
  for (const DType type : {f32, bf16, e4m3}) {
    for (const std::int64_t m : {1, 3, 21}) {
      const Scaled a{zeros(type, m, 65), zeros(f32, m, 65), {1, 1}};
      const Scaled by_rows{zeros(type, 65, 33), zeros(f32, 3, 2), {32, 32}};
      for (const Scaled& b : {by_rows, Scaled{zeros(type, 33, 65), zeros(f32, 2, 3), {32, 32}}.transposed()}) {
        Array d(f32, {m, 33});
        GemmOptions options{.c = zeros(f32, m, 33), .bias = View(end - 2 * 33, f16, {33})};
        for (const GemmCandidate& candidate : gemm_candidates(a, b, d.view(), options)) {
          if (!candidate.refusal.empty()) continue;
          options.kernel = candidate.name;
          d.poison();
          gemm(a, b, d.view(), options);
          EXPECT_TRUE(holds(d, 0));
        }
      }
    }
  }
  munmap(memory, readable + page);
}

TEST_F(Cpu, ATinyProductTouchesNothingPastItsOperands) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t stretch = 8 * page;
  auto* const memory =
      static_cast<std::byte*>(mmap(nullptr, 2 * stretch, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_NE(memory, MAP_FAILED);
  std::byte* const end_of_inputs = memory + stretch - page;
  std::byte* const end_of_d = end_of_inputs + stretch;
  for (std::byte* const end : {end_of_inputs, end_of_d}) ASSERT_EQ(mprotect(end, page, PROT_NONE), 0);
  Random random(3);
  for (int round = 0; round < 300; ++round) {
    const DType type = random.pick({f32, f64, f16});
    const std::int64_t batches = random.between(1, 2);
    const auto ending_at = [&](std::byte* end, std::int64_t rows, std::int64_t columns) {
      std::byte* const start = end - batches * rows * columns * size_of(type);
      return random.one_in(2) ? View(start, type, {batches, rows, columns})
                              : View(start, type, {batches, columns, rows}).transposed();
    };
    const std::int64_t m = random.between(1, 10);
    const std::int64_t n = random.between(1, 35);
    const std::int64_t k = random.between(1, 35);
    const View a = ending_at(end_of_inputs, m, k);
    const View b = ending_at(end_of_inputs, k, n);
    const View d = ending_at(end_of_d, m, n);
    auto* const first = static_cast<std::byte*>(d.data());
    for (const std::string& name : tuned_names(gemm_candidates(a, b, d))) {
      std::fill(first, end_of_d, std::byte{0xff});
      gemm(a, b, d, {.kernel = name});
      ASSERT_EQ(std::count(first, end_of_d, std::byte{0}), end_of_d - first) << name << ", round " << round;
    }
  }
  munmap(memory, 2 * stretch);
}

TEST_F(Cpu, NoOperandIsWidenedWhole) {
  const auto peak_kilobytes = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
  };
  // Every column of B is the same 16 KB, and all of them as floats would take 256 MB.
  GemmCase problem({8, 4096, 16384, {{e4m3}, {e4m3, {.order = Order::column_major, .directions = {1, 1, 0}}}}});
  const auto before = peak_kilobytes();
  gemm(problem.a.operand(), problem.b.operand(), problem.d.view(), {.max_threads = 2});
  EXPECT_LT(peak_kilobytes() - before, 32 * 1024);
}

TEST_F(Cpu, EveryQuantiserGivesTheReferencesBits) {
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    Random random(seed);
    const bool wide = random.one_in(3);
    const Dims shape{random.between(1, 2), random.between(1, wide ? 20 : 140), random.between(1, wide ? 3000 : 300)};
    const DType input = random.pick({f32, f16, bf16});
    Array x(input, shape, any_input_storage(random));
    x.fill([&](Index) { return random.one_in(20'000) ? -std::nan("7") : random.uniform(-9, 9); });
    Blocks blocks = any_blocks(random);
    if (random.one_in(5)) blocks = {{blocks.block[0], 1100}, {0, 500}};
    const FactorSpec spec{random.pick({e4m3, e5m2}), any_output_storage(random),
                          Scaling{blocks.block, any_output_storage(random), blocks.origin}};
    Factor out(spec, shape, Device::cpu());
    const Scaled& scaled = *out.host_operand().scaled();
    QuantizeOptions options{.pow2 = random.one_in(2), .reciprocal = random.one_in(2)};
    const auto bits_from = [&](const std::string& kernel) {
      out.values.poison();
      out.scales->poison();
      options.kernel = kernel;
      quantize(x.view(), scaled, options);
      return std::pair{out.values.bytes(), out.scales->bytes()};
    };
    const auto expected = bits_from("reference_quantize_cpu");
    for (const Candidate& candidate : quantize_candidates(x.view(), scaled, options)) {
      if (!candidate.refusal.empty()) continue;
      ASSERT_TRUE(bits_from(candidate.name) == expected) << candidate.name << ", seed " << seed;
    }
  }
}

}  // namespace
}  // namespace estoc::test
