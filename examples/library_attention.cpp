#include <estoc/attention.hpp>

#include "attention_operands.hpp"

namespace example {
namespace {

estoc::View view_of(const Heads& x) {
  return {x.data,
          estoc::DType::bf16,
          {x.extents[0], x.extents[1], x.extents[2] / head_size, head_size},
          {x.strides[0], x.strides[1], head_size, 1},
          estoc::Device::cuda()};
}

}  // namespace

void library_attention(const AttentionOperands& operands, cudaStream_t stream) {
  const auto& [q, k, v, o] = operands;
  estoc::attention(view_of(q), view_of(k), view_of(v), view_of(o), {.stream = stream});
}

}  // namespace example
