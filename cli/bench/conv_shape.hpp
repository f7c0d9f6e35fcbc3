// One pass of a convolution, as a benchmark describes it.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "bench/trial.hpp"
#include "values.hpp"

namespace estoc::cli {

/// In cuDNN's words: the forward pass, the input's gradient and the weight's.
enum class ConvPass : std::uint8_t { fprop, dgrad, wgrad };
inline constexpr std::array<std::string_view, 3> conv_pass_names{"fprop", "dgrad", "wgrad"};

/// The filter's side and the stride are the same along every axis, and the padding is half of that side.
struct ConvShape {
  Dims x;  // [N, ...space, C]
  std::int64_t filters = 1;
  std::int64_t side = 1;
  std::int64_t stride = 1;
  std::int64_t groups = 1;
  ConvPass pass = ConvPass::fprop;
  OperandType type{DType::bf16};

  [[nodiscard]] int axes() const { return x.size() - 2; }
  [[nodiscard]] std::int64_t channels() const { return x[x.size() - 1]; }
  [[nodiscard]] std::int64_t padding() const { return side / 2; }
  [[nodiscard]] Dims w() const;
  [[nodiscard]] Dims y() const;
  [[nodiscard]] DType result_type() const { return type.type == DType::e4m3 ? DType::bf16 : type.type; }

  /// With one copy of the operands.
  [[nodiscard]] Load load() const;
  /// Why it cannot be measured; empty if it can.
  [[nodiscard]] std::string objection() const;
};

}  // namespace estoc::cli
