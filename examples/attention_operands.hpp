#pragma once

#include <cuda_runtime.h>

#include <estoc/numeric/floats.hpp>
#include <estoc/tile/global_tensor.hpp>

namespace example {

inline constexpr int head_size = 128;

/// The axes are (batch, token, column). A token's heads lie side by side in its columns, which are contiguous.
using Heads = estoc::GlobalTensor<estoc::bf16, 3>;

/// There is at least one key, and every query sees all the keys of its batch.
struct AttentionOperands {
  Heads q, k, v, o;
};

/// Calls `estoc::attention`. It is in a file of its own, so that nvcc need not read the library's headers.
void library_attention(const AttentionOperands& operands, cudaStream_t stream);

}  // namespace example
