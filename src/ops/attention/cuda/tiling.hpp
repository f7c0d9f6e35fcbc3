// The host's side of cutting a problem into tiles, which the forward and backward kernels share.
#pragma once

#include <string>

#include "ops/attention/cuda/kernels.hpp"

namespace estoc::detail {

/// "sm90_attention_bf16_d128_128x176", where `family` is all before the type.
std::string attention_name(std::string_view family, DType type, const AttentionShape& shape);

/// Why no kernel of this shape can serve the problem on its GPU; empty if one can.
std::string shape_refusal(const AttentionProblem& problem, const AttentionShape& shape, int shared_bytes);

/// What Hopper's kernels refuse, whatever the arrays' strides.
std::string hopper_refusal(const AttentionProblem& problem);

std::string first_reason(std::initializer_list<std::string> reasons);

/// If `packs_heads`, a tile holds as many of the heads that share a KV head as divide evenly. Tiles of keys are for
/// each KV head. It needs a problem that `shape_refusal` accepts.
Tiling make_tiling(const AttentionProblem& problem, const AttentionShape& shape, Side side, bool packs_heads);

/// How many tokens of the other side, of all the heads in a section, can stay in L2 while the section's tiles run.
std::uint32_t section_tokens(const AttentionProblem& problem, double token_bytes);

/// Whether tiles may differ in how many steps they take.
bool has_unequal_tiles(const AttentionProblem& problem);

/// The SMs that a call may use.
int usable_sms(const AttentionProblem& problem);

inline HeadRows query_rows(const AttentionProblem& problem, const Heads& array, std::int64_t columns) {
  return HeadRows::of(array, problem.queries, problem.heads, columns);
}

inline HeadRows key_rows(const AttentionProblem& problem, const Heads& array, std::int64_t columns) {
  return HeadRows::of(array, problem.keys, problem.kv_heads, columns);
}

}  // namespace estoc::detail
