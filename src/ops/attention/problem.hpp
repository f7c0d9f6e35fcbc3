// Calls of `attention`, `attention_backward` and `merge_attention`, once they have passed their checks.
#pragma once

#include <estoc/attention.hpp>
#include <estoc/detail/sequences.hpp>

#include "core/problem.hpp"

namespace estoc::detail {

/// A window's side that has no bound. Adding lengths to it cannot overflow.
inline constexpr std::int64_t unbounded_side = std::int64_t{1} << 61;

/// Up to this soft cap, a tanh whose error is a few ulps of 1 leaves the scores about as exact as their dot products.
inline constexpr double largest_quick_cap = 128;

struct CacheFactors {
  double factor = 1;
  Matrix of_heads;  // sequences x kv_heads, if present.

  template <class Real = double>
  [[nodiscard]] ESTOC_HOST_DEVICE Real of(std::int64_t sequence, std::int64_t kv_head) const {
    return static_cast<Real>(factor) * (of_heads.present() ? of_heads.at<float>(0, sequence, kv_head) : 1);
  }
};

struct AttentionProblem {
  Device device;
  Sequences queries;
  Sequences keys;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_size = 0;
  std::int64_t value_size = 0;
  Heads q;
  Heads k;
  Heads v;
  Heads o;
  Heads lse;     // One column, if present.
  Heads mask;    // sequences x queries x keys, if present.
  Matrix sinks;  // 1 x heads, if present.
  CacheFactors k_scale;
  CacheFactors v_scale;
  double scale = 1;
  double softcap = 0;
  std::int64_t left = unbounded_side;
  std::int64_t right = unbounded_side;  // 0 if the mask is causal.
  bool top_left = false;
  CallLimits limits;

  /// The query heads that share each KV head.
  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t group() const { return heads / kv_heads; }

  /// For a sequence of the queries or of the keys, which may be the tail of either.
  [[nodiscard]] ESTOC_HOST_DEVICE Band band(std::int64_t sequence) const {
    return band_between(queries.length(sequence), keys.length(sequence));
  }

  /// The diagonals stop at the matrix's corners, so that they fit wherever twice a length does.
  template <class Index>
  [[nodiscard]] ESTOC_HOST_DEVICE BasicBand<Index> band_between(Index query_count, Index key_count) const {
    const Index diagonal = top_left ? 0 : key_count - query_count;
    return {query_count, key_count, diagonal - static_cast<Index>(min(left, diagonal + query_count)),
            diagonal + static_cast<Index>(min(right, key_count - diagonal))};
  }

  [[nodiscard]] bool has_lengths_on_device() const {
    return queries.ends.present() || keys.ends.present() || keys.lengths.present();
  }
  [[nodiscard]] bool is_v_in_k() const {
    return v.first == k.first && (kv_heads == 1 || v.head_bytes == k.head_bytes) && value_size <= head_size;
  }
  /// Whether the largest dot product makes the largest score, in FP32 too.
  [[nodiscard]] bool has_ordinary_scale() const { return scale > 1e-30 && scale < 1e30; }

  void write_key(PlanKey& key) const {
    for (const Sequences* tokens : {&queries, &keys}) {
      key.add(tokens->form, tokens->count, tokens->batches, tokens->rows, tokens->capacity, tokens->lengths.present());
    }
    for (const Heads* array : {&q, &k, &v, &o}) key.add(array->first, array->head_bytes);
    key.add(heads, kv_heads, head_size, value_size, left, right, top_left, mask.present(), is_v_in_k(),
            has_ordinary_scale(), softcap > largest_quick_cap);
  }

  static constexpr Operation operation{"attention", "an attention"};
  /// A table could not hold the lengths on the device, on which the best choice depends.
  [[nodiscard]] static std::optional<TuningLine> tuning_line() { return std::nullopt; }

  [[nodiscard]] bool empty() const { return queries.batches == 0 || queries.rows == 0; }

  /// Those of the four arrays, as if all of a cache were in use.
  [[nodiscard]] double bytes() const {
    const auto of = [&](const Sequences& tokens, std::int64_t count, const Heads& array) {
      return static_cast<double>(tokens.batches * tokens.rows) * static_cast<double>(count * (head_size + value_size)) *
             size_of(array.first.type);
    };
    return of(queries, heads, q) + of(keys, kv_heads, k);
  }
};

/// `o` and `lse` are inputs here.
struct AttentionBackwardProblem : AttentionProblem {
  struct Gradients {
    Heads o;
    Heads q;
    Heads k;
    Heads v;
    Heads lse;     // If present,
    Matrix sinks;  // and likewise.
  } gradients;

  void write_key(PlanKey& key) const {
    AttentionProblem::write_key(key);
    for (const Heads* array : {&gradients.o, &gradients.q, &gradients.k, &gradients.v})
      key.add(array->first, array->head_bytes);
  }

  static constexpr Operation operation{"attention_backward", "a backward pass of attention"};

  /// With no queries, the other gradients are still written, as zeros.
  [[nodiscard]] bool empty() const {
    return AttentionProblem::empty() && !gradients.sinks.present() && keys.batches * keys.rows == 0;
  }
};

struct MergeAttentionProblem {
  struct Part {
    Heads o;
    Heads lse;
  };

  Device device;
  std::int64_t batches = 0;
  std::int64_t rows = 0;
  std::int64_t heads = 0;
  std::int64_t value_size = 0;
  Part first;
  Part second;
  Part merged;
  CallLimits limits;

  void write_key(PlanKey& key) const { key.add(batches, rows, heads, value_size, merged.o.first.type); }

  static constexpr Operation operation{"merge_attention", "a merge of attention"};
  [[nodiscard]] static std::optional<TuningLine> tuning_line() { return std::nullopt; }

  [[nodiscard]] bool empty() const { return batches == 0 || rows == 0 || heads == 0; }
  [[nodiscard]] double bytes() const {
    return 3 * static_cast<double>(batches * rows * heads * value_size) * size_of(merged.o.first.type);
  }
};

}  // namespace estoc::detail
