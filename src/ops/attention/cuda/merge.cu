// Putting together results that were computed over different keys: stream-K's pieces, and a caller's two parts.
#include <estoc/numeric/fast_divisor.hpp>
#include <estoc/tile/launch.hpp>

#include "core/manifest.hpp"
#include "core/message.hpp"
#include "cuda/limited_grid.hpp"
#include "cuda/pdl.hpp"
#include "ops/attention/cuda/kernels.hpp"
#include "ops/attention/cuda/softmax.hpp"

namespace estoc::detail {
namespace {

constexpr int merge_threads = 256;

struct PiecesParams {
  const SplitTile* split_tiles;
  AttentionOutput pieces;
  AttentionOutput output;
  FastDivisor<std::uint32_t> tile_heads;
  FastDivisor<std::uint32_t> head_tiles;
  FastDivisor<std::uint32_t> row_items;  // An item is four columns.
};

/// Column x of the grid stands for CTA x of the kernel before. A tile's followers take equal shares of its items, so
/// the more pieces a tile has, the more SMs merge it.
__global__ void __launch_bounds__(merge_threads) merge_split_tiles(const __grid_constant__ PiecesParams params) {
  arch::wait_for_previous_kernel();
  arch::allow_next_kernel();
  const SplitTile tile = params.split_tiles[blockIdx.x];
  if (tile.tokens == 0) return;
  const int items = tile.tokens * static_cast<int>(params.tile_heads.divisor() * params.row_items.divisor());
  const int share = ceil_div(items, tile.followers * static_cast<int>(gridDim.y));
  const int follower = static_cast<int>(params.head_tiles.divide(blockIdx.x)) - tile.leader - 1;
  const int first = (follower * static_cast<int>(gridDim.y) + static_cast<int>(blockIdx.y)) * share;
  const int end = min(first + share, items);
  // Threads that would have no item take some of another's pieces, so that more loads are in flight.
  int ways = 1;
  while (ways < warp_threads && 2 * ways * share <= merge_threads && 4 * ways <= tile.followers) ways *= 2;
  const int way = static_cast<int>(threadIdx.x) % ways;

  for (int start = first; start < end; start += merge_threads / ways) {
    const int item = start + static_cast<int>(threadIdx.x) / ways;
    const auto [row, four] = params.row_items.divmod(min(item, end - 1));
    const auto [token, in_tile] = params.tile_heads.divmod(row);
    const int head = tile.first_head + static_cast<int>(in_tile);
    MergedColumns merged;
    constexpr int batch = 4;
    for (int piece = way; piece <= tile.followers; piece += batch * ways) {
      MergedColumns loaded[batch];
      ESTOC_UNROLL
      for (int i = 0; i < batch; ++i) {
        const int nth = piece + i * ways;
        if (nth > tile.followers) continue;
        const Place place{2 * (tile.leader + nth) + (nth == 0 ? 1 : 0), static_cast<int>(token)};
        loaded[i] = {*params.pieces.lse.row<float>(place, head), 1, params.pieces.o.row<float4>(place, head)[four]};
      }
      for (const MergedColumns& one : loaded) merged.add(one);
    }
    for (int distance = 1; distance < ways; distance *= 2) {
      merged.add(shuffle_words(merged, [&](auto word) { return __shfl_xor_sync(~0U, word, distance); }));
    }
    if (way == 0 && item < end) {
      merged.store(params.output, tile.place.down(static_cast<int>(token)), head, 4 * static_cast<int>(four));
    }
  }
}

struct PartsParams {
  AttentionOutput parts[2];
  AttentionOutput merged;
  Extent extent;  // (items of all the heads, tokens, batches)
  FastDivisor<std::uint32_t> row_items;
};

__global__ void __launch_bounds__(merge_threads) merge_parts(const __grid_constant__ PartsParams params) {
  arch::wait_for_previous_kernel();
  arch::allow_next_kernel();
  for_each_index(params.extent, [&](std::int64_t item, std::int64_t token, std::int64_t batch) {
    const auto [of_item, four] = params.row_items.divmod(static_cast<std::uint32_t>(item));
    const auto head = static_cast<int>(of_item);
    const Place place = Place::of({batch, token});
    MergedColumns merged;
    for (const AttentionOutput& part : params.parts) {
      const float lse = *part.lse.row<float>(place, head);
      const float4 mean = load_four(part.o, part.o.row(place, head), 4 * static_cast<int>(four));
      merged.add(lse == hidden_score ? float4{} : mean, lse);
    }
    merged.store(params.merged, place, head, 4 * static_cast<int>(four));
  });
}

class MergeParts final : public StreamingKernel<MergeAttentionProblem> {
 public:
  MergeParts()
      : StreamingKernel("sm80_merge_attention", Device::Kind::cuda, "Any types and strides; sm_80 and later") {}

  [[nodiscard]] std::string refusal(const MergeAttentionProblem& problem) const override {
    if (max(max(problem.batches, problem.rows), problem.heads * problem.value_size) <= most_tokens) return {};
    return message("the batches, the tokens and one token's elements must each number at most ", most_tokens);
  }

  void run(const MergeAttentionProblem& problem, const Schedule& /*schedule*/,
           const Resources& resources) const override {
    const auto rows = [&](const MergeAttentionProblem::Part& part) {
      return AttentionOutput{HeadRows::of(part.o, problem.batches, problem.rows, problem.heads, problem.value_size),
                             HeadRows::of(part.lse, problem.batches, problem.rows, problem.heads, 1)};
    };
    const FastDivisor row_items(static_cast<std::uint32_t>(ceil_div(problem.value_size, 4)));
    const Extent extent{problem.heads * row_items.divisor(), problem.rows, problem.batches};
    const Extent block = choose_block(extent, merge_threads);
    launch(merge_parts,
           {.grid = limited_grid(extent, block, problem.limits.max_sms),
            .block = to_dim3(block),
            .stream = static_cast<cudaStream_t>(resources.stream),
            .dependent = supports_pdl(problem.device)},
           PartsParams{{rows(problem.first), rows(problem.second)}, rows(problem.merged), extent, row_items});
  }
};

}  // namespace

void add_gpu_merge_attention(Manifest& manifest) { manifest.add<MergeParts>(); }

void merge_pieces(const ForwardParams& params, Stream stream) {
  const Tiling& tiling = params.tiling;
  const FastDivisor row_items(static_cast<std::uint32_t>(ceil_div(params.output.o.columns, 4)));
  const std::int64_t items =
      min(tiling.tokens.divisor(), params.problem.queries.capacity) * tiling.heads.divisor() * row_items.divisor();
  constexpr int items_per_thread = 2;
  const std::int64_t shares = params.problem.limits.max_sms > 0 ? 1 : ceil_div(items, items_per_thread * merge_threads);
  launch(merge_split_tiles,
         {.grid = {params.sharing.workers * tiling.head_tiles.divisor(), static_cast<unsigned>(shares)},
          .block = {merge_threads},
          .stream = static_cast<cudaStream_t>(stream),
          .dependent = supports_pdl(params.problem.device)},
         PiecesParams{params.sharing.split_tiles, params.sharing.pieces, params.output, tiling.heads, tiling.head_tiles,
                      row_items});
}

}  // namespace estoc::detail
