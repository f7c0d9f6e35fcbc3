#include "bench/suites.hpp"

#include <array>
#include <cmath>
#include <random>

#include "bench/formats.hpp"
#include "bench/gemm_trial.hpp"
#include "bench/named_case.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

constexpr std::array<Layer, 7> deepseek_v3{
    {{2112, 7168}, {576, 7168}, {24576, 1536}, {32768, 512}, {7168, 16384}, {4096, 7168}, {7168, 2048}}};
constexpr std::array<Layer, 2> deepseek_v3_experts{{{4096, 7168}, {7168, 2048}}};
constexpr std::array<Layer, 4> llama3_8b{{{6144, 4096}, {4096, 4096}, {28672, 4096}, {4096, 14336}}};
constexpr std::array<Layer, 2> llama3_8b_first_and_last{llama3_8b.front(), llama3_8b.back()};

// clang-format off
constexpr std::array<Layer, 52> other_layers{{
    // DeepSeek-V3, whole and as shards of 8.
    {1536, 7168}, {36864, 7168}, {7168, 18432}, {3072, 1536}, {4096, 512}, {4608, 7168}, {7168, 2304}, {512, 7168},
    {7168, 256},
    // Llama 3, 8B and 70B.
    {768, 4096}, {3584, 4096}, {4096, 1792}, {10240, 8192}, {8192, 8192}, {57344, 8192}, {8192, 28672}, {1280, 8192},
    {8192, 1024}, {7168, 8192}, {8192, 3584},
    // Qwen3, 4B, 8B and 32B.
    {6144, 2560}, {2560, 4096}, {19456, 2560}, {2560, 9728}, {768, 2560}, {2560, 512}, {2432, 2560}, {2560, 1216},
    {24576, 4096}, {4096, 12288}, {3072, 4096}, {4096, 1536}, {10240, 5120}, {5120, 8192}, {51200, 5120}, {5120, 25600},
    {1280, 5120}, {5120, 1024}, {6400, 5120}, {5120, 3200},
    // Qwen3's mixtures of experts.
    {5120, 2048}, {2048, 4096}, {1536, 2048}, {2048, 768}, {192, 2048}, {2048, 96}, {9216, 4096}, {4096, 8192},
    {384, 4096}, {4096, 192},
    // Vocabularies, as shards of 8.
    {16032, 4096}, {16160, 7168},
}};

constexpr auto ordinary_calls = std::to_array<std::string_view>({
    // A long K with few outputs, and weight gradients.
    "f32:1x1x4000000:nt", "f32:3x3x1000000:tn", "f32:64x64x1000000:tn", "f64:64x64x1000000:tn", "tf32:64x64x1000000:tn",
    "bf16:64x64x1000000:tn", "f32:256x10x60000:tn", "f32:768x768x16384:tn", "bf16:768x768x65536:tn",
    "bf16:4096x16x16384:tn",
    // Batches of tiny matrices.
    "f32:50000x1x1x128:nt", "f32:100000x4x4x4:nn", "f64:20000x8x8x8:nn", "bf16:20000x16x16x16:nn",
    "f32:10000x32x32x32:nn",
    // A tiny K or N.
    "f32:1000000x3x3:nn", "bf16:1000000x16x16:nn", "f32:200000x64x64:nn", "f32:4096x4096x16:nn",
    // A matrix by a vector, and few rows.
    "f32:8192x1x8192:tn", "f32:1x4096x4096:nt", "f32:8x4096x4096:nn", "tf32:16x4096x4096:nn", "f64:16x4096x4096:nn",
    "f32:128x1024x4096:nt",
    // Small or unaligned.
    "f32:64x64x64:nn", "bf16:100x100x100:nn", "f64:512x512x512:nn", "f32:1001x1001x1001:nn", "tf32:2048x2048x2048:nn",
    "f16:384x197x64x197:nn", "f16:384x197x197x64:nt",
    // Between the round sizes.
    "bf16:300x8192x8192:nt", "bf16:700x5120x4096:nt", "bf16:900x4096x7168:nt", "bf16:1200x6144x4096:nt",
    "bf16:2500x1536x8192:nt", "bf16:5000x2048x7168:nt",
});

// Those of Qwen3-30B-A3B, and an eighth of DeepSeek-V3's experts.
constexpr auto expert_layers = std::to_array<std::string_view>({
    "1x128x8x2048x768:8", "16x128x8x2048x768:78", "128x128x8x2048x768:128", "1024x128x8x2048x768:128",
    "8192x128x8x2048x768:128",
    "1x32x4x7168x2048:4", "16x32x4x7168x2048:31", "128x32x4x7168x2048:32", "1024x32x4x7168x2048:32",
    "8192x32x4x7168x2048:32",
});
// clang-format on

void add(std::vector<Case>& cases, DType type, std::initializer_list<std::int64_t> rows,
         std::span<const Layer> layers) {
  for (const std::int64_t m : rows) {
    for (const Layer& layer : layers) cases.push_back(gemm_case({m, layer.n, layer.k, type}));
  }
}

