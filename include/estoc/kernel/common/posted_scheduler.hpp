// Tile schedulers for work that takes a search to find: the groups of a problem, or a list of problems. One warp finds
// each of its CTA's tiles, and posts it to the other warps through a mailbox.
#pragma once

#include <estoc/kernel/common/group_tiles.hpp>
#include <estoc/kernel/common/tile_scheduler.hpp>
#include <estoc/tile/mailbox.hpp>

namespace estoc::detail {

/// The tiles of one grouped problem, whose sizes only the GPU knows.
template <class Tiling>
struct GroupedWork {
  ESTOC_DEVICE static int problem_of(const WorkTile& /*tile*/) { return 0; }
  ESTOC_DEVICE static int row_end(const typename Tiling::Params& params, const WorkTile& tile) {
    return Tiling::swapped ? params.rows : tile.row_end;
  }
  ESTOC_DEVICE static int column_end(const typename Tiling::Params& params, const WorkTile& tile) {
    return Tiling::swapped ? tile.row_end : params.columns;
  }
  ESTOC_DEVICE static bool is_idle(const WorkTile& tile, int row) {
    return !Tiling::swapped && (tile.share.k_tiles.count() == 0 || tile.corner.row + row >= tile.row_end);
  }

  /// Calls `visit(tile)` for this CTA's tiles, until it returns false.
  template <class Arguments, class Visit>
  ESTOC_DEVICE static void search(const Arguments& arguments, Visit visit) {
    std::uint32_t number = Tiling::cluster();
    GroupTiles tiles(arguments.problems[0].groups);
    for (GroupTile tile; tiles.find(number, tile); number += Tiling::clusters()) {
      if (tile.row < tile.row_end && !visit(work_tile(arguments.problems[0], tile))) return;
    }
  }

 private:
  ESTOC_DEVICE static WorkTile work_tile(const typename Tiling::Params& params, const GroupTile& tile) {
    constexpr int tile_k = Tiling::tile_k;
    // Where a group may start anywhere along K, its K tiles count from that start.
    const int first = Tiling::ragged_k ? 0 : (tile.first_k + tile_k - 1) / tile_k;
    return {.share = {.k_tiles = {first, first + (tile.end_k - tile.first_k + tile_k - 1) / tile_k}},
            .index = Tiling::swapped ? TileIndex{tile.column, tile.row / Tiling::tile_n, tile.group}
                                     : TileIndex{tile.row / Tiling::tile_m, tile.column, tile.group},
            .corner = Tiling::swapped
                          ? arch::BoxOrigin{tile.row, Tiling::corner(params, {tile.column, 0}).row, tile.group}
                          : arch::BoxOrigin{Tiling::corner(params, {0, tile.column}).column, tile.row, tile.group},
            .row_end = tile.row_end,
            .first_k = tile.first_k,
            .end_k = tile.end_k};
  }
};

/// The tiles of a list of dense problems, numbered one problem after another.
template <class Tiling>
struct ListedWork {
  ESTOC_DEVICE static int problem_of(const WorkTile& tile) { return tile.problem; }
  ESTOC_DEVICE static int row_end(const typename Tiling::Params& params, const WorkTile& /*tile*/) {
    return params.rows;
  }
  ESTOC_DEVICE static int column_end(const typename Tiling::Params& params, const WorkTile& /*tile*/) {
    return params.columns;
  }
  ESTOC_DEVICE static bool is_idle(const WorkTile& /*tile*/, int /*row*/) { return false; }

  template <class Arguments, class Visit>
  ESTOC_DEVICE static void search(const Arguments& arguments, Visit visit) {
    std::uint32_t number = Tiling::cluster();
    for (int problem = 0; problem < arguments.count; ++problem) {
      const auto& params = arguments.problems[problem];
      for (; number < params.schedule.work_tiles; number += Tiling::clusters()) {
        WorkTile tile = DenseScheduler<Tiling>::work_tile(params, number);
        tile.problem = problem;
        if (!visit(tile)) return;
      }
      number -= params.schedule.work_tiles;
    }
  }
};

/// `Work` is one of the above. The members are as in `DenseScheduler`, and no tile is split along K.
template <class Work, class Arguments>
class PostedScheduler {
  static constexpr int no_more_work = -1;  // As a tile's `problem`.

 public:
  template <class Shared>
  ESTOC_DEVICE PostedScheduler(const Arguments& arguments, Shared& shared)
      : arguments_(arguments), mailbox_(shared.work_tiles) {}

  /// By the scheduler's own warp. Until the previous kernel ends, the groups may still be changing, so the search runs
  /// twice: the first tile that it finds before then is only a guess, which `prefetch` is given.
  template <class Prefetch>
  ESTOC_DEVICE void post_all(Prefetch prefetch) const {
    std::uint32_t count = 0;
    ESTOC_NO_UNROLL
    for (int round = 0; round < 2; ++round) {
      arch::allow_stale_reads(round == 0);
      Work::search(arguments_, [&](WorkTile tile) {
        tile.number = count;
        mailbox_.wait_for_room(count);
        if (arch::elect_one()) round == 0 ? prefetch(tile) : mailbox_.post(count, tile);
        __syncwarp();
        count += round;
        return round == 1;
      });
      if (round == 0) arch::wait_for_previous_kernel();
    }
    mailbox_.wait_for_room(count);
    if (arch::elect_one()) mailbox_.post(count, {.problem = no_more_work});
  }

  template <class Visit>
  ESTOC_DEVICE void for_each(Visit visit) const {
    for (WorkTile tile = mailbox_.take(0); exists(tile); tile = mailbox_.take(tile.number + 1)) visit(tile);
  }

  [[nodiscard]] ESTOC_DEVICE const auto& params(const WorkTile& tile) const {
    return arguments_.problems[Work::problem_of(tile)];
  }
  [[nodiscard]] ESTOC_DEVICE int row_end(const WorkTile& tile) const { return Work::row_end(params(tile), tile); }
  [[nodiscard]] ESTOC_DEVICE int column_end(const WorkTile& tile) const { return Work::column_end(params(tile), tile); }
  ESTOC_DEVICE static bool is_first(const WorkTile& tile) { return tile.number == 0; }
  ESTOC_DEVICE static bool is_whole(const WorkTile& /*tile*/) { return true; }
  ESTOC_DEVICE static bool is_idle(const WorkTile& tile, int row) { return Work::is_idle(tile, row); }

  [[nodiscard]] ESTOC_DEVICE bool has_work_after(const WorkTile& tile, int row) const {
    const WorkTile next = mailbox_.peek(tile.number + 1);
    return exists(next) && !is_idle(next, row);
  }

 private:
  ESTOC_DEVICE static bool exists(const WorkTile& tile) { return tile.problem > no_more_work; }

  const Arguments& arguments_;
  Mailbox<WorkTile>& mailbox_;
};

}  // namespace estoc::detail
