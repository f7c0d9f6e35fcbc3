#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench_device/input.hpp"
#include "files/tensor.hpp"

namespace estoc::cli {

/// A matrix or batches of them, which owns its values and any other parts of a `Scaled`.
struct OwnedInput {
  Tensor values;
  std::optional<Tensor> scales{};
  Block block{};
  bool was_vector = false;  // The file held one axis, which is a single row here.
  std::vector<std::string> checkpoint_files{};
  std::optional<Tensor> zeros{};
  std::optional<Tensor> tensor_scale{};  // A scalar, or with as many axes as the values.
  std::optional<Tensor> group_index{};

  [[nodiscard]] DType type() const { return values.view().dtype(); }
  /// Whether it holds integers that stand for themselves.
  [[nodiscard]] bool is_whole() const { return is_integer(type()) && !scales; }
  /// Whether it holds integer or FP4 codes that stand for real numbers.
  [[nodiscard]] bool is_narrow() const { return scales && !is_fp8(type()); }

  [[nodiscard]] Input input() const;
  [[nodiscard]] OwnedInput transposed() const;
  [[nodiscard]] OwnedInput on(Device device) const;
  /// Such as "576x7168 e4m3 in 128x128 blocks".
  [[nodiscard]] std::string description() const;
};

}  // namespace estoc::cli
