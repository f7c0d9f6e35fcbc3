// What attention, its gradients and a merge mean, on either device. Each definition is `tasks` independent pieces of
// work, none of which needs memory that grows with a length or a head's size.
#pragma once

#include <cmath>

#include <estoc/detail/element.hpp>

#include "ops/attention/problem.hpp"

namespace estoc::detail {

inline constexpr double no_score = -HUGE_VAL;

/// One head of one token.
struct HeadToken {
  std::int64_t sequence = 0;
  std::int64_t index = 0;
  std::int64_t head = 0;
  TokenPlace place;

  ESTOC_HOST_DEVICE static HeadToken of(const Sequences& tokens, std::int64_t sequence, std::int64_t index,
                                        std::int64_t head) {
    return {sequence, index, head, tokens.place(sequence, index)};
  }

  [[nodiscard]] ESTOC_HOST_DEVICE double read(const Heads& array, std::int64_t feature = 0) const {
    return load<double>(array[head], place.batch, place.row, feature);
  }
  ESTOC_HOST_DEVICE void write(const Heads& array, std::int64_t feature, double value) const {
    store(array[head], place.batch, place.row, feature, value);
  }
};

/// A few features of one row of an output. Every output is a weighted sum of some other array's rows.
class RowPiece {
 public:
  static constexpr int width = 16;

  ESTOC_HOST_DEVICE static std::int64_t count(const Sequences& tokens, std::int64_t heads, std::int64_t features) {
    return tokens.batches * tokens.rows * heads * ceil_div(features, width);
  }

  ESTOC_HOST_DEVICE RowPiece(const Sequences& tokens, std::int64_t heads, std::int64_t features, std::int64_t number) {
    const std::int64_t pieces = ceil_div(features, width);
    const std::int64_t row = number / pieces / heads;
    first_ = number % pieces * width;
    size_ = min(features - first_, width);
    token_.head = number / pieces % heads;
    token_.place = {row / tokens.rows, row % tokens.rows};
    token_.sequence = tokens.sequence_at(token_.place, token_.index);
  }

  [[nodiscard]] ESTOC_HOST_DEVICE const HeadToken& token() const { return token_; }
  [[nodiscard]] ESTOC_HOST_DEVICE TokenRange range() const { return {token_.index, token_.index + 1}; }
  [[nodiscard]] ESTOC_HOST_DEVICE bool is_first() const { return first_ == 0; }

  /// The sums so far are multiplied by `kept`.
  ESTOC_HOST_DEVICE void add(double weight, const HeadToken& other, const Heads& array, double kept = 1) {
    ESTOC_NO_UNROLL
    for (std::int64_t i = 0; i < size_; ++i) sums_[i] = kept * sums_[i] + weight * other.read(array, first_ + i);
  }

  ESTOC_HOST_DEVICE void write(const Heads& array, double factor) const {
    ESTOC_NO_UNROLL
    for (std::int64_t i = 0; i < size_; ++i) token_.write(array, first_ + i, factor * sums_[i]);
  }

 private:
  HeadToken token_;
  std::int64_t first_ = 0;
  std::int64_t size_ = 0;
  double sums_[width] = {};
};

ESTOC_HOST_DEVICE double dot_of_rows(const HeadToken& a, const Heads& of_a, const HeadToken& b, const Heads& of_b,
                                     std::int64_t features) {
  double sum = 0;
  ESTOC_NO_UNROLL
  for (std::int64_t i = 0; i < features; ++i) sum += a.read(of_a, i) * b.read(of_b, i);
  return sum;
}

/// What the mask adds to a score.
ESTOC_HOST_DEVICE float mask_term(const Matrix& mask, std::int64_t sequence, std::int64_t query, std::int64_t key) {
  if (mask.type != DType::u8) return load<float>(mask, sequence, query, key);
  return mask.at<std::uint8_t>(sequence, query, key) != 0 ? 0 : -HUGE_VALF;
}

/// Of a query and a key in its band.
struct Score {
  double value = no_score;
  double slope = 0;  // By their dot product.

