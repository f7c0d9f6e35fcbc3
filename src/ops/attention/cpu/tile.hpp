// What both passes do with a tile of queries and a block of keys: widen them, multiply them, and mask the scores.
#pragma once

#include <array>
#include <vector>

#include "cpu/routines.hpp"
#include "cpu/threads.hpp"
#include "ops/attention/problem.hpp"

namespace estoc::detail::cpu {

/// With `tile_queries`, it keeps a tile's scores in L1. Every unit's tiles divide it.
inline constexpr std::int64_t block_keys = 96;

/// Some tokens of a sequence, for one KV head.
struct TokenRun {
  std::int64_t sequence = 0;
  std::int64_t kv_head = 0;
  TokenRange tokens;

  [[nodiscard]] std::int64_t size() const { return tokens.end - tokens.begin; }
};

/// Heads that share a KV head share a tile, so that decoding reads a cache once. Its queries are head after head.
struct QueryTile : TokenRun {
  TokenRange heads;

  [[nodiscard]] std::int64_t queries() const { return size() * (heads.end - heads.begin); }
  [[nodiscard]] std::int64_t head_of(std::int64_t query) const { return heads.begin + query / size(); }
  [[nodiscard]] std::int64_t token_of(std::int64_t query) const { return tokens.begin + query % size(); }

  static std::int64_t most_tokens(const AttentionProblem& problem) { return max(tile_queries / problem.group(), 1); }

  /// Calls `visit` with each tile of a run of any length.
  template <class Visit>
  static void for_each(const AttentionProblem& problem, const TokenRun& run, Visit visit) {
    const std::int64_t last_head = (run.kv_head + 1) * problem.group();
    for (std::int64_t token = run.tokens.begin; token < run.tokens.end; token += most_tokens(problem)) {
      const TokenRun own{run.sequence, run.kv_head, {token, min(token + most_tokens(problem), run.tokens.end)}};
      for (std::int64_t head = last_head - problem.group(); head < last_head; head += tile_queries) {
        visit(QueryTile{own, {head, min(head + tile_queries, last_head)}});
      }
    }
  }
};

/// A matrix of floats in a thread's scratch memory, with the room past its edges that packing writes to.
class Scratch {
 public:
  Scratch(std::int64_t rows, std::int64_t columns)
      : pitch_(round_up(columns, 32)), numbers_((rows + 4) * pitch_ + cache_line_bytes) {}

  [[nodiscard]] std::int64_t pitch() const { return pitch_; }
  [[nodiscard]] float* row(std::int64_t index = 0);
  [[nodiscard]] Numbers<float> numbers() { return {row(), 0, pitch_, 1}; }
  [[nodiscard]] Numbers<float> transposed() { return {row(), 0, 1, pitch_}; }
  void clear(TokenRange rows) { std::fill(row(rows.begin), row(rows.end), 0.0F); }

 private:
  std::int64_t pitch_;
  std::vector<float> numbers_;
};

/// One thread's state. The scores are transposed: a row for each key.
class ScoreTile {
 public:
  ScoreTile(const AttentionProblem& checked, const Routines& of_the_unit);

 protected:
  void load_queries(const QueryTile& next);
  void load_keys(const TokenRun& next);
  /// Of the loaded queries and keys. Those that a mask hides from all of the others become zeros, since a weight of 0
  /// would let NaN through.
  void score();

  /// `sums`, which is `rows` by `columns`, gets or adds the product of `a` and `b`.
  void multiply(const Numbers<float>& a, Scratch& b, Scratch& sums, std::array<std::int64_t, 3> rows_columns_depth,
                bool adds) const;
  void widen_queries(const Heads& array, std::int64_t features, Scratch& to) const;
  void transpose_queries(Scratch& from, std::int64_t features, Scratch& to) const;
  /// Writes `features` numbers, which lie `step` apart, times `factor`.
  static void write_row(const Matrix& to, TokenPlace place, const float* from, std::int64_t step, std::int64_t features,
                        float factor);

  [[nodiscard]] TokenPlace place_of(std::int64_t query) const {
    return problem.queries.place(tile.sequence, tile.token_of(query));
  }
  [[nodiscard]] QueryColumns columns_of(Scratch& scratch, std::int64_t rows) const {
    return {scratch.row(), rows, tile.queries()};
  }

  /// Calls `visit` after scoring each block of the keys that the loaded queries see.
  template <class Visit>
  void for_each_block(Visit visit) {
    const TokenRange seen = problem.band(tile.sequence).keys_of(tile.tokens);
    for (std::int64_t key = seen.begin; key < seen.end; key += block_keys) {
      load_keys({tile.sequence, tile.kv_head, {key, min(key + block_keys, seen.end)}});
      score();
      visit();
    }
  }

  // NOLINTBEGIN(misc-non-private-member-variables-in-classes)
  const AttentionProblem& problem;
  const Routines& routines;
  QueryTile tile;
  TokenRun block;
  Scratch q;
  Scratch q_transposed;  // Times the scale.
  Scratch k;
  Scratch v;
  Scratch scores;
  Scratch slopes;
  std::array<bool, tile_queries> sees_a_key{};  // Of this block.
                                                // NOLINTEND(misc-non-private-member-variables-in-classes)

 private:
  void widen(const Matrix& matrix, const Region& region, Scratch& to, std::int64_t row) const;
  void hide_outside_band();
  void apply_mask();
};

/// Gives each thread a `Pass`, and calls `visit(pass, run)` for runs of `size` tokens that cover every row of `tokens`.
template <class Pass, class P, class Visit>
void share_out_runs(const P& problem, const Routines& routines, const Sequences& tokens, std::int64_t size,
                    Visit visit) {
  TaskNumbers numbers;
  for (std::int64_t sequence = 0; sequence < tokens.count_with_tail(); ++sequence) {
    numbers.add_part(ceil_div(tokens.room(sequence), size) * problem.kv_heads);
  }
  if (numbers.total() == 0) return;
  const int threads = thread_count(problem.limits.max_threads, numbers.total());
  std::vector<Pass> passes(threads, Pass(problem, routines));
  const auto run_task = [&](std::int64_t number, int thread) {
    const auto [part, index] = numbers.locate(number);
    const auto sequence = static_cast<std::int64_t>(part);
    const std::int64_t room = tokens.room(sequence);
    const std::int64_t first = index % ceil_div(room, size) * size;
    visit(passes[thread], TokenRun{sequence, index / ceil_div(room, size), {first, min(first + size, room)}});
  };
  share_out(numbers.total(), threads, run_task, true);
}

void attend(const AttentionProblem& problem, const Routines& routines);
void attend(const AttentionBackwardProblem& problem, const Routines& routines);

}  // namespace estoc::detail::cpu