/// The cases' names start with `type`, or else with the format's.
void add_format(std::vector<Case>& cases, std::string_view format, std::initializer_list<std::int64_t> rows,
                std::span<const Layer> layers, std::string_view type = {}) {
  for (const std::int64_t m : rows) {
    for (const Layer& layer : layers) {
      cases.push_back(format_case(format_named(format).sized(m, layer.n, layer.k), type.empty() ? format : type));
    }
  }
}

void add_cubes(std::vector<Case>& cases, DType type, std::initializer_list<std::int64_t> sides) {
  for (const std::int64_t side : sides) cases.push_back(gemm_case({side, side, side, type}));
}

Case named_with_type(const GemmShape& shape) { return labelled(gemm_case(shape)); }

std::vector<Case> quick(Device device) {
  if (device.kind == Device::Kind::cpu) {
    return {named_with_type({512, 512, 512, DType::f32}), named_with_type({1024, 1024, 1024, DType::f32}),
            named_with_type({16, 4096, 4096, DType::f32}), named_with_type({1, 4096, 4096, DType::e4m3})};
  }
  return {named_with_type({16, 4096, 7168, DType::e4m3}), named_with_type({4096, 4096, 7168, DType::e4m3}),
          named_with_type({32, 4096, 4096, DType::bf16}), named_with_type({4096, 4096, 4096, DType::bf16})};
}

std::vector<Case> fp8_decode(Device /*device*/) {
  std::vector<Case> cases;
  add(cases, DType::e4m3, {1, 16, 64, 128}, deepseek_v3);
  return cases;
}

/// In a model, a product follows a norm or an activation, which does not let it start early.
std::vector<Case> with_kernel_between(std::vector<Case> cases) {
  for (Case& member : cases) {
    member.prepare = [plain = member.prepare](BenchDevice& device, const ProviderOptions& asked) {
      Trial trial = plain(device, asked);
      if (asked.host_time) return trial;
      constexpr int count = 4096;
      auto* const values = device.take_array<float>(count);
      device.fill_normal(values, DType::f32, count, 1, 1);
      trial.prelude = [&device, values] { device.increment(values, count); };
      return trial;
    };
  }
  return cases;
}

/// The baseline is the product alone, so it shows what quantising adds.
std::vector<Case> fp8_layer(Device /*device*/) {
  std::vector<Case> cases;
  for (const std::int64_t m : {1, 16}) {
    for (const auto& [n, k] : deepseek_v3) {
      const Yardsticks beside{{{"estoc-prequantized", {m, n, k, DType::e4m3}}}};
      cases.push_back(gemm_case(format_named("quantize-a").sized(m, n, k), beside));
    }
  }
  return with_kernel_between(std::move(cases));
}

/// u4 is the commonest format, so it has every layer and more rows.
std::vector<Case> narrow_cases(std::initializer_list<std::int64_t> u4_rows,
                               std::initializer_list<std::int64_t> other_rows) {
  std::vector<Case> cases;
  add_format(cases, "u4", u4_rows, llama3_8b);
  for (const std::string_view format : {"mxfp4", "nvfp4", "s4a8", "w8a16"}) {
    add_format(cases, format, other_rows, llama3_8b_first_and_last);
  }
  return cases;
}

std::vector<Case> narrow_decode(Device /*device*/) { return narrow_cases({1, 16}, {16}); }

std::vector<Case> narrow_prefill(Device /*device*/) { return narrow_cases({64, 256, 4096}, {256, 4096}); }

std::vector<Case> sparse(Device /*device*/) {
  std::vector<Case> cases;
  for (const std::string_view type : {"bf16", "e4m3"}) {
    const std::string format = text("sparse-{}", type);
    add_format(cases, format, {16, 256, 4096}, llama3_8b_first_and_last, type);
    add_format(cases, format, {8192}, std::array{Layer{8192, 8192}}, type);
  }
  return cases;
}

std::vector<Case> fp8_prefill(Math math) {
  std::vector<Case> cases;
  const auto add_shape = [&](std::int64_t m, std::int64_t n, std::int64_t k) {
    GemmShape shape{m, n, k, DType::e4m3, math};
    if (math == Math::fast) shape.a.scaling = shape.b.scaling = {per_tensor};
    cases.push_back(gemm_case(shape));
  };
  for (const std::int64_t m : {512, 4096}) {
    for (const Layer& layer : deepseek_v3) add_shape(m, layer.n, layer.k);
  }
  for (const std::int64_t side : {4096, 8192}) add_shape(side, side, side);
  return cases;
}

std::vector<Case> plain_bf16(Device /*device*/) {
  std::vector<Case> cases;
  add(cases, DType::bf16, {1, 32, 256, 4096}, llama3_8b);
  add_cubes(cases, DType::bf16, {1024, 2048, 8192});
  return cases;
}

