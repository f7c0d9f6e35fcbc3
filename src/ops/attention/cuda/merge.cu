// Putting together results that were computed over different keys: the pieces of a tile, and a caller's two parts.
#include <estoc/numeric/fast_divisor.hpp>
#include <estoc/tile/launch.hpp>

#include "core/manifest.hpp"
#include "core/message.hpp"
#include "cuda/limited_grid.hpp"
#include "cuda/pdl.hpp"
#include "ops/attention/cuda/kernels.hpp"
#include "ops/attention/cuda/merged_columns.hpp"

namespace estoc::detail {
namespace {

constexpr int merge_threads = 256;

struct PiecesParams {
  const SplitTile* split_tiles;
  AttentionOutput pieces;
  AttentionOutput output;
  FastDivisor<std::uint32_t> tile_heads;
  FastDivisor<std::uint32_t> row_items;
  FastDivisor<std::uint32_t> spacing;  // Of the CTAs that had a tile's pieces.
  FastDivisor<std::uint32_t> sharers;
  int followers;  // Of every tile, or else 0.
  int tokens;
};

/// Column x of the grid stands for CTA x of the kernel before. A tile's followers take equal shares of its items, of
/// four columns each, so the more pieces a tile has, the more SMs merge it. The kernel before has waited for all the
/// earlier ones, so the next may start at once.
__global__ void __launch_bounds__(merge_threads) merge_split_tiles(const __grid_constant__ PiecesParams params) {
  arch::allow_next_kernel();
  const bool is_even = params.followers > 0;
  SplitTile tile{.tokens = params.tokens, .followers = params.followers};
  if (is_even) {
    // All but the tile's place is known, so the wait can follow the arithmetic.
    tile.leader = static_cast<int>(blockIdx.x - params.sharers.divmod(blockIdx.x).remainder);
  } else {
    arch::wait_for_previous_kernel();
    tile = params.split_tiles[blockIdx.x];
  }
  const int items = tile.tokens * static_cast<int>(params.tile_heads.divisor() * params.row_items.divisor());
  const int follower = static_cast<int>(params.spacing.divide(blockIdx.x - tile.leader)) - 1;
  if (items == 0 || follower < 0) return arch::wait_for_previous_kernel();
  const auto ctas_each = static_cast<int>(gridDim.y);
  const int share = ceil_div(items, tile.followers * ctas_each);
  const int first = (follower * ctas_each + static_cast<int>(blockIdx.y)) * share, end = min(first + share, items);
  // Threads that would have no item take some of another's pieces, so that more loads are in flight.
  int ways = 1;
  while (ways < warp_threads && 2 * ways * share <= merge_threads && 4 * ways <= tile.followers) ways *= 2;
  const int way = static_cast<int>(threadIdx.x) % ways;

  for (int start = first; start == first || start < end; start += merge_threads / ways) {
    const int item = start + static_cast<int>(threadIdx.x) / ways;
    const auto [row, four] = params.row_items.divmod(min(item, items - 1));
    const auto [token, head] = params.tile_heads.divmod(row);
    const Place corner{2 * tile.leader, static_cast<int>(token)};
    const std::byte* const means = params.pieces.o.row(corner, static_cast<int>(head)) + four * sizeof(float4);
    const std::byte* const lse = params.pieces.lse.row(corner, static_cast<int>(head));
    arch::wait_for_previous_kernel();
    const SplitTile written = params.split_tiles[blockIdx.x];
    MergedColumns merged;
    merged.gather<8>(way, item < end ? tile.followers + 1 : 0, ways, [&](int nth) {
      const int batch = nth == 0 ? 1 : 2 * nth * static_cast<int>(params.spacing.divisor());
      return MergedColumns::of(*reinterpret_cast<const float4*>(means + batch * params.pieces.o.batch_bytes),
                               *reinterpret_cast<const float*>(lse + batch * params.pieces.lse.batch_bytes));
    });
    merged.add_neighbours(ways);
    if (way == 0 && item < end && static_cast<int>(token) < written.tokens) {
      merged.store(params.output, written.place.down(static_cast<int>(token)),
                   written.first_head + static_cast<int>(head), 4 * static_cast<int>(four));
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
    const Place place{static_cast<int>(batch), static_cast<int>(token)};
    MergedColumns merged;
    for (const AttentionOutput& part : params.parts) {
      const float lse = *part.lse.row<float>(place, head);
      const float4 mean = load_four(part.o, part.o.row(place, head), 4 * static_cast<int>(four));
      const MergedColumns one[] = {MergedColumns::of(lse == hidden_score ? float4{} : mean, lse)};
      merged.add(one);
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

void merge_pieces(const ForwardParams& params, unsigned ctas, Stream stream) {
  const Tiling& tiling = params.tiling;
  const FastDivisor row_items(static_cast<std::uint32_t>(ceil_div(params.output.o.columns, 4)));
  const auto tokens = static_cast<int>(min(tiling.tokens.divisor(), params.problem.queries.capacity));
  const std::int64_t items = std::int64_t{tokens} * tiling.heads.divisor() * row_items.divisor();
  const Sharing& sharing = params.sharing;
  const auto followers = static_cast<int>(sharing.sharers.divisor()) - 1;
  constexpr int items_per_thread = 2;
  const auto ctas_each = static_cast<int>(
      params.problem.limits.max_sms > 0 ? 1 : ceil_div(items, max(followers, 1) * items_per_thread * merge_threads));
  launch(merge_split_tiles,
         {.grid = {ctas, static_cast<unsigned>(ctas_each)},
          .block = {merge_threads},
          .stream = static_cast<cudaStream_t>(stream),
          .dependent = supports_pdl(params.problem.device)},
         PiecesParams{sharing.split_tiles, sharing.pieces, params.output, tiling.heads, row_items,
                      followers > 0 ? FastDivisor<std::uint32_t>() : tiling.head_tiles, sharing.sharers, followers,
                      tokens});
}

}  // namespace estoc::detail
