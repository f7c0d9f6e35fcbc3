// The backward pass on the CPU. It goes through the scores twice, by tiles of queries and then by blocks of keys, so
// that each gradient has one owner, and neither its bits nor the scratch memory depend on the threads or the lengths.
#include "ops/attention/cpu/tile.hpp"
#include "ops/attention/reference/definition.hpp"

namespace estoc::detail::cpu {
namespace {

class BackwardPass : ScoreTile {
 public:
  BackwardPass(const AttentionBackwardProblem& checked, const Routines& of_the_unit)
      : ScoreTile(checked, of_the_unit),
        gradients_(checked.gradients),
        o_(tile_queries, problem.value_size),
        d_o_(tile_queries, problem.value_size),
        d_o_transposed_(problem.value_size, tile_queries),
        d_scores_(block_keys, tile_queries),
        d_q_transposed_(problem.head_size, tile_queries),
        d_k_(block_keys, problem.head_size),
        d_v_(block_keys, problem.value_size) {}

  void run_queries(const QueryTile& next) {
    load_tile(next);
    d_q_transposed_.clear({0, problem.head_size});
    for_each_block([&] {
      differentiate();
      multiply(k.transposed(), d_scores_, d_q_transposed_, {problem.head_size, tile.queries(), block.size()}, true);
    });
    for (std::int64_t query = 0; query < tile.queries(); ++query) {
      write_row(gradients_.q[tile.head_of(query)], place_of(query), d_q_transposed_.row() + query, tile_queries,
                problem.head_size, static_cast<float>(problem.scale));
    }
  }

  void run_keys(const TokenRun& run) {
    d_k_.clear({0, run.size()});
    d_v_.clear({0, run.size()});
    const Band band = problem.band(run.sequence);
    QueryTile::for_each(problem, {run.sequence, run.kv_head, band.queries_of(run.tokens)}, [&](const QueryTile& next) {
      load_tile(next);
      // A mask may have cleared some keys for the tile before.
      load_keys({run.sequence, run.kv_head, {run.tokens.begin, min(run.tokens.end, band.keys)}});
      score();
      differentiate();
      clear_blind_queries();
      multiply(scores.numbers(), d_o_, d_v_, {block.size(), problem.value_size, tile.queries()}, true);
      multiply(d_scores_.numbers(), q, d_k_, {block.size(), problem.head_size, tile.queries()}, true);
    });
    for (std::int64_t key = 0; key < run.size(); ++key) {
      const TokenPlace place = problem.keys.place(run.sequence, run.tokens.begin + key);
      write_row(gradients_.k[run.kv_head], place, d_k_.row(key), 1, problem.head_size,
                static_cast<float>(problem.scale));
      write_row(gradients_.v[run.kv_head], place, d_v_.row(key), 1, problem.value_size, 1);
    }
  }

 private:
  void load_tile(const QueryTile& next) {
    load_queries(next);
    widen_queries(problem.o, problem.value_size, o_);
    widen_queries(gradients_.o, problem.value_size, d_o_);
    transpose_queries(d_o_, problem.value_size, d_o_transposed_);
    // A batch of dot products, one for each query.
    routines.f32.multiply_by_dot_products({tile.queries(),
                                           1,
                                           1,
                                           problem.value_size,
                                           {o_.row(), o_.pitch(), 0, 1},
                                           {d_o_.row(), d_o_.pitch(), 1, 0},
                                           {deltas_.data(), 1, 0, 1}});
    for (std::int64_t query = 0; query < tile.queries(); ++query) {
      const std::int64_t head = tile.head_of(query);
      const TokenPlace place = place_of(query);
      lse_[query] = problem.lse[head].at<float>(place.batch, place.row, 0);
      if (gradients_.lse.present()) deltas_[query] -= load<float>(gradients_.lse[head], place.batch, place.row, 0);
    }
  }

  /// `scores` then holds the probabilities.
  void differentiate() {
    multiply(v.numbers(), d_o_transposed_, d_scores_, {block.size(), tile.queries(), problem.value_size}, false);
    routines.attention.differentiate(columns_of(scores, block.size()), d_scores_.row(), lse_.data(), deltas_.data(),
                                     problem.softcap == 0 ? nullptr : slopes.row());
  }

  /// Padding may hold NaN, which a weight of 0 would let through.
  void clear_blind_queries() {
    for (std::int64_t query = 0; query < tile.queries(); ++query) {
      if (sees_a_key[query]) continue;
      q.clear({query, query + 1});
      d_o_.clear({query, query + 1});
    }
  }

  const AttentionBackwardProblem::Gradients& gradients_;
  Scratch o_;
  Scratch d_o_;
  Scratch d_o_transposed_;
  Scratch d_scores_;
  Scratch d_q_transposed_;
  Scratch d_k_;
  Scratch d_v_;
  std::array<float, tile_queries> lse_{};
  std::array<float, tile_queries> deltas_{};
};

}  // namespace

void attend(const AttentionBackwardProblem& problem, const Routines& routines) {
  share_out_runs<BackwardPass>(problem, routines, problem.queries, QueryTile::most_tokens(problem),
                               [&](BackwardPass& pass, const TokenRun& run) {
                                 QueryTile::for_each(problem, run,
                                                     [&](const QueryTile& tile) { pass.run_queries(tile); });
                               });
  share_out_runs<BackwardPass>(problem, routines, problem.keys, block_keys,
                               [](BackwardPass& pass, const TokenRun& run) { pass.run_keys(run); });
  if (!problem.gradients.sinks.present()) return;
  share_out(problem.heads, thread_count(problem.limits.max_threads, problem.heads),
            [&](std::int64_t head, int /*thread*/) { AttentionBackwardDefinition::sink_gradient(problem, head); });
}

}  // namespace estoc::detail::cpu