  ESTOC_HOST_DEVICE Score(const AttentionProblem& problem, const HeadToken& query, const HeadToken& key) {
    const double added =
        problem.mask.present() ? mask_term(problem.mask[query.head], query.sequence, query.index, key.index) : 0;
    if (added == no_score) return;
    slope = problem.scale * problem.k_scale.of(key.sequence, key.head);
    value = slope * dot_of_rows(query, problem.q, key, problem.k, problem.head_size);
    if (problem.softcap != 0) {
      const double share = std::tanh(value / problem.softcap);
      value = problem.softcap * share;
      slope *= 1 - share * share;
    }
    value += added;
  }
};

struct AttentionDefinition {
  using Problem = AttentionProblem;

  ESTOC_HOST_DEVICE static std::int64_t tasks(const Problem& problem) {
    return RowPiece::count(problem.queries, problem.heads, problem.value_size);
  }

  ESTOC_HOST_DEVICE static void run(const Problem& problem, std::int64_t task) {
    RowPiece piece(problem.queries, problem.heads, problem.value_size, task);
    const HeadToken& query = piece.token();
    const std::int64_t kv_head = query.head / problem.group();
    double largest = problem.sinks.present() ? load<double>(problem.sinks, 0, 0, query.head) : no_score;
    double sum = largest == no_score ? 0 : 1;
    double v_scale = 0;
    const TokenRange seen = problem.band(query.sequence).keys_of(piece.range());
    for (std::int64_t index = seen.begin; index < seen.end; ++index) {
      const HeadToken key = HeadToken::of(problem.keys, query.sequence, index, kv_head);
      const double score = Score(problem, query, key).value;
      if (score == no_score) continue;
      const double next = max(largest, score);
      const double kept = std::exp(largest - next);
      const double weight = std::exp(score - next);
      piece.add(weight, key, problem.v, kept);
      sum = kept * sum + weight;
      largest = next;
      v_scale = problem.v_scale.of(query.sequence, kv_head);
    }
    piece.write(problem.o, sum == 0 ? 0 : v_scale / sum);
    if (problem.lse.present() && piece.is_first()) query.write(problem.lse, 0, largest + std::log(sum));
  }
};

/// The tasks are the pieces of dq, of dk and of dv, and then the sinks.
struct AttentionBackwardDefinition {
  using Problem = AttentionBackwardProblem;

  ESTOC_HOST_DEVICE static std::int64_t tasks(const Problem& problem) {
    return of_queries(problem) + of_keys(problem, problem.head_size) + of_keys(problem, problem.value_size) +
           (problem.gradients.sinks.present() ? problem.heads : 0);
  }

  ESTOC_HOST_DEVICE static void run(const Problem& problem, std::int64_t task) {
    if (task < of_queries(problem)) return query_gradient(problem, task);
    task -= of_queries(problem);
    ESTOC_NO_UNROLL
    for (int of_v = 0; of_v < 2; ++of_v) {
      const std::int64_t features = of_v == 1 ? problem.value_size : problem.head_size;
      if (task < of_keys(problem, features)) {
        return key_gradient(problem, RowPiece(problem.keys, problem.kv_heads, features, task), of_v == 1);
      }
      task -= of_keys(problem, features);
    }
    sink_gradient(problem, task);
  }

  ESTOC_HOST_DEVICE static void sink_gradient(const Problem& problem, std::int64_t head) {
    const auto sink = load<double>(problem.sinks, 0, 0, head);
    double sum = 0;
    for (std::int64_t sequence = 0; sequence < problem.queries.count && sink != no_score; ++sequence) {
      for (std::int64_t index = 0; index < problem.queries.length(sequence); ++index) {
        const HeadToken query = HeadToken::of(problem.queries, sequence, index, head);
        sum -= probability(problem, query, sink) * delta(problem, query);
      }
    }
    store(problem.gradients.sinks, 0, 0, head, sum);
  }

