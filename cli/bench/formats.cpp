#include "bench/formats.hpp"

#include "bench/gemm_trial.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

/// FP8 activations have a scale for each row.
GemmShape narrow_form(DType activations, DType codes, const Scaling& scaling) {
  return {.type = activations, .a = {{per_row}}, .b = {scaling}, .codes = codes, .preparation = Preparation::prepack};
}

GemmShape sparse_form(DType type, Math math = Math::ieee) {
  return {.type = type, .math = math, .preparation = Preparation::sparsify};
}

}  // namespace

const std::vector<Format>& formats() {
  constexpr Scaling symmetric{.block = {1, 128}, .type = DType::bf16};
  const auto with_zeros = [](std::int64_t group, DType scales) {
    return Scaling{.block = {1, group}, .type = scales, .zeros = true};
  };
  static const std::vector<Format> all{
      {"u4", narrow_form(DType::bf16, DType::u4, with_zeros(128, DType::bf16))},
      {"u4-g32", narrow_form(DType::bf16, DType::u4, with_zeros(32, DType::bf16))},
      {"u4-f16", narrow_form(DType::f16, DType::u4, with_zeros(128, DType::f16))},
      {"u4-f32", narrow_form(DType::f32, DType::u4, with_zeros(128, DType::f32))},
      {"mxfp4", narrow_form(DType::bf16, DType::e2m1, {.block = {1, 32}, .type = DType::e8m0})},
      {"nvfp4", narrow_form(DType::bf16, DType::e2m1, {.block = {1, 16}, .type = DType::e4m3, .tensor_scale = true})},
      {"w8a16", narrow_form(DType::bf16, DType::e4m3, {.block = {128, 128}})},
      {"s8a16", narrow_form(DType::bf16, DType::s8, symmetric)},
      {"s4a8", narrow_form(DType::e4m3, DType::s4, symmetric)},
      {"sparse-bf16", sparse_form(DType::bf16)},
      {"sparse-f16", sparse_form(DType::f16)},
      {"sparse-e4m3", sparse_form(DType::e4m3, Math::fast)},
      {"quantize-a", {.type = DType::bf16, .codes = DType::e4m3, .quantize_a = true}},
  };
  return all;
}

GemmShape Format::sized(std::int64_t m, std::int64_t n, std::int64_t k, std::int64_t batches) const {
  GemmShape shape = form;
  shape.m = m;
  shape.n = n;
  shape.k = k;
  shape.batches = batches;
  return shape;
}

const Format* find_format(std::string_view name) {
  for (const Format& format : formats()) {
    if (format.name == lower_case(name)) return &format;
  }
  return nullptr;
}

const Format& format_named(std::string_view name) {
  const Format* const found = find_format(name);
  if (found == nullptr) fail("there is no format {}", name);
  return *found;
}

std::string format_names() {
  std::string names;
  for (const Format& format : formats()) append(names, format.name);
  return names;
}

Case format_case(const GemmShape& shape, std::string_view type) {
  Case plain = gemm_case(shape);
  plain.type = type;
  return labelled(plain);
}

}  // namespace estoc::cli
