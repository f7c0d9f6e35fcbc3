// What the host and the gathering kernel agree on, beyond what they do for the strided GEMM.
#pragma once

#include <span>

#include <estoc/kernel/gemm/strided/config.hpp>

#include "ops/conv/cuda/output.hpp"

namespace estoc::detail {

/// One index of an operand's matrix. An element's offset and its position in x are sums of a part from each index.
struct GatherIndex {
  enum class Kind : std::uint8_t { not_of_x, pixels, terms };

  Numbering numbering;
  DigitStrides strides;  // In bytes.
  int count = 0;
  Kind kind = Kind::not_of_x;
};

struct GatherOperand {
  const std::byte* data = nullptr;
  std::int64_t group_stride = 0;  // In bytes.
  GatherIndex mn;
  GatherIndex k;
};

/// A is x's matrix, and B is w or dy. Of `a` and `b` only the extents count, and `output` stands for `epilogue`.
struct GatherParams : StridedGemmParams {
  GatherOperand x;
  GatherOperand other;
  Window windows[3];
  bool in_e4m3 = false;  // It is widened to f16 as it is loaded.
  ConvOutput output;
};

struct GatherInstance {
  StridedGemmConfig config;
  void (*kernel)(GatherParams) = nullptr;
  int shared_bytes = 0;
};

std::span<const GatherInstance> gather_convs();

}  // namespace estoc::detail
