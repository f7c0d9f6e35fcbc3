// A small causal attention kernel from public parts only, as a check that they fit together.
#include <algorithm>
#include <cmath>

#include <estoc/tile.hpp>

#include "arch/harness.hpp"

namespace estoc::test {
namespace {

constexpr int batches = 2;
constexpr int heads = 3;
constexpr int length = 150;
constexpr int head_size = 64;
constexpr int tile_rows = 64;
constexpr int tiles_per_head = ceil_div(length, tile_rows);
constexpr float scale = 0.125F;

using Tile = SharedTile<bf16, tile_rows, head_size>;

struct Storage {
  Tile q;
  Tile k[2];
  Tile v[2];
  MessagePipeline<TileIndex, 1, warpgroup_warps> queries;
  Pipeline<2, warpgroup_warps> keys;
};

/// The tensors are [batch, token, head, d].
struct Arguments {
  arch::TensorMap q, k, v;
  GlobalTensor<float, 4> out;
  TileQueue queue;
};

/// A tile's `row` is its first query, and its `column` the head. A negative row says that there are no more.
ESTOC_DEVICE void produce(Storage& shared, const Arguments& arguments) {
  decltype(shared.queries)::Producer queries(shared.queries);
  decltype(shared.keys)::Producer keys(shared.keys);
  for (auto index = TileQueue::first(); arguments.queue.contains(index); index = arguments.queue.next()) {
    const int number = static_cast<int>(index);
    const TileIndex tile{number % tiles_per_head * tile_rows, number / tiles_per_head % heads,
                         number / tiles_per_head / heads};
    const auto corner = [&](int token) { return arch::Coord<4>{{0, token, tile.column, tile.batch}}; };
    load_tile(shared.q, arguments.q, corner(tile.row), queries.post(queries.acquire(), tile, Tile::bytes));
    for (int key = 0; key <= tile.row; key += tile_rows) {
      const int stage = keys.acquire();
      arch::Barrier& landed = keys.expect_bytes(stage, 2 * Tile::bytes);
      load_tile(shared.k[stage], arguments.k, corner(key), landed);
      load_tile(shared.v[stage], arguments.v, corner(key), landed);
    }
  }
  queries.post(queries.acquire(), {.row = -1});
}

ESTOC_DEVICE void consume(Storage& shared, const Arguments& arguments, int warp) {
  decltype(shared.queries)::Consumer queries(shared.queries);
  decltype(shared.keys)::Consumer keys(shared.keys);
  const auto larger = [](float a, float b) { return fmaxf(a, b); };
  const auto add = [](float a, float b) { return a + b; };
  for (TileIndex tile = queries.message(queries.wait()); tile.row >= 0; tile = queries.message(queries.wait())) {
    Accumulator<head_size> out;
    out.clear();
    RowValues<> largest{{-INFINITY, -INFINITY}};
    RowValues<> totals{};
    for (int key = 0; key <= tile.row; key += tile_rows) {
      const int stage = keys.wait();
      Accumulator<tile_rows> scores;
      start_product(scores, MmaOperand(shared.q), MmaOperand(shared.k[stage]), false);
      finish_product(scores);
      for_each_element(scores, [&](float& score, int row, int column) {
        score = key + column <= tile.row + 16 * warp + row ? score * (scale * 1.44269504F) : -INFINITY;
      });

      const RowValues<> maxima = reduce_rows(scores, larger);
      RowValues<> decay;
      for (int i = 0; i < 2; ++i) {
        decay[i] = arch::approximate_exp2(fminf(largest[i] - maxima[i], 0));
        largest[i] = fmaxf(largest[i], maxima[i]);
      }
      transform_rows(scores, largest, [](float score, float top) { return arch::approximate_exp2(score - top); });
      const RowValues<> shares = reduce_rows_in_lane(scores, add);
      for (int i = 0; i < 2; ++i) totals[i] = totals[i] * decay[i] + shares[i];
      scale_rows(out, decay);

      auto weights = to_register_operand<bf16>(scores);
      start_product(out, weights, MmaOperand(transposed(shared.v[stage])), true);
      finish_product(out);
      keys.release(stage);
    }
    queries.release(0);
    transform_rows(out, reduce_rows(totals, add), [](float value, float total) { return value / total; });
    const GlobalMatrix<float> head = arguments.out.matrix<1, 3>(tile.batch, tile.column);
    store_fragment<2>(tile_of<16, head_size>(head, tile.row / 16 + warp, 0), out);
  }
}

__global__ void attend(const __grid_constant__ Arguments arguments) {
  auto& shared = arch::shared_memory<Storage>();
  initialize_pipelines(shared.queries, shared.keys);
  if (const int warp = warp_index(); warp < warpgroup_warps) {
    consume(shared, arguments, warp);
  } else if (arch::elect_one()) {
    produce(shared, arguments);
  }
}

constexpr int token_stride = heads * head_size;
constexpr int elements = batches * length * token_stride;

double input(int operand, int element) { return small_integer(operand, element / head_size, element % head_size); }

/// One row of the result, for the query that starts at this element.
std::vector<double> expected_row(int query) {
  const int token = query / token_stride % length;
  std::vector<double> row(head_size);
  double total = 0;
  for (int key = query - token * token_stride; key <= query; key += token_stride) {
    double score = 0;
    for (int d = 0; d < head_size; ++d) score += input(0, query + d) * input(1, key + d);
    const double weight = std::exp(scale * score);
    total += weight;
    for (int d = 0; d < head_size; ++d) row[d] += weight * input(2, key + d);
  }
  for (double& value : row) value /= total;
  return row;
}

TEST(Attention, IsMadeFromPublicParts) {
  const auto values = [](int operand) { return tabulate<bf16>(elements, [=](int i) { return input(operand, i); }); };
  const DeviceArray<bf16> q(values(0));
  const DeviceArray<bf16> k(values(1));
  const DeviceArray<bf16> v(values(2));
  const DeviceArray<float> out(elements);
  const DeviceArray<std::uint32_t> counter(std::vector<std::uint32_t>{0});
  const auto map = [](const DeviceArray<bf16>& array) {
    const TmaTensor<4> tensor{
        array.data(), {head_size, length, heads, batches}, {1, token_stride, head_size, elements / batches}};
    return make_tensor_map(tensor, Tile::box());
  };
  const Arguments arguments{
      map(q),
      map(k),
      map(v),
      {out.data(), {batches, length, heads, head_size}, {elements / batches, token_stride, head_size, 1}},
      {counter.data(), batches * heads * tiles_per_head}};
  run(attend, {.grid = 4, .block = warpgroup_threads + warp_threads, .shared_bytes = sizeof(Storage)}, arguments);

  // Rounding to bf16 moves each weight by at most 2^-8 of itself, and no value is larger than 2.
  constexpr double tolerance = 2 * 0x1p-8 + 1e-5;
  const std::vector<float> actual = out.read();
  for (int query = 0; query < elements; query += head_size) {
    const std::vector<double> row = expected_row(query);
    for (int d = 0; d < head_size; ++d) ASSERT_NEAR(actual[query + d], row[d], tolerance) << "element " << query + d;
  }
}

}  // namespace
}  // namespace estoc::test
