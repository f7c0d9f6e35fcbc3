#include "ops/attention/cpu/tile.hpp"

#include <algorithm>

#include "ops/attention/reference/definition.hpp"

namespace estoc::detail::cpu {

float* Scratch::row(std::int64_t index) {
  // A vector that straddles two cache lines takes twice as long to load.
  const auto address = reinterpret_cast<std::uintptr_t>(numbers_.data());
  return numbers_.data() + -address % cache_line_bytes / sizeof(float) + index * pitch_;
}

ScoreTile::ScoreTile(const AttentionProblem& checked, const Routines& of_the_unit)
    : problem(checked),
      routines(of_the_unit),
      q(tile_queries, problem.head_size),
      q_transposed(problem.head_size, tile_queries),
      k(block_keys, problem.head_size),
      v(block_keys, problem.value_size),
      scores(block_keys, tile_queries),
      slopes(problem.softcap == 0 ? 0 : block_keys, tile_queries) {}

void ScoreTile::widen(const Matrix& matrix, const Region& region, Scratch& to, std::int64_t row) const {
  routines.f32.pack({.values = matrix}, region, {to.row(row), to.pitch(), routines.f32.tile_columns});
}

void ScoreTile::widen_queries(const Heads& array, std::int64_t features, Scratch& to) const {
  const TokenPlace first = place_of(0);
  for (std::int64_t query = 0; query < tile.queries(); query += tile.size()) {
    widen(array[tile.head_of(query)], {first.batch, first.row, 0, tile.size(), features}, to, query);
  }
}

void ScoreTile::transpose_queries(Scratch& from, std::int64_t features, Scratch& to) const {
  widen({from.row(), DType::f32, 0, 1, from.pitch()}, {0, 0, 0, features, tile.queries()}, to, 0);
}

void ScoreTile::load_queries(const QueryTile& next) {
  tile = next;
  widen_queries(problem.q, problem.head_size, q);
  transpose_queries(q, problem.head_size, q_transposed);
  if (tile.sequence == problem.queries.count) return;  // The tail has no scale, and sees no keys.
  const auto scale = static_cast<float>(problem.scale * problem.k_scale.of(tile.sequence, tile.kv_head));
  std::for_each(q_transposed.row(), q_transposed.row(problem.head_size), [=](float& number) { number *= scale; });
}

void ScoreTile::load_keys(const TokenRun& next) {
  block = next;
  for (std::int64_t key = 0; key < block.size();) {
    const TokenPlace place = problem.keys.place(block.sequence, block.tokens.begin + key);
    const std::int64_t rows = min(block.size() - key, problem.keys.rows - place.row);  // To the end of a page.
    widen(problem.k[block.kv_head], {place.batch, place.row, 0, rows, problem.head_size}, k, key);
    widen(problem.v[block.kv_head], {place.batch, place.row, 0, rows, problem.value_size}, v, key);
    key += rows;
  }
}

void ScoreTile::multiply(const Numbers<float>& a, Scratch& b, Scratch& sums,
                         std::array<std::int64_t, 3> rows_columns_depth, bool adds) const {
  const auto [rows, columns, depth] = rows_columns_depth;
  routines.f32.multiply_by_outer_products({1, rows, columns, depth, a, b.numbers(), sums.numbers(), adds});
}

void ScoreTile::score() {
  multiply(k.numbers(), q_transposed, scores, {block.size(), tile.queries(), problem.head_size}, false);
  if (problem.softcap != 0) {
    routines.attention.soft_cap(columns_of(scores, block.size()), static_cast<float>(problem.softcap), slopes.row());
  }
  sees_a_key.fill(true);
  if (problem.mask.present()) apply_mask();
  hide_outside_band();
}

void ScoreTile::hide_outside_band() {
  const Band band = problem.band(tile.sequence);
  if (band.keys_of({tile.tokens.end - 1, tile.tokens.end}).begin <= block.tokens.begin &&
      band.keys_of({tile.tokens.begin, tile.tokens.begin + 1}).end >= block.tokens.end) {
    return;
  }
  for (std::int64_t key = 0; key < block.size(); ++key) {
    const TokenRange seeing = band.queries_of({block.tokens.begin + key, block.tokens.begin + key + 1});
    const auto column = [&](std::int64_t token) {
      return std::clamp<std::int64_t>(token - tile.tokens.begin, 0, tile.size());
    };
    for (float* head = scores.row(key); head < scores.row(key) + tile.queries(); head += tile.size()) {
      std::fill(head, head + column(seeing.begin), -HUGE_VALF);
      std::fill(head + column(seeing.end), head + tile.size(), -HUGE_VALF);
    }
  }
}

void ScoreTile::apply_mask() {
  const Band band = problem.band(tile.sequence);
  std::array<bool, block_keys> is_seen{};
  for (std::int64_t query = 0; query < tile.queries(); ++query) {
    const Matrix mask = problem.mask[tile.head_of(query)];
    const std::int64_t token = tile.token_of(query);
    const TokenRange in_band = band.keys_of({token, token + 1});
    float* const column = scores.row() + query;
    bool sees = false;
    for (std::int64_t key = 0; key < block.size(); ++key) {
      const float added = mask_term(mask, tile.sequence, token, block.tokens.begin + key);
      const bool counts = added != -HUGE_VALF && in_band.holds(block.tokens.begin + key);
      column[key * tile_queries] = counts ? column[key * tile_queries] + added : -HUGE_VALF;
      is_seen[key] |= counts;
      sees |= counts;
    }
    sees_a_key[query] = sees;
  }
  for (std::int64_t key = 0; key < block.size(); ++key) {
    if (is_seen[key]) continue;
    k.clear({key, key + 1});
    v.clear({key, key + 1});
  }
}

void ScoreTile::write_row(const Matrix& to, TokenPlace place, const float* from, std::int64_t step,
                          std::int64_t features, float factor) {
  visit_float_type(to.type, [&]<class T>(T) {
    T* const row = &to.at<T>(place.batch, place.row, 0);
    for (std::int64_t i = 0; i < features; ++i) row[i * to.column_stride] = static_cast<T>(factor * from[i * step]);
  });
}

}  // namespace estoc::detail::cpu
