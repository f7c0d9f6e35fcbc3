// An operand of `estoc gemm`, from its file to the form that the library takes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench_device/input.hpp"
#include "files/tensor.hpp"

namespace estoc::cli {

/// A matrix or batches of them, which owns its values and any scales.
struct OwnedInput {
  Tensor values;
  std::optional<Tensor> scales{};
  Block block{};
  bool was_vector = false;  // The file held one axis, which is a single row here.
  std::vector<std::string> checkpoint_files{};

  [[nodiscard]] Input input() const;
  [[nodiscard]] OwnedInput transposed() const;
  [[nodiscard]] OwnedInput on(Device device) const;
  /// Such as "576x7168 e4m3 in 128x128 blocks".
  [[nodiscard]] std::string description() const;
};

/// As `batch_at` of a view, with any scales. Quantising and verifying take only one batch axis.
Input batch_at(const Input& input, const Dims& shape, std::int64_t number);

/// `source` is FILE.npy or CHECKPOINT[:TENSOR]. Stored scales are for blocks of the shape `stated` or, without one, as
/// `detail::scale_layout` finds.
OwnedInput read_operand(const std::string& source, const std::optional<Block>& stated);

/// Quantises `[rows, K]` on `device`, into the layout that the fastest kernels take. FP8 is only moved there.
OwnedInput quantized(const OwnedInput& wide, DType type, const Block& block, Device device, int threads);

}  // namespace estoc::cli