 private:
  ESTOC_HOST_DEVICE static std::int64_t of_queries(const Problem& problem) {
    return RowPiece::count(problem.queries, problem.heads, problem.head_size);
  }
  ESTOC_HOST_DEVICE static std::int64_t of_keys(const Problem& problem, std::int64_t features) {
    return RowPiece::count(problem.keys, problem.kv_heads, features);
  }

  /// Under a huge added mask, lse's rounding alone could take it far above 1.
  ESTOC_HOST_DEVICE static double probability(const Problem& problem, const HeadToken& query, double score) {
    const double exponent = score - query.read(problem.lse);
    return exponent > 0 ? 1 : std::exp(exponent);
  }

  /// What the softmax's gradient takes from that of each probability.
  ESTOC_HOST_DEVICE static double delta(const Problem& problem, const HeadToken& query) {
    return dot_of_rows(query, problem.gradients.o, query, problem.o, problem.value_size) -
           (problem.gradients.lse.present() ? query.read(problem.gradients.lse) : 0);
  }

  ESTOC_HOST_DEVICE static double dot_gradient(const Problem& problem, const HeadToken& query, const HeadToken& key,
                                               const Score& score) {
    const double of_probability = dot_of_rows(query, problem.gradients.o, key, problem.v, problem.value_size);
    return probability(problem, query, score.value) * (of_probability - delta(problem, query)) * score.slope;
  }

  ESTOC_HOST_DEVICE static void query_gradient(const Problem& problem, std::int64_t task) {
    RowPiece piece(problem.queries, problem.heads, problem.head_size, task);
    const HeadToken& query = piece.token();
    const TokenRange seen = problem.band(query.sequence).keys_of(piece.range());
    for (std::int64_t index = seen.begin; index < seen.end; ++index) {
      const HeadToken key = HeadToken::of(problem.keys, query.sequence, index, query.head / problem.group());
      const Score score(problem, query, key);
      if (score.value != no_score) piece.add(dot_gradient(problem, query, key, score), key, problem.k);
    }
    piece.write(problem.gradients.q, 1);
  }

  ESTOC_HOST_DEVICE static void key_gradient(const Problem& problem, RowPiece piece, bool of_v) {
    const HeadToken& key = piece.token();
    const TokenRange seeing = problem.band(key.sequence).queries_of(piece.range());
    for (std::int64_t head = key.head * problem.group(); head < (key.head + 1) * problem.group(); ++head) {
      for (std::int64_t index = seeing.begin; index < seeing.end; ++index) {
        const HeadToken query = HeadToken::of(problem.queries, key.sequence, index, head);
        const Score score(problem, query, key);
        if (score.value == no_score) continue;
        piece.add(of_v ? probability(problem, query, score.value) : dot_gradient(problem, query, key, score), query,
                  of_v ? problem.gradients.o : problem.q);
      }
    }
    piece.write(of_v ? problem.gradients.v : problem.gradients.k, 1);
  }
};

struct MergeDefinition {
  using Problem = MergeAttentionProblem;

  ESTOC_HOST_DEVICE static std::int64_t tasks(const Problem& problem) {
    return RowPiece::count(tokens_of(problem), problem.heads, problem.value_size);
  }

  ESTOC_HOST_DEVICE static void run(const Problem& problem, std::int64_t task) {
    RowPiece piece(tokens_of(problem), problem.heads, problem.value_size, task);
    const HeadToken& token = piece.token();
    const double largest = max(token.read(problem.first.lse), token.read(problem.second.lse));
    double sum = 0;
    const auto add = [&](const Problem::Part& part) {
      const double lse = token.read(part.lse);
      if (lse == no_score) return;
      const double weight = std::exp(lse - largest);
      piece.add(weight, token, part.o);
      sum += weight;
    };
    add(problem.first);
    add(problem.second);
    piece.write(problem.merged.o, sum == 0 ? 0 : 1 / sum);
    if (piece.is_first()) token.write(problem.merged.lse, 0, largest + std::log(sum));
  }

 private:
  ESTOC_HOST_DEVICE static Sequences tokens_of(const Problem& problem) {
    return {.count = problem.batches, .batches = problem.batches, .rows = problem.rows};
  }
};

}  // namespace estoc::detail
