// The forward pass on the CPU: each tile of queries meets its keys block by block, with an online softmax.
#include <cmath>

#include <estoc/detail/element.hpp>

#include "ops/attention/cpu/tile.hpp"

namespace estoc::detail::cpu {
namespace {

class ForwardPass : ScoreTile {
 public:
  ForwardPass(const AttentionProblem& checked, const Routines& of_the_unit)
      : ScoreTile(checked, of_the_unit), outputs_(problem.value_size, tile_queries) {}

  void run(const QueryTile& next) {
    load_queries(next);
    start();
    for_each_block([&] {
      routines.attention.weigh(columns_of(scores, block.size()), maxima_.data(), sums_.data(),
                               columns_of(outputs_, problem.value_size));
      multiply(v.transposed(), scores, outputs_, {problem.value_size, tile.queries(), block.size()}, true);
    });
    finish();
  }

 private:
  /// A sink is a first key whose value is 0.
  void start() {
    outputs_.clear({0, problem.value_size});
    for (std::int64_t query = 0; query < tile.queries(); ++query) {
      maxima_[query] = problem.sinks.present() ? load<float>(problem.sinks, 0, 0, tile.head_of(query)) : -HUGE_VALF;
      sums_[query] = maxima_[query] == -HUGE_VALF ? 0 : 1;
    }
  }

  void finish() {
    const bool is_tail = tile.sequence == problem.queries.count;
    const auto v_scale = static_cast<float>(is_tail ? 1 : problem.v_scale.of(tile.sequence, tile.kv_head));
    for (std::int64_t query = 0; query < tile.queries(); ++query) {
      const std::int64_t head = tile.head_of(query);
      const TokenPlace place = place_of(query);
      write_row(problem.o[head], place, outputs_.row() + query, tile_queries, problem.value_size,
                sums_[query] == 0 ? 0 : v_scale / sums_[query]);
      if (!problem.lse.present()) continue;
      problem.lse[head].at<float>(place.batch, place.row, 0) = maxima_[query] + std::log(sums_[query]);
    }
  }

  Scratch outputs_;  // Transposed, like the scores.
  std::array<float, tile_queries> maxima_{};
  std::array<float, tile_queries> sums_{};
};

}  // namespace

void attend(const AttentionProblem& problem, const Routines& routines) {
  share_out_runs<ForwardPass>(problem, routines, problem.queries, QueryTile::most_tokens(problem),
                              [&](ForwardPass& pass, const TokenRun& run) {
                                QueryTile::for_each(problem, run, [&](const QueryTile& tile) { pass.run(tile); });
                              });
}

}  // namespace estoc::detail::cpu
