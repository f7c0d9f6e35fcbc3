// Describing arrays of heads to TMA.
#pragma once

#include <string>

#include <estoc/tile/tensor_map.hpp>

#include "core/message.hpp"
#include "ops/attention/cuda/rows.hpp"

namespace estoc::detail {

/// Its axes are (column, head, token, batch).
inline TmaTensor<4> tensor_of(const HeadRows& rows, const Sequences& tokens, std::int64_t heads) {
  const int size = rows.element_bytes;
  return {rows.data,
          {rows.columns, heads, tokens.rows, tokens.batches},
          {rows.column_bytes / size, rows.head_bytes / size, rows.token_bytes / size, rows.batch_bytes / size}};
}

/// Empty if TMA can read the array.
inline std::string tma_refusal(std::string_view name, const HeadRows& rows, const Sequences& tokens,
                               std::int64_t heads) {
  const char* const rule = tma_rule_broken(tensor_of(rows, tokens, heads), rows.element_bytes);
  return rule == nullptr ? "" : message("TMA cannot read ", name, ": ", rule);
}

/// For a `SharedTile` of 16-bit elements, whose rows are these heads of each of these tokens.
inline arch::TensorMap map_of(const HeadRows& rows, const Sequences& tokens, std::int64_t heads, int box_heads,
                              int box_tokens) {
  constexpr int slab_columns = 64;
  return make_tensor_map(tensor_of(rows, tokens, heads), {box_heads * box_tokens, slab_columns, 2, 2 * slab_columns},
                         {slab_columns, box_heads, box_tokens, 1});
}

/// Empty if `store_accumulator` can write the array from a kernel for `type`.
inline std::string store_refusal(std::string_view name, const HeadRows& rows, DType type) {
  if (rows.aligned && rows.columns % 8 == 0 && (rows.type == type || rows.type == DType::f32)) return {};
  return message(name, " must be ", type, " or f32, with contiguous rows of a multiple of 8 that start on 16 bytes");
}

}  // namespace estoc::detail
