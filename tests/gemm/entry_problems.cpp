#include "gemm/entry_problems.hpp"

#include <algorithm>

#include <estoc/numeric/arithmetic.hpp>

namespace estoc::test {
namespace {

using enum DType;
using enum GroupKind;
using enum Activation;

constexpr Storage unaligned_columns{.order = Order::column_major, .padding = 1, .offset = 1};

Factors in_blocks(std::int64_t m, std::int64_t n, std::int64_t k, DType scales = f32) {
  Factors factors = blockwise_factors();
  factors.a.scaling = {.block = {m, k}, .storage = by_columns, .type = scales};
  factors.b.scaling = {.block = {k, n}, .type = scales};
  return factors;
}

Factors with_token_scales(Factors factors) {
  factors.a.scaling = {.block = {1, whole}};
  return factors;
}

/// What every form is tried with.
std::vector<Factors> main_families() {
  std::vector<Factors> families{blockwise_factors()};
  for (const DType type : {bf16, f16, f32, e4m3, e5m2, f64, s8, u8}) families.push_back(plain_factors(type, type));
  families.push_back({{f32}, {f32, by_columns}, Math::tf32});
  for (const auto& [a, b] : {std::pair{s8, u8}, {u8, s8}}) families.push_back(plain_factors(a, b));
  for (const DType type : {bf16, f16}) {
    families.push_back({{type}, {type}});
    families.push_back({{type, by_columns}, {type}});
    families.push_back({{type, by_columns}, {type, by_columns}});
    families.push_back(blockwise_factors(type, type));
  }
  for (const auto& [a, b] : {std::pair{e4m3, e5m2}, {e5m2, e4m3}, {e5m2, e5m2}})
    families.push_back(blockwise_factors(a, b));
  families.push_back(blockwise_factors());
  families.back().a.scaling->storage = packed;
  families.push_back(in_blocks(1, 1, 128));
  families.push_back(in_blocks(1, 1, whole));
  families.push_back(in_blocks(1, 32, 32, e8m0));
  for (const Factors& factors :
       {in_blocks(1, 1, whole), in_blocks(whole, whole, whole), in_blocks(64, 256, whole, e8m0)})
    families.push_back({factors.a, factors.b, Math::fast});
  for (const DType type : {bf16, f16}) {
    for (const Factors& factors : {narrow_factors(type, u4, 128, type), narrow_factors(type, s8, 128, f32)}) {
      families.push_back(factors);
      families.push_back(prepacked(factors));
    }
    families.push_back({{type}, blockwise_factors().b, Math::ieee, {{1, 128}}});
  }
  families.push_back(with_token_scales(prepacked(narrow_factors(e4m3, s4, 128, bf16))));
  families.push_back(with_token_scales(narrow_factors(s8, s8, whole, f32)));
  for (const DType type : {bf16, f16, e4m3, s8}) families.push_back(sparse_factors(type));
  families.push_back(sparse_factors(e4m3));
  families.back().math = Math::ieee;
  return families;
}

std::vector<Factors> all_families() {
  std::vector<Factors> families = main_families();
  for (const DType a : {bf16, f32, f16, e4m3, e5m2, f64}) {
    for (const DType b : {bf16, f32, f16, e4m3, e5m2, f64}) {
      if (a != b) families.push_back(plain_factors(a, b));
    }
  }
  for (const DType type : {f32, e4m3, f64, s8}) {
    families.push_back({{type}, {type}});
    families.push_back({{type, by_columns}, {type}});
    families.push_back({{type, by_columns}, {type, by_columns}});
  }
  families.push_back({{f32, by_columns}, {f32}, Math::tf32});
  families.push_back({{f32}, {f32}, Math::tf32});
  for (const std::int64_t m : {1, 64, 128}) {
    for (const std::int64_t n : {1, 32, 64, 128, 256}) families.push_back(in_blocks(m, n, 128));
  }
  for (const std::int64_t k : {32, 64}) {
    for (const std::int64_t n : {1, 32, 128}) families.push_back(in_blocks(1, n, k));
  }
  families.push_back(in_blocks(whole, whole, whole));
  families.push_back(in_blocks(1, 128, 128, e8m0));
  // Shards that start inside a block, along N and then along K too.
  for (const std::int64_t origin : {64, 96}) {
    families.push_back(blockwise_factors());
    families.back().b.scaling->origin[1] = origin;
    families.push_back(families.back());
    families.back().a.scaling->origin[1] = families.back().b.scaling->origin[0] = origin;
  }
  families.push_back({plain_factors(bf16, bf16).a, blockwise_factors().b});
  families.push_back(with_token_scales(sparse_factors(e4m3)));
  families.push_back(with_token_scales(narrow_factors(s8, s8, whole, bf16)));
  for (const Factors& factors : {narrow_factors(e4m3, s4, 256, f16), narrow_factors(e4m3, e2m1, 32, e8m0),
                                 narrow_factors(e4m3, u4, 128, bf16), narrow_factors(s8, u4, 64, f16)}) {
    families.push_back(with_token_scales(prepacked(factors)));
  }
  for (const DType type : {bf16, f16}) {
    Factors shard = narrow_factors(type, s4, 32, f16);
    shard.b.scaling->origin[0] = 16;
    for (const Factors& factors : {shard, narrow_factors(type, e2m1, 32, e8m0), narrow_factors(type, e2m1, 16, e4m3),
                                   narrow_factors(type, u8, 256, f32), narrow_factors(type, e4m3, 128, f32)}) {
      families.push_back(prepacked(factors));
    }
  }
  return families;
}

// Tiles are up to 256 wide, and K is split in up to 8 shares of whole blocks of 128.
const std::vector<GemmSpec> dense_variants{
    // The first crosses every kind of scale block.
    {.m = 131, .n = 264, .k = 144},
    // Blocks that get several tiles each, and a last wave that is partial.
    {.m = 150, .n = 296, .k = 272, .d_type = f16, .max_sms = 2},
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
    // The rest are not essential.
    {.m = 273, .n = 552, .k = 400, .d_type = f32, .max_sms = 6},
    {.m = 37, .n = 75, .k = 107, .d_storage = unaligned},
    {.m = 19, .n = 41, .k = 16, .d_type = f16, .d_storage = unaligned_columns, .bias = f16, .bias_storage = unaligned},
    {.m = 67, .n = 72, .k = 144, .c = Addend::in_place, .bias = bf16, .alpha = 0.0625, .activation = Activation::gelu},
    {.m = 139, .n = 264, .k = 272, .d_type = f32, .c = Addend::in_place, .bias = f32, .alpha = 0.5, .max_sms = 2},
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

const std::vector<GemmSpec> fused_variants{
    {.m = 131, .n = 512, .k = 144, .d_type = e4m3, .alpha = 0.0625, .activation = swiglu, .max_sms = 2},
    {.m = 37, .n = 256, .k = 144, .bias = f32, .alpha = 0.125, .activation = swiglu},
    {.m = 37, .n = 272, .k = 144, .d_type = e4m3},
    {.m = 21, .n = 288, .k = 80, .d_type = e4m3, .bias = bf16, .activation = swiglu, .d_scale_storage = packed},
    {.m = 9, .n = 256, .k = 48, .batches = 2, .d_type = e5m2, .c = Addend::separate, .beta = -2, .activation = swiglu},
    {.m = 19, .n = 96, .k = 48, .d_type = f32, .c = Addend::separate, .activation = swiglu, .specials = 6},
    {.m = 19, .n = 144, .k = 48, .d_type = e5m2, .bias = f16, .alpha = 0.125, .activation = gelu, .specials = 6},
    {.m = 13, .n = 256, .k = 1040, .d_type = e4m3, .activation = swiglu, .values = Values::inexact},
    {.m = 5, .n = 150, .k = 107, .d_type = e4m3, .d_storage = unaligned, .activation = swiglu},
    {.m = 21, .n = 256, .k = 48, .d_type = e4m3, .alpha = 0.125, .activation = geglu},
    {.m = 21, .n = 96, .k = 48, .bias = f32, .alpha = 0.25, .activation = clamped_swiglu, .specials = 6},
    {.m = 9, .n = 64, .k = 48, .d_type = f16, .alpha = 0.125, .activation = geglu_tanh, .interleaved = true},
};

const std::vector<GemmSpec> row_variants{
    grouped({.n = 136, .k = 144, .max_sms = 2}, ends, {3, 0, 133, 18}, 9),
    grouped({.n = 72, .k = 144, .max_sms = 2}, group_ids, {0, 130, 5}, 130),
    grouped({.n = 72, .k = 144, .bias = f32, .bias_per_group = true}, counts, {0, 67, 1}, 3),
    grouped({.n = 264, .k = 48, .d_type = f32, .c = Addend::in_place, .alpha = 0.5, .activation = relu}, ends, {7, 2},
            4),
    grouped({.n = 72, .k = 48, .d_type = f32, .c = Addend::in_place}, ends, {37, 0, 18}, 4),
    grouped({.n = 41, .k = 107, .d_type = f16, .d_storage = unaligned_columns, .specials = 6}, counts, {9, 20}),
    grouped({.n = 40, .k = 1168, .values = Values::inexact}, ends, {1, 12}),
    grouped({.n = 75, .k = 16, .d_storage = unaligned, .bias = bf16, .bias_per_group = true}, group_ids, {128, 1}),
    grouped({.n = 40, .k = 144, .c = Addend::in_place, .a_rows = {{20}}, .d_rows = {{40, s64}}}, ends, {5, 0, 30}, 3),
};

const std::vector<GemmSpec> fused_row_variants{
    grouped({.n = 256, .k = 144, .d_type = e4m3, .alpha = 0.0625, .activation = swiglu, .max_sms = 2}, ends,
            {3, 0, 133}, 9),
    grouped({.n = 256, .k = 48, .bias = f32, .activation = swiglu, .bias_per_group = true}, counts, {0, 19, 1}, 3),
    grouped({.n = 144, .k = 48, .d_type = e4m3}, group_ids, {0, 5}, 130),
    grouped({.n = 512, .k = 48, .d_type = e4m3, .activation = swiglu, .specials = 6}, counts, {70, 2}, 1),
};

const std::vector<GemmSpec> depth_variants{
    grouped({.m = 136, .n = 72, .d_type = f32, .max_sms = 2}, k_ends, {37, 0, 150}, 21),
    grouped({.m = 24, .n = 264, .d_type = f32, .c = Addend::in_place}, k_ends, {0, 128}),
    grouped({.m = 19, .n = 41, .d_storage = unaligned, .bias = f32, .bias_per_group = true}, k_ends, {1, 64, 0}, 3),
    grouped({.m = 16, .n = 32, .values = Values::inexact, .specials = 6}, k_ends, {700, 3, 90}),
};

}  // namespace

const std::vector<Form>& forms() {
  static const std::vector<Form> all{{"dense", dense_variants, 4, all_families()},
                                     {"fused", fused_variants, 3, main_families()},
                                     {"grouped", row_variants, 3, main_families()},
                                     {"grouped and fused", fused_row_variants, 3, main_families()},
                                     {"grouped along K", depth_variants, 2, main_families()}};
  return all;
}

GemmSpec with_factors(GemmSpec variant, const Factors& factors) {
  variant.factors = factors;
  if (factors.a.type == f64 && factors.b.type == f64 && !is_fp8(variant.d_type)) {
    variant.d_type = f64;
    if (variant.bias) variant.bias = f64;
  }
  if (variant.along_k()) {
    variant.factors.quantize_a.reset();
    variant.factors.b.prepacked = variant.factors.b.sparse = false;
    for (std::int32_t& end : variant.groups->numbers) {
      end = std::min(round_up(end, variant.k_alignment()), static_cast<std::int32_t>(variant.k));
    }
  }
  return suited_to_types(variant);
}

}  // namespace estoc::test
