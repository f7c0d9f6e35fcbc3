// Every schedule of every GEMM in the manifest, on each family of operands that the entry takes.
#include <algorithm>
#include <cctype>
#include <map>
#include <memory>
#include <tuple>

#include "support/gemm_case.hpp"

namespace estoc::test {
namespace {

using enum DType;

/// The most used come first.
std::vector<Factors> all_families() {
  std::vector<Factors> families;
  const auto add_blockwise = [&](DType a, DType b) {
    families.push_back(blockwise_factors(a, b));
    families.push_back(blockwise_factors(a, b));
    families.back().a.scaling->storage = packed;
  };
  add_blockwise(e4m3, e4m3);
  for (const DType a : {bf16, f32, f16, e4m3, e5m2, f64}) families.push_back(plain_factors(a, a));
  for (const DType a : {bf16, f32, f16, e4m3, e5m2, f64}) {
    for (const DType b : {bf16, f32, f16, e4m3, e5m2, f64}) {
      if (a != b) families.push_back(plain_factors(a, b));
    }
    families.push_back({{.type = a}, {.type = a}});
    families.push_back({{.type = a, .storage = by_columns}, {.type = a}});
    families.push_back({{.type = a, .storage = by_columns}, {.type = a, .storage = by_columns}});
  }
  add_blockwise(e4m3, e5m2);
  add_blockwise(e5m2, e4m3);
  add_blockwise(e5m2, e5m2);
  const auto add_blocks = [&](std::int64_t m, std::int64_t n, std::int64_t k) {
    families.push_back(blockwise_factors());
    families.back().a.scaling->block = {m, k};
    families.back().b.scaling = {.block = {k, n}};
  };
  for (const std::int64_t m : {1, 64, 128}) {
    for (const std::int64_t n : {1, 32, 64, 128, 256}) add_blocks(m, n, 128);
  }
  add_blocks(1, 1, whole);
  add_blocks(whole, whole, whole);
  add_blocks(1, 1, 32);
  families.push_back({plain_factors(bf16, bf16).a, blockwise_factors().b});
  return families;
}

const std::vector<Factors> families = all_families();

constexpr Storage unaligned_columns{.order = Order::column_major, .padding = 1, .offset = 1};

// Tiles are up to 256 wide, and K is split in up to 8 shares of whole blocks of 128.
const std::vector<GemmSpec> variants{
    // The first crosses every kind of scale block. It is all that a rarer family gets.
    {.m = 131, .n = 264, .k = 144},
    // Blocks that get several tiles each, and a last wave that is partial.
    {.m = 150, .n = 296, .k = 272, .d_type = f16, .max_sms = 2},
    {.m = 273, .n = 552, .k = 400, .d_type = f32, .max_sms = 6},
    // Every split, with the bare product and with a whole epilogue.
    {.m = 13, .n = 72, .k = 1168},
    {.m = 70,
     .n = 83,
     .k = 1040,
     .d_type = f32,
     .d_storage = unaligned,
     .c = Addend::separate,
     .bias = f32,
     .alpha = 0.5,
     .beta = -2,
     .activation = Activation::relu},
    {.m = 37, .n = 75, .k = 107, .d_storage = unaligned},
    {.m = 19, .n = 41, .k = 16, .d_type = f16, .d_storage = unaligned_columns, .bias = f16, .bias_storage = unaligned},
    {.m = 67, .n = 72, .k = 144, .c = Addend::in_place, .bias = bf16, .alpha = 0.0625, .activation = Activation::gelu},
    {.m = 1, .n = 136, .k = 400, .d_type = f16, .bias = f32, .alpha = 0.03125, .activation = Activation::silu},
    {.m = 21, .n = 40, .k = 128, .batches = 3},
    {.m = 5,
     .n = 33,
     .k = 80,
     .batches = 2,
     .d_type = f32,
     .d_storage = by_columns,
     .c = Addend::separate,
     .c_storage = unaligned,
     .alpha = 0.125,
     .activation = Activation::gelu_tanh},
    {.m = 128, .n = 256, .k = 128, .d_type = f32, .values = Values::inexact},
    {.m = 30, .n = 56, .k = 144, .c = Addend::separate, .specials = 6},
};

std::vector<std::string> entry_names() {
  std::vector<std::string> names;
  for (const KernelInfo& kernel : kernels()) {
    if (kernel.operation == "gemm" && kernel.device == device().kind) names.push_back(kernel.name);
  }
  return names;
}

class Entry : public DeviceTest, public testing::WithParamInterface<std::string> {
 protected:
  static void TearDownTestSuite() { cases.clear(); }

