// What the host tells attention's GPU kernels.
#pragma once

#include <estoc/numeric/device/fast_divisor.hpp>

#include "ops/attention/cuda/rows.hpp"
#include "ops/attention/problem.hpp"

namespace estoc::detail {

/// The kernels count tokens in 32 bits, with room to add a diagonal.
inline constexpr int most_tokens = (1 << 30) - (1 << 10);

/// The tokens that a CTA keeps. It streams the others past them.
enum class Side : std::uint8_t { queries, keys };

ESTOC_HOST_DEVICE const Sequences& sequences_of(const AttentionProblem& problem, Side side) {
  return side == Side::queries ? problem.queries : problem.keys;
}

ESTOC_HOST_DEVICE Side other_than(Side side) { return side == Side::queries ? Side::keys : Side::queries; }

/// How the tokens that a CTA keeps are cut into tiles.
/// Heads that share a KV head share a tile, whose row r is token r / `heads` and head r % `heads` of it.
struct Tiling {
  FastDivisor<std::uint32_t> heads;
  FastDivisor<std::uint32_t> tokens;
  FastDivisor<std::uint32_t> head_tiles;
  FastDivisor<std::uint32_t> group;  // The query heads of one KV head.
  FastDivisor<std::uint32_t> page;
  FastDivisor<std::uint32_t> sequence_tiles;  // Unless the sequences are packed.
  std::uint32_t tiles = 0;                    // In all. For packed sequences that is a bound, and some are empty.
  /// Unequal tiles go longest first, in sections of as many heads as have so many tokens to read from L2.
  std::uint32_t section_tokens = 0;
  bool descends = true;  // A sequence's last tile goes first. Under a causal mask, the last queries see the most keys.
};

struct ScoreScales {
  float scale = 1;
  float softcap = 0;
  float scale_over_cap = 0;

  ScoreScales() = default;
  explicit ScoreScales(const AttentionProblem& problem)
      : scale(static_cast<float>(problem.scale)),
        softcap(static_cast<float>(problem.softcap)),
        scale_over_cap(problem.softcap > 0 ? static_cast<float>(problem.scale / problem.softcap) : 0) {}
};

struct AttentionOutput {
  HeadRows o;
  HeadRows lse;  // If present.
};

/// What a CTA leaves for the merge about the tile of which it had a later piece.
struct SplitTile {
  Place place;
  int first_head = 0;
  int tokens = 0;  // 0 if there is no such tile.
  int leader = 0;  // The CTA that had the first piece.
  int followers = 0;
};

inline constexpr int largest_cluster = 16;

/// How the tiles, and each one's keys, are shared out.
struct Sharing {
  std::uint32_t* counter = nullptr;  // It is 0, and CTAs draw tiles from it. Without one, tiles are dealt in turn.
  /// Each CTA's first tile is drawn too. A tile may then wait for earlier ones, since CTAs that are running have them.
  bool draws_first = false;
  /// The CTAs that share each tile's keys equally. They are a cluster, unless they write `pieces`.
  FastDivisor<std::uint32_t> sharers;
  /// Stream-K, unless this is 0. A worker is a CTA for each tile of heads, and these read the same tokens together.
  int workers = 0;
  SplitTile* split_tiles = nullptr;  // One for each CTA, if there are pieces.
  AttentionOutput pieces;            // Batch 2 c is CTA c's piece as a follower, and the next is that as a leader.

  [[nodiscard]] ESTOC_HOST_DEVICE int cluster() const {
    return split_tiles == nullptr ? static_cast<int>(sharers.divisor()) : 1;
  }
};

struct ForwardParams {
  AttentionProblem problem;
  Tiling tiling;
  Sharing sharing;
  ScoreScales scales;
  HeadRows q;
  HeadRows k;
  HeadRows v;
  AttentionOutput output;
};

/// What the gradient of a softmax needs of its whole row.
struct alignas(8) RowTerms {
  float lse = 0;
  float delta = 0;  // The dot product of o and its gradient, less the gradient of lse.
};

/// One pass keeps the tokens of one side, and `tiling` is of those.
struct BackwardParams {
  AttentionProblem problem;
  Tiling tiling;
  Sharing sharing;
  ScoreScales scales;
  HeadRows q;
  HeadRows k;
  HeadRows v;
  HeadRows d_o;
  HeadRows d_q;
  HeadRows d_k;
  HeadRows d_v;
  HeadRows row_terms;  // A `RowTerms` for each query and head. Those of one head are contiguous.
};

}  // namespace estoc::detail
