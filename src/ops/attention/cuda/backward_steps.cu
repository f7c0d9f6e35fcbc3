// The small kernels before and after a backward kernel. All are bound by memory.
#include <estoc/numeric/fast_divisor.hpp>

#include "cuda/limited_grid.hpp"
#include "cuda/pdl.hpp"
#include "ops/attention/cuda/row_io.hpp"
#include "ops/attention/cuda/scheduler.hpp"
#include "ops/attention/cuda/scores.hpp"
#include "ops/attention/cuda/tiling.hpp"

namespace estoc::detail {
namespace {

constexpr int terms_threads = 256;
constexpr int row_threads = 8;

struct RowTermsParams {
  HeadRows o;
  HeadRows d_o;
  HeadRows lse;
  HeadRows d_lse;  // If present.
  HeadRows row_terms;
  FastDivisor<std::uint32_t> heads;
  FastDivisor<std::uint32_t> tokens;  // Of one batch.
  std::int64_t rows;
};

template <class T>
ESTOC_DEVICE float dot_of_eight(const uint4& a, const uint4& b) {
  T of_a[8];
  T of_b[8];
  memcpy(of_a, &a, sizeof a);
  memcpy(of_b, &b, sizeof b);
  float sum = 0;
  ESTOC_UNROLL
  for (int i = 0; i < 8; ++i) sum = fmaf(static_cast<float>(of_a[i]), static_cast<float>(of_b[i]), sum);
  return sum;
}

/// This thread's share of the dot product of a row of o and its gradient.
ESTOC_DEVICE float share_of_dot(const RowTermsParams& params, Place place, int head) {
  const std::byte* const o = params.o.row(place, head);
  const std::byte* const d_o = params.d_o.row(place, head);
  const auto own = static_cast<int>(threadIdx.x % row_threads);
  const bool in_vectors = params.o.aligned && params.d_o.aligned && params.o.type == params.d_o.type;
  const int vectors = in_vectors ? params.o.columns / 8 : 0;
  float sum = 0;
  for (int i = own; i < vectors; i += row_threads) {
    const uint4 a = reinterpret_cast<const uint4*>(o)[i];
    const uint4 b = reinterpret_cast<const uint4*>(d_o)[i];
    sum += params.o.type == DType::f16 ? dot_of_eight<f16>(a, b) : dot_of_eight<bf16>(a, b);
  }
  ESTOC_NO_UNROLL
  for (int column = 8 * vectors + own; column < params.o.columns; column += row_threads) {
    sum = fmaf(params.o.read(o, column), params.d_o.read(d_o, column), sum);
  }
  return sum;
}

__global__ void __launch_bounds__(terms_threads) write_row_terms(const __grid_constant__ RowTermsParams params) {
  arch::wait_for_previous_kernel();
  arch::allow_next_kernel();
  constexpr int block_rows = terms_threads / row_threads;
  for_each_block({ceil_div(params.rows, block_rows)}, [&](std::int64_t block, std::int64_t /*y*/, std::int64_t /*z*/) {
    const std::int64_t row = block * block_rows + threadIdx.x / row_threads;
    const auto [token, of_token] = params.heads.divmod(static_cast<std::uint32_t>(min(row, params.rows - 1)));
    const auto [batch, in_batch] = params.tokens.divmod(token);
    const Place place{static_cast<int>(batch), static_cast<int>(in_batch)};
    const auto head = static_cast<int>(of_token);
    RowTerms terms{*params.lse.row<float>(place, head), share_of_dot(params, place, head)};
    ESTOC_UNROLL
    for (int distance = 1; distance < row_threads; distance *= 2)
      terms.delta += __shfl_xor_sync(~0U, terms.delta, distance);
    if (row >= params.rows || threadIdx.x % row_threads != 0) return;
    if (params.d_lse.present()) terms.delta -= params.d_lse.read(params.d_lse.row(place, head));
    *params.row_terms.row<RowTerms>(place, head) = terms;
  });
}

struct SinkParams {
  Sequences queries;
  std::int64_t heads;
  HeadRows row_terms;
  Matrix sinks;
  Matrix gradient;
};

/// A sink is a key whose value is 0, so its dS is its probability times minus delta. A CTA adds up one head's.
__global__ void __launch_bounds__(terms_threads) write_sink_gradients(const __grid_constant__ SinkParams params) {
  arch::wait_for_previous_kernel();
  arch::allow_next_kernel();
  const Sequences& queries = params.queries;
  const std::int64_t tokens = queries.form == Sequences::Form::packed ? queries.first_row(queries.count) : queries.rows;
  for_each_block({params.heads}, [&](std::int64_t head, std::int64_t /*y*/, std::int64_t /*z*/) {
    const auto sink = load<float>(params.sinks, 0, 0, head);
    double sum = 0;
    for (int batch = 0; batch < queries.batches && sink != hidden_score; ++batch) {
      for (auto token = static_cast<int>(threadIdx.x); token < tokens; token += terms_threads) {
        const RowTerms terms = *params.row_terms.row<RowTerms>({batch, token}, static_cast<int>(head));
        sum -= approximate_exp(arch::min_or_nan(sink - terms.lse, 0)) * terms.delta;
      }
    }
    auto& reduction = arch::shared_memory<BlockReduction<double, Extent{terms_threads}>>();
    sum = reduction.reduce(sum, [](double a, double b) { return a + b; });
    if (threadIdx.x == 0) store(params.gradient, 0, 0, head, sum);
  });
}

struct RoundingParams : BackwardParams {
  QuerySums sums;
};

/// A CTA takes a block. One that no tile of keys has added to is zeros.
__global__ void __launch_bounds__(QuerySums::threads) round_sums(const __grid_constant__ RoundingParams params) {
  arch::wait_for_previous_kernel();
  arch::allow_next_kernel();
  const QuerySums& sums = params.sums;
  const int warp = warp_index();
  const LaneRows rows(QuerySums::first_query(sums.step_queries, warp / warpgroup_warps) + warp % warpgroup_warps * 16);
  const float scale = params.scales.scale;
  OrderedScheduler<Side::queries, 1> scheduler(params.problem, params.tiling, params.sharing);
  for (;;) {
    const TokenTile tile = scheduler.next();
    if (tile.tokens == 0) return;
    const int block =
        sums.block(tile.sequence, tile.place.down(-tile.first), tile.first / sums.step_queries, tile.first_head);
    Accumulator<QuerySums::half_side> d_q;
    d_q.clear();
    if (tile.seen.size() > 0) {
      ESTOC_UNROLL
      for (int i = 0; i < d_q.count / 4; ++i) {
        const float4 four = sums.blocks[block][i][threadIdx.x];
        d_q.set_chunk<8>(i, {{four.x, four.y, four.z, four.w}});
      }
    }
    const int first_column = QuerySums::first_column(sums.step_queries, warp / warpgroup_warps);
    const RowValues<std::byte*> places = rows.in(params.d_q, tile);
    params.d_q.type == DType::f16
        ? store_accumulator<f16>(false, params.d_q.columns, places, first_column, d_q, {{scale, scale}})
        : store_accumulator<bf16>(params.d_q.type == DType::f32, params.d_q.columns, places, first_column, d_q,
                                  {{scale, scale}});
  }
}

Launch dependent_launch(const AttentionProblem& problem, std::int64_t ctas, int threads, Stream stream) {
  return {.grid = limited_grid({ctas}, {1}, problem.limits.max_sms),
          .block = {static_cast<unsigned>(threads)},
          .stream = static_cast<cudaStream_t>(stream),
          .dependent = supports_pdl(problem.device)};
}

}  // namespace

void compute_row_terms(const AttentionBackwardProblem& problem, const HeadRows& row_terms, Stream stream) {
  const Sequences& queries = problem.queries;
  const std::int64_t rows = queries.batches * queries.rows * problem.heads;
  if (rows > 0) {
    launch(write_row_terms,
           dependent_launch(problem, ceil_div(rows * row_threads, terms_threads), terms_threads, stream),
           RowTermsParams{query_rows(problem, problem.o, problem.value_size),
                          query_rows(problem, problem.gradients.o, problem.value_size),
                          query_rows(problem, problem.lse, 1), query_rows(problem, problem.gradients.lse, 1), row_terms,
                          FastDivisor(static_cast<std::uint32_t>(problem.heads)),
                          FastDivisor(static_cast<std::uint32_t>(queries.rows)), rows});
  }
  if (!problem.gradients.sinks.present()) return;
  Launch shape = dependent_launch(problem, problem.heads, terms_threads, stream);
  shape.shared_bytes = shared_bytes_of<BlockReduction<double, Extent{terms_threads}>>();
  launch(write_sink_gradients, shape,
         SinkParams{queries, problem.heads, row_terms, problem.sinks, problem.gradients.sinks});
}

void round_query_sums(const BackwardParams& params, const QuerySums& sums, Stream stream) {
  launch(round_sums, dependent_launch(params.problem, params.tiling.tiles, QuerySums::threads, stream),
         RoundingParams{params, sums});
}

}  // namespace estoc::detail