  /// The variant or, for an entry that takes only a few rows, its first rows. Null if both are refused.
  static GemmCase* accepted_case(std::size_t family, std::size_t variant) {
    for (const std::int64_t most_rows : {whole, std::int64_t{3}}) {
      GemmSpec spec = variants[variant];
      spec.factors = families[family];
      spec.m = std::min(spec.m, most_rows);
      spec.seed = family * variants.size() + variant;
      std::unique_ptr<GemmCase>& known = cases[{family, variant, spec.m}];
      if (!known) known = std::make_unique<GemmCase>(spec);
      if (!known->schedules(GetParam()).empty()) return known.get();
    }
    return nullptr;
  }

  static bool hardware_is_missing() {
    if (on_gpu()) return gpu_info().compute_capability != 90;
    const std::vector<GemmCandidate> answers = cases.begin()->second->candidates();
    return std::any_of(answers.begin(), answers.end(), [](const GemmCandidate& answer) {
      return answer.name == GetParam() && answer.refusal.starts_with("this CPU");
    });
  }

  /// The first, and a few of the others that differ from entry to entry.
  static std::vector<std::size_t> sample(std::vector<std::size_t> accepted) {
    constexpr std::size_t most = 3;
    if (accepted.size() <= most) return accepted;
    const auto shift = static_cast<std::ptrdiff_t>(std::hash<std::string>()(GetParam()) % (accepted.size() - 1));
    std::rotate(accepted.begin() + 1, accepted.begin() + 1 + shift, accepted.end());
    accepted.resize(most);
    return accepted;
  }

 private:
  // Entries share the cases, whose references cost more than the kernels do.
  static inline std::map<std::tuple<std::size_t, std::size_t, std::int64_t>, std::unique_ptr<GemmCase>> cases;
};

TEST_P(Entry, MatchesTheReferenceOnEverySchedule) {
  std::vector<std::size_t> accepted;
  for (std::size_t family = 0; family < families.size(); ++family) {
    if (accepted_case(family, 0) != nullptr) accepted.push_back(family);
  }
  if (accepted.empty() && hardware_is_missing()) GTEST_SKIP() << "this machine cannot run " << GetParam();
  ASSERT_FALSE(accepted.empty()) << GetParam() << " refuses every family of operands";

  if (simulated()) accepted = sample(accepted);
  const std::size_t thorough_families = simulated() ? 1 : 4;
  int runs = 0;
  for (std::size_t i = 0; i < accepted.size(); ++i) {
    for (std::size_t variant = 0; variant < (i < thorough_families ? variants.size() : 1); ++variant) {
      GemmCase* const problem = accepted_case(accepted[i], variant);
      if (problem == nullptr) continue;
      for (const std::string& schedule : problem->schedules(GetParam())) {
        EXPECT_TRUE(problem->run(problem->options(schedule)));
        ++runs;
      }
    }
    if (HasFailure()) break;
  }
  RecordProperty("runs", runs);
}

std::string test_name(const testing::TestParamInfo<std::string>& entry) {
  std::string name = entry.param;
  std::replace_if(
      name.begin(), name.end(), [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(Gemm, Entry, testing::ValuesIn(entry_names()), test_name);
// A build without CUDA has no GPU entries.
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Entry);

}  // namespace
}  // namespace estoc::test
