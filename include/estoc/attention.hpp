// Attention: softmax(scale * Q K^T) V for each sequence and head, in memory that is linear in the lengths.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <estoc/allocator.hpp>
#include <estoc/candidate.hpp>
#include <estoc/view.hpp>

namespace estoc {

class TuningTable;

/// Of Lq queries and Lk keys, query i sees the keys up to i + Lk - Lq if the mask is aligned at the bottom right, as
/// decoding needs, and up to i if it is aligned at the top left, as in PyTorch.
enum class Causal : std::uint8_t { none, bottom_right, top_left };

/// How many keys a query sees on each side of the diagonal. A side with no value has no bound.
struct Window {
  std::optional<std::int64_t> left{};
  std::optional<std::int64_t> right{};
};

/// What the codes of an FP8 cache are multiplied by: a number, and any array of f32 that broadcasts to [B, Hkv].
struct CacheScale {
  double factor = 1;
  std::optional<View> of_heads{};
};

/// Fields are only ever added at the end. Those from `stream` to `allocator` are as in `GemmOptions`.
///
/// Ends, lengths and page numbers are s32 or s64, on the operands' device. The CPU refuses one that is out of range,
/// and a GPU clamps it.
struct AttentionOptions {
  std::optional<double> scale{};  ///< 1 / sqrt(d) unless given.
  Causal causal = Causal::none;
  Window window{};     ///< Around the diagonal that `causal` aligns, or the bottom right one if it is `none`.
  double softcap = 0;  ///< Unless it is 0, a scaled score s becomes softcap * tanh(s / softcap), before any mask.
  /// [H]: for each head, the score of one more key, which every query sees and whose value is 0.
  std::optional<View> sinks{};
  /// It broadcasts to [B, H, Lq, Lk]. In u8, a 0 hides its key. In f32, f16 or bf16, it is added to the scores.
  std::optional<View> mask{};
  /// [B]: where each sequence ends in a packed q of [tokens, H, d]. Tokens past the last end see no keys.
  std::optional<View> q_ends{};
  std::optional<View> k_ends{};     ///< Likewise for k and v.
  std::optional<View> k_lengths{};  ///< [B]: how many of each sequence's keys are in use.
  /// [B, n]. k and v are then [pages, page, Hkv, d], and key j of sequence b is row j % page of page
  /// `page_table[b, j / page]`. It needs `k_lengths`.
  std::optional<View> page_table{};
  CacheScale k_scale{};
  CacheScale v_scale{};
  Stream stream = nullptr;
  std::string kernel{};
  int max_threads = 0;
  int max_sms = 0;
  const TuningTable* tuning = nullptr;
  std::optional<std::span<std::byte>> workspace{};
  Allocator* allocator = nullptr;
};

inline constexpr std::int64_t most_head_size = 576;

/// q is [B, Lq, H, d], k is [B, Lk, Hkv, d], v is [B, Lk, Hkv, dv] and o is [B, Lq, H, dv], all with any strides.
///
///   estoc::attention(q, k, v, o, {.causal = estoc::Causal::bottom_right, .stream = stream});
///
/// Head h reads head h / (H / Hkv) of k and v. q and o are f32, f16 or bf16. k and v have q's type, or are FP8. A query
/// that sees no key gives 0. What lies in a key or value that no query sees never reaches a result.
void attention(const View& q, const View& k, const View& v, const View& o, const AttentionOptions& options = {});

/// Also writes the natural logarithm of each softmax's denominator, sinks included, or minus infinity if it has no
/// terms. `lse` is f32: [B, H, Lq] or, if q is packed, [H, tokens].
void attention(const View& q, const View& k, const View& v, const View& o, const View& lse,
               const AttentionOptions& options = {});

/// The gradient of each argument of the same name, and in its shape. Those of `o` and `lse` are read, and the others
/// are written. Each is f32, f16 or bf16.
struct AttentionGradients {
  View o;
  View q;
  View k;
  View v;
  std::optional<View> lse{};
  std::optional<View> sinks{};
};

/// Takes the arguments and results of `attention`, with no page table and no FP8. Every run gives the same bits.
void attention_backward(const View& q, const View& k, const View& v, const View& o, const View& lse,
                        const AttentionGradients& gradients, const AttentionOptions& options = {});

/// What `attention` wrote for some of the keys.
struct AttentionPart {
  View o;
  View lse;
};

/// Fields are only ever added at the end, and are as in `GemmOptions`.
struct MergeAttentionOptions {
  Stream stream = nullptr;
  std::string kernel{};
  int max_threads = 0;
  int max_sms = 0;
  const TuningTable* tuning = nullptr;
};

/// The attention of the same queries over the keys of both parts. Give any sinks to only one of them.
void merge_attention(const AttentionPart& first, const AttentionPart& second, const AttentionPart& merged,
                     const MergeAttentionOptions& options = {});

/// What the planner weighs for these arguments: those that can run, best first, then the refusals.
std::vector<Candidate> attention_candidates(const View& q, const View& k, const View& v, const View& o,
                                            const AttentionOptions& options = {});
std::vector<Candidate> attention_backward_candidates(const View& q, const View& k, const View& v, const View& o,
                                                     const View& lse, const AttentionGradients& gradients,
                                                     const AttentionOptions& options = {});
std::vector<Candidate> merge_attention_candidates(const AttentionPart& first, const AttentionPart& second,
                                                  const AttentionPart& merged,
                                                  const MergeAttentionOptions& options = {});

}  // namespace estoc
