// Attention's forward pass on Hopper, O = softmax(Q @ K^T / sqrt(d)) @ V, in BF16 for heads of 128. Each block stays
// resident and takes 128 queries of one head at a time. Two warps load by TMA, and two warpgroups with 64 queries each
// take turns at the tensor core, so that one's softmax runs during the other's products.
#include <estoc/tile/block_swizzle.hpp>
#include <estoc/tile/initialize_pipelines.hpp>
#include <estoc/tile/launch.hpp>
#include <estoc/tile/ping_pong.hpp>
#include <estoc/tile/register_operand.hpp>
#include <estoc/tile/rows.hpp>
#include <estoc/tile/staged_store.hpp>
#include <estoc/tile/tensor_map.hpp>

#include "attention_problem.hpp"

using namespace estoc;

namespace {

using example::head_size;
constexpr int tokens = 128;  // The queries of a tile, and the keys of a step.
constexpr int stages = 2;
constexpr int consumer_warps = tokens / wgmma_rows * warpgroup_warps;
constexpr int threads = consumer_warps * warp_threads + warpgroup_threads;
constexpr float scale = 0.12751743F;  // log2(e) / sqrt(head_size), since the hardware's exponential is in base 2.

using Tile = SharedTile<bf16, tokens, head_size>;
using Scores = Accumulator<tokens>;
using Output = Accumulator<head_size>;
using Store = StagedStore<64, 2>;
using Ring = Pipeline<stages, consumer_warps>;

struct Storage {
  Tile q[stages], k[stages], v[stages];
  Store stores[consumer_warps];
  Ring q_ring, k_ring, v_ring;
};

struct Parameters {
  arch::TensorMap q, k, v, o;           // A row is a token, with its heads side by side.
  BatchedSwizzle<LinearSwizzle> order;  // A row is a head, so blocks that run together find its keys in L2.
  int steps, last_step_keys;
};

/// Calls `visit(corner)` for each of this block's tiles of Q, which are also its tiles of O.
template <class Visit>
ESTOC_DEVICE void for_each_tile(const Parameters& parameters, Visit visit) {
  for (unsigned index = blockIdx.x; index < parameters.order.size(); index += gridDim.x) {
    const TileIndex tile = parameters.order(index);
    visit(arch::BoxOrigin{.column = tile.row * head_size, .row = tile.column * tokens, .batch = tile.batch});
  }
}

/// One thread fills one ring, with a tile's queries or with each step's keys or values. The last step goes first, so
/// that the only one that needs a mask lies outside the consumers' loop.
ESTOC_DEVICE void produce(const Parameters& parameters, const arch::TensorMap& map, Tile* tiles, Ring& ring,
                          bool loads_queries) {
  Ring::Producer producer(ring);
  for_each_tile(parameters, [&](arch::BoxOrigin corner) {
    ESTOC_NO_UNROLL
    for (int step = loads_queries ? 0 : parameters.steps - 1; step >= 0; --step) {
      if (!loads_queries) corner.row = step * tokens;
      const int stage = producer.acquire();
      load_tile(tiles[stage], map, corner, producer.expect_bytes(stage, Tile::bytes), {},
                loads_queries ? arch::Eviction::first : arch::Eviction::normal);
    }
  });
}

ESTOC_DEVICE float add(float first, float second) { return first + second; }

/// The softmax of a warp's 16 rows, over more and more keys.
struct OnlineSoftmax {
  RowValues<> shifts{{-INFINITY, -INFINITY}};  // A weight is 2 to the power of its scaled score less this.
  RowValues<> totals{};                        // This lane's share of the weights so far.

  /// Turns scores into weights, and returns the factors for whatever was summed with earlier ones.
  ESTOC_DEVICE RowValues<> weigh(Scores& scores) {
    const RowValues<> peaks = reduce_rows(scores, [](float first, float second) { return fmaxf(first, second); });
    RowValues<> factors;
    for (int i = 0; i < 2; ++i) {
      // Any shift gives the same result. One that moves only when a weight would pass 16 spares most rescaling.
      const float shift = peaks[i] * scale > shifts[i] + 4 ? peaks[i] * scale : shifts[i];
      factors[i] = arch::approximate_exp2(shifts[i] - shift);
      shifts[i] = shift;
    }
    transform_rows(scores, shifts, [](float x, float shift) { return arch::approximate_exp2(fmaf(x, scale, -shift)); });
    const RowValues<> added = reduce_rows_in_lane(scores, add);
    for (int i = 0; i < 2; ++i) totals[i] = fmaf(totals[i], factors[i], added[i]);
    return factors;
  }