std::vector<Case> ordinary(Device /*device*/) {
  std::vector<Case> cases;
  cases.reserve(ordinary_calls.size());
  for (const std::string_view name : ordinary_calls) cases.push_back(named_case(name, {}));
  return cases;
}

std::vector<Case> whole_layers(std::initializer_list<std::string_view> types) {
  std::vector<Case> cases;
  for (const std::string_view type : types) {
    for (const std::string_view layer : expert_layers) cases.push_back(named_case(text("{}:{}", type, layer), {}));
  }
  return cases;
}

std::vector<Case> cpu(Device /*device*/) {
  std::vector<Case> cases;
  add_cubes(cases, DType::f32, {512, 1024, 1536, 2048});
  add(cases, DType::f32, {1, 16, 128}, std::array{Layer{4096, 4096}});
  cases.push_back(named_with_type({1, 4096, 4096, DType::e4m3}));
  for (const DType type : {DType::f64, DType::s8}) {
    cases.push_back(named_with_type({1024, 1024, 1024, type}));
    cases.push_back(named_with_type({1, 4096, 4096, type}));
  }
  return cases;
}

std::vector<Case> cpu_narrow(Device /*device*/) {
  constexpr std::array square{Layer{4096, 4096}};
  std::vector<Case> cases;
  add_format(cases, "u4", {1}, std::array{square[0], Layer{14336, 4096}, Layer{4096, 14336}});
  for (const std::string_view format : {"u4-f16", "u4-f32", "u4-g32", "mxfp4", "nvfp4", "s8a16", "w8a16"}) {
    add_format(cases, format, {1}, square);
  }
  add_format(cases, "u4", {4, 16, 128, 512}, square);
  return cases;
}

}  // namespace

const std::vector<Suite>& suites() {
  constexpr Device::Kind gpu = Device::Kind::cuda;
  static const std::vector<Suite> all{
      {"quick", std::nullopt, quick},
      {"fp8-decode", gpu, fp8_decode},
      {"fp8-decode-between", gpu, [](Device id) { return with_kernel_between(fp8_decode(id)); }},
      {"fp8-layer", gpu, fp8_layer},
      {"fp8-prefill", gpu, [](Device) { return fp8_prefill(Math::ieee); }},
      {"fp8-prefill-fast", gpu, [](Device) { return fp8_prefill(Math::fast); }},
      {"bf16", gpu, plain_bf16},
      {"narrow-decode", gpu, narrow_decode},
      {"narrow-prefill", gpu, narrow_prefill},
      {"sparse", gpu, sparse},
      {"ordinary", gpu, ordinary},
      {"coverage", gpu, [](Device) { return coverage_cases(4096); }},
      {"moe-contiguous", gpu, [](Device) { return contiguous_expert_cases(deepseek_v3_experts); }},
      {"moe-masked", gpu, [](Device) { return masked_expert_cases(deepseek_v3_experts); }},
      {"moe-skewed", gpu, [](Device) { return skewed_expert_cases(deepseek_v3_experts.back()); }},
      {"experts", gpu,
       [](Device) {
         return whole_layers({"fp8", "mxfp4"});
       }},
      {"experts-bf16", gpu, [](Device) { return whole_layers({"bf16"}); }},
      {"attention", gpu, [](Device) { return attention_forward_cases(); }},
      {"attention-decode", gpu, [](Device) { return attention_decode_cases(); }},
      {"attention-backward", gpu, [](Device) { return attention_backward_cases(); }},
      {"conv", gpu, [](Device) { return conv_cases(); }},
      {"quantize", gpu, [](Device) { return quantize_cases(8192, 7168); }},
      {"reduce", gpu, [](Device) { return sum_cases(128); }},
      {"reduce-more", gpu, [](Device) { return other_reduction_cases(8192); }},
      {"cpu", Device::Kind::cpu, cpu},
      {"cpu-narrow", Device::Kind::cpu, cpu_narrow},
      {"cpu-reduce", Device::Kind::cpu, [](Device) { return cpu_sum_cases(8192); }},
  };
  return all;
}

std::string suite_names() {
  std::string names;
  for (const Suite& suite : suites()) append(names, suite.name);
  return names;
}

std::vector<GemmShape> random_shapes(int count, std::uint64_t seed, OperandType type) {
  std::vector<Layer> layers(other_layers.begin(), other_layers.end());
  layers.insert(layers.end(), deepseek_v3.begin(), deepseek_v3.end());
  layers.insert(layers.end(), llama3_8b.begin(), llama3_8b.end());
  // The standard fixes this engine's numbers, but not those of its distributions.
  std::mt19937_64 engine(seed);
  std::vector<GemmShape> shapes;
  for (int drawn = 0; drawn < count; ++drawn) {
    const double uniform = static_cast<double>(engine() >> 11) * 0x1p-53;
    const Layer& layer = layers[engine() % layers.size()];
    shapes.push_back({static_cast<std::int64_t>(std::pow(8193.0, uniform)), layer.n, layer.k, type.type, type.math});
  }
  return shapes;
}

}  // namespace estoc::cli
