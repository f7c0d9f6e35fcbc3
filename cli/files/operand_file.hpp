// An operand of `estoc gemm`, from its file to the form that the library takes.
#pragma once

#include <optional>
#include <string>

#include "files/owned_input.hpp"

namespace estoc::cli {

/// As `batch_at` of a view, with any scales. Quantising and verifying take only one batch axis.
Input batch_at(const Input& input, const Dims& shape, std::int64_t number);

/// `source` is FILE.npy or CHECKPOINT[:TENSOR]. Stored scales are for blocks of the shape `stated` or, without one, as
/// `detail::scale_layout` finds. `config` is as for `read_checkpoint`.
OwnedInput read_operand(const std::string& source, const std::optional<Block>& stated, const std::string& config);

/// Quantises `[rows, K]` on `device`, into the layout that the fastest kernels take. What is quantised already
/// is only moved there.
OwnedInput quantized(const OwnedInput& wide, DType type, const Block& block, Device device, int threads);

/// The values of integer or FP4 codes in f32, by the reference kernel, on their device. Any other input is as it was.
OwnedInput widened(const OwnedInput& input);

}  // namespace estoc::cli
