// A call of attention, as a benchmark describes it, and the pages in which its keys lie.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "bench/trial.hpp"

namespace estoc::cli {

/// `decode` is the forward pass on a paged cache.
enum class AttentionPass : std::uint8_t { forward, decode, backward };

struct SequenceLengths {
  std::int64_t queries = 0;
  std::int64_t keys = 0;
};

struct AttentionShape {
  std::vector<SequenceLengths> sequences;  // They differ only in `decode`. None has more queries than keys.
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_size = 0;
  std::int64_t value_size = 0;
  AttentionPass pass = AttentionPass::forward;
  bool causal = false;
  bool packed_queries = false;  // Whether q is [tokens, H, d], as it must be if its sequences' lengths differ.
  bool fp8_cache = false;
  DType type = DType::bf16;

  /// In latent attention, V is the first columns of K.
  [[nodiscard]] bool latent() const { return head_size == 576 && value_size == 512; }
  [[nodiscard]] DType cache_type() const { return fp8_cache ? DType::e4m3 : type; }
  /// Where each sequence's queries end, among all of them.
  [[nodiscard]] std::vector<std::int32_t> query_ends() const;
  /// The shape of q, o or a gradient of either, whose heads have this size.
  [[nodiscard]] Dims query_extents(std::int64_t size) const;

  /// With one copy of the operands.
  [[nodiscard]] Load load() const;
  /// Why it cannot be measured; empty if it can.
  [[nodiscard]] std::string objection() const;
};

/// Where the keys lie in an array of [count, size, Hkv, d]. Keys that are not paged have one page for each sequence.
struct KeyPages {
  std::int64_t count = 0;
  std::int64_t size = 0;
  std::int64_t per_sequence = 0;
  std::vector<std::int32_t> table;  // [B, per_sequence]

  /// A cache has just the pages that it needs, in an order that is random and the same everywhere.
  explicit KeyPages(const AttentionShape& shape);

  /// A key's place among all the array's tokens.
  [[nodiscard]] std::int64_t token(std::int64_t sequence, std::int64_t key) const {
    return table[sequence * per_sequence + key / size] * size + key % size;
  }
};

}  // namespace estoc::cli
