// Every layout, type, scaling and epilogue, each beside a baseline that shows whether it has a slow path.
#include "bench/gemm_trial.hpp"
#include "bench/suites.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

GemmShape cube(std::int64_t side, DType type, Math math = Math::ieee) { return {side, side, side, type, math}; }

GemmShape scaled_cube(std::int64_t side, const Scaling& a, const Scaling& b) {
  GemmShape shape = cube(side, DType::e4m3);
  shape.a.scaling = a;
  shape.b.scaling = b;
  return shape;
}

/// A label names the contiguous axis of A, of B and of D.
void add_layouts(std::vector<Case>& cases, std::int64_t side, DType type) {
  for (const std::string_view axes : {"kkn", "knn", "mkn", "mnn", "kkm"}) {
    GemmShape shape = cube(side, type);
    shape.a.k_major = axes[0] == 'k';
    shape.b.k_major = axes[1] == 'k';
    shape.column_major_d = axes[2] == 'm';
    cases.push_back(labelled(gemm_case(shape, {.sm80 = shape == cube(side, DType::bf16)}), axes));
  }
}

void add_scalings(std::vector<Case>& cases, std::int64_t side) {
  const GemmShape usual = cube(side, DType::e4m3);
  const auto add = [&](const GemmShape& shape, const std::string& label) {
    GemmShape yardstick = shape;
    yardstick.a = usual.a;
    yardstick.b = usual.b;
    const Yardsticks beside{{{"estoc-1x128x128", yardstick}}};
    cases.push_back(labelled(gemm_case(shape, shape == yardstick ? Yardsticks{} : beside), label));
  };
  const auto add_blocks = [&](std::int64_t m, std::int64_t n, std::int64_t k, DType type = DType::f32) {
    add(scaled_cube(side, {.block = {m, k}, .type = type}, {.block = {n, k}, .type = type}),
        text("{}x{}x{}{}", m, n, k, type == DType::e8m0 ? "-e8m0" : ""));
  };
  add(scaled_cube(side, {per_tensor}, {per_tensor}), "per-tensor");
  add(scaled_cube(side, {per_row}, {per_tensor}), "per-row");
  add(scaled_cube(side, {per_tensor}, {per_row}), "per-column");
  add(scaled_cube(side, {per_row}, {per_row}), "per-row-and-column");
  for (const std::int64_t m : {1, 64, 128}) {
    for (const std::int64_t n : {1, 32, 64, 128, 256}) add_blocks(m, n, 128);
  }
  add_blocks(1, 128, 64);
  add_blocks(1, 128, 32);
  add_blocks(1, 128, 128, DType::e8m0);
  add_blocks(1, 1, 32, DType::e8m0);
  // The second of the shards of width 96.
  add(scaled_cube(side, usual.a.scaling, {{128, 128}, {96, 0}}), "shard-of-n");
  add(scaled_cube(side, usual.a.scaling, {{128, 128}, {0, 96}}), "shard-of-k");

  GemmShape gradient = scaled_cube(side, {{1, 128}}, {{1, 128}});
  gradient.output = DType::f32;
  gradient.accumulates = true;
  add(gradient, "weight-gradient");
}

void add_epilogues(std::vector<Case>& cases, const GemmShape& plain) {
  GemmShape gelu = plain;
  gelu.bias = true;
  gelu.activation = Activation::gelu;
  cases.push_back(labelled(gemm_case(gelu, {{{"estoc-plain", plain}}}), "bias-gelu"));

  GemmShape swiglu = plain;
  swiglu.activation = Activation::swiglu;
  swiglu.output = DType::e4m3;
  cases.push_back(labelled(gemm_case(swiglu), "swiglu-to-e4m3"));
}

}  // namespace

std::vector<Case> coverage_cases(std::int64_t side) {
  std::vector<Case> cases;
  for (const DType type : {DType::bf16, DType::f16}) add_layouts(cases, side, type);
  for (const GemmShape& shape : {cube(side, DType::f32, Math::tf32), cube(side, DType::f32), cube(side, DType::f64),
                                 cube(side, DType::s8), GemmShape{side - 1, side + 1, side + 3, DType::bf16}}) {
    cases.push_back(labelled(gemm_case(shape)));
  }
  GemmShape batch = cube(side / 32, DType::bf16);
  batch.batches = side / 8;
  cases.push_back(labelled(gemm_case(batch)));
  add_scalings(cases, side);
  for (const DType type : {DType::bf16, DType::e4m3}) add_epilogues(cases, cube(side, type));
  return cases;
}

}  // namespace estoc::cli
