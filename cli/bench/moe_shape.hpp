// A whole mixture-of-experts layer with SwiGLU, as a benchmark describes it, and the routings that it draws for one.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "bench/gemm_shape.hpp"

namespace estoc::cli {

struct MoeShape {
  std::int64_t tokens = 0;
  std::int64_t experts = 0;
  std::int64_t k = 0;
  std::int64_t width = 0;  // H
  std::int64_t inner = 0;  // I
  std::int64_t busy = 0;   // The experts that get any token.
  GemmShape form;          // Of both products, but for the extents. An FP8 A stands for bf16 that the layer quantises.

  [[nodiscard]] bool quantizes() const { return is_fp8(form.type) || form.quantize_a; }
  [[nodiscard]] DType token_type() const { return is_fp8(form.type) ? DType::bf16 : form.type; }
  /// A product whose B holds a weight [n, depth] for each expert.
  [[nodiscard]] GemmShape product(std::int64_t n, std::int64_t depth) const;

  /// "TxExkxHxI".
  [[nodiscard]] std::string name() const;
  /// Why it cannot be measured; empty if it can.
  [[nodiscard]] std::string objection() const;
};

/// Both are [T, k], packed.
struct Routing {
  std::vector<std::int32_t> ids;
  std::vector<float> weights;
};

/// Each token takes k distinct experts at random, and exactly `busy` of them get any. Its weights are the softmax of
/// standard normal values. A seed gives the same ids everywhere.
Routing random_routing(const MoeShape& shape, std::uint64_t seed);

}  // namespace estoc::cli