  ESTOC_DEVICE void normalize(Output& o) const {
    const RowValues<> whole = reduce_rows(totals, add);
    scale_rows(o, {{arch::approximate_reciprocal(whole[0]), arch::approximate_reciprocal(whole[1])}});
  }
};

ESTOC_DEVICE void consume(const Parameters& parameters, Storage& shared, int warp) {
  Ring::Consumer q_ring(shared.q_ring);
  Ring::Consumer k_ring(shared.k_ring);
  Ring::Consumer v_ring(shared.v_ring);
  const PingPong turns(warp / warpgroup_warps);
  const MmaOperand<Tile> first_q(shared.q[0], warp / warpgroup_warps * wgmma_rows);
  const MmaOperand<Tile> k(shared.k[0]);
  const MmaOperand<Tile, arch::Major::mn> v(shared.v[0]);  // P @ V sums over the keys, which are its rows.

  for_each_tile(parameters, [&](arch::BoxOrigin corner) {
    OnlineSoftmax softmax;
    Scores scores;
    Output o;
    o.clear();
    const int q_stage = q_ring.wait();
    const MmaOperand<Tile> q = first_q.moved_by(sizeof(Tile), q_stage);
    int k_stage = k_ring.wait();
    start_product(scores, q, k.moved_by(sizeof(Tile), k_stage), false);
    finish_product(scores);
    k_ring.release(k_stage);
    for_each_element(scores, [&](float& score, int /*row*/, int key) {
      if (key >= parameters.last_step_keys) score = -INFINITY;
    });
    softmax.weigh(scores);
    RegisterOperand<bf16, tokens> weights = to_register_operand<bf16>(scores);
    if (parameters.steps > 1) k_stage = k_ring.wait();

    // A turn starts this step's Q @ K^T and the previous step's P @ V. The softmax needs only the first.
    ESTOC_NO_UNROLL
    for (int step = 1; step < parameters.steps; ++step) {
      turns.wait();
      start_product(scores, q, k.moved_by(sizeof(Tile), k_stage), false);
      const int v_stage = v_ring.wait();
      start_product(o, weights, v.moved_by(sizeof(Tile), v_stage), true);
      turns.pass();
      finish_product<1>(scores);
      k_ring.release(k_stage);
      const RowValues<> factors = softmax.weigh(scores);
      // With no branch here, ptxas would lift the wait for P @ V above the exponentials.
      if (step + 1 < parameters.steps) k_stage = k_ring.wait();
      finish_product(o);
      pin(weights);
      v_ring.release(v_stage);
      weights = to_register_operand<bf16>(scores);
      if (__any_sync(~0U, factors[0] != 1 || factors[1] != 1)) scale_rows(o, factors);
    }
    q_ring.release(q_stage);

    const int v_stage = v_ring.wait();
    start_product(o, weights, v.moved_by(sizeof(Tile), v_stage), true);
    finish_product(o);
    pin(weights);
    v_ring.release(v_stage);
    softmax.normalize(o);
    corner.row += warp * Output::rows;
    shared.stores[warp].store<bf16>(parameters.o, corner, o);
  });
  shared.stores[warp].finish();
}

__global__ void __launch_bounds__(threads, 1) attention_kernel(const __grid_constant__ Parameters parameters) {
  Storage& shared = arch::shared_memory<Storage>();
  const int warp = warp_index();
  initialize_pipelines(shared.q_ring, shared.k_ring, shared.v_ring);
  arch::wait_for_previous_kernel();
  arch::allow_next_kernel();
  if (warp < consumer_warps) {
    arch::grow_registers<232>();
    return consume(parameters, shared, warp);
  }
  arch::shrink_registers<40>();
  if (!arch::elect_one()) return;
  if (warp == consumer_warps) produce(parameters, parameters.q, shared.q, shared.q_ring, true);
  if (warp == consumer_warps + 1) produce(parameters, parameters.k, shared.k, shared.k_ring, false);
  if (warp == consumer_warps + 2) produce(parameters, parameters.v, shared.v, shared.v_ring, false);
}

arch::TensorMap map_of(const example::Heads& x, Box box) {
  return make_tensor_map({x.data, x.extents[1], x.extents[2], x.strides[1], x.extents[0], x.strides[0]}, box);
}

void attend(const example::AttentionOperands& operands, cudaStream_t stream) {
  const auto& [q, k, v, o] = operands;
  const auto keys = static_cast<int>(k.extents[1]);
  const Parameters parameters{.q = map_of(q, Tile::box()),
                              .k = map_of(k, Tile::box()),
                              .v = map_of(v, Tile::box()),
                              .o = map_of(o, Store::Slice::box()),
                              .order = {{q.extents[2] / head_size, ceil_div(q.extents[1], tokens)}, q.extents[0]},
                              .steps = ceil_div(keys, tokens),
                              .last_step_keys = (keys - 1) % tokens + 1};
  Launch shape{.block = threads, .shared_bytes = shared_bytes_of<Storage>(), .stream = stream, .dependent = true};
  shape.grid = estoc::min(parameters.order.size(), active_clusters(attention_kernel, shape));
  launch(attention_kernel, shape, parameters);
}

}  // namespace

int main(int argc, char** argv) {
  return example::run(
      argc, argv, [] { example::check_attention(attend); }, [] { example::bench_attention(attend); });
}
