#include "ops/gemm/cuda/direct/mapping.hpp"

#include <algorithm>
#include <array>
#include <limits>

namespace estoc::detail {
namespace {

constexpr int warp_size = 32;

struct Runs {
  double count = 1;
  double bytes = 0;
};

/// A box of elements as runs, each of which reaches across any stride of up to `piece_bytes`.
Runs runs_of(const Matrix& matrix, double batches, double rows, double columns, double piece_bytes) {
  const double bytes = size_of(matrix.type);
  const auto axis = [&](std::int64_t stride, double count) {
    return std::pair(static_cast<double>(std::abs(stride)) * bytes, count);
  };
  std::array axes{axis(matrix.batch_stride, batches), axis(matrix.row_stride, rows),
                  axis(matrix.column_stride, columns)};
  std::ranges::sort(axes);
  double runs = 1;
  double run_bytes = bytes;
  for (const auto& [stride, count] : axes) {
    if (stride <= max(run_bytes, piece_bytes)) {
      run_bytes += (count - 1) * stride;
    } else {
      runs *= count;
    }
  }
  return {runs, run_bytes};
}

/// About how many aligned pieces of `piece_bytes` a box of elements touches.
double pieces_touched(const Matrix& matrix, double batches, double rows, double columns, double piece_bytes) {
  const Runs runs = runs_of(matrix, batches, rows, columns, piece_bytes);
  return runs.count * max(runs.bytes / piece_bytes, 1);
}

}  // namespace

DirectMapping::DirectMapping(const KernelProblem& problem, const DirectGemmConfig& config, int lane_count, int slices)
    : row_patches(ceil_div(problem.m, config.rows)),
      column_patches(ceil_div(problem.n, config.columns)),
      patches(problem.batches * row_patches * column_patches),
      problem_(problem),
      config_(config),
      slice_depth_(ceil_div(problem.k, slices)) {
  double fewest = std::numeric_limits<double>::infinity();
  std::pair<KLanes, bool> best;
  for (const int order : {0, 1, 2, 3}) {
    lanes = KLanes::of(lane_count, order < 2);
    follows_rows = order % 2 == 1;
    // Threads past the last patch do nothing, and would count as touching nothing.
    if (order >= 2 && patches < lanes.outputs()) break;
    const double lines = static_cast<double>(steps()) * pieces_loaded(line_bytes) + sectors_stored();
    if (lines >= fewest) continue;
    fewest = lines;
    best = {lanes, follows_rows};
  }
  std::tie(lanes, follows_rows) = best;
}

DirectMapping::Reach DirectMapping::reach_of(int threads) const {
  const int own_lanes = lanes.shift == 0 ? min(lanes.count(), threads) : max(threads / lanes.outputs(), 1);
  double left = static_cast<double>(threads) / own_lanes;
  const auto take = [&](std::int64_t extent) {
    const double taken = min(left, static_cast<double>(extent));
    left /= taken;
    return taken;
  };
  const double first = take(follows_rows ? row_patches : column_patches);
  const double second = take(follows_rows ? column_patches : row_patches);
  return {static_cast<double>(min(own_lanes, slice_depth_)), follows_rows ? first : second,
          follows_rows ? second : first, take(problem_.batches)};
}

double DirectMapping::pieces_loaded(int piece_bytes) const {
  const Reach warp = reach_of(warp_size);
  return config_.rows * pieces_touched(problem_.a.values, warp.batches, warp.rows, warp.lanes, piece_bytes) +
         config_.columns * pieces_touched(problem_.b.values, warp.batches, warp.lanes, warp.columns, piece_bytes);
}

double DirectMapping::sectors_stored() const {
  const Reach warp = reach_of(warp_size);
  // L1 does not merge stores, so each sector goes to L2 on its own.
  return static_cast<double>(min(config_.rows, problem_.m) * min(config_.columns, problem_.n)) *
         pieces_touched(problem_.d, warp.batches, warp.rows, warp.columns, sector_bytes);
}

double DirectMapping::split_share() const {
  const Reach warp = reach_of(warp_size);
  const Matrix& d = problem_.d;
  const std::int64_t bytes = size_of(d.type);
  const Runs runs = runs_of(d, warp.batches, warp.rows, warp.columns, static_cast<double>(bytes));
  const bool runs_down = std::abs(d.row_stride) < std::abs(d.column_stride);
  // A run starts at a line of D, or where one of a patch's later elements does.
  const std::int64_t pitch = max(d.row_stride, d.column_stride);
  const std::int64_t step = (runs_down ? config_.rows : config_.columns) == 1 ? 0
                            : runs_down                                       ? row_patches
                                                                              : column_patches;
  const auto is_aligned = [&](std::int64_t elements) { return elements * bytes % sector_bytes == 0; };
  if (runs.bytes >= sector_bytes && is_aligned(pitch) && is_aligned(step)) return 0;
  return min(sector_bytes / runs.bytes, 2);
}

double DirectMapping::pieces_fetched(int piece_bytes) const {
  const Reach cta = reach_of(KLanes::threads);
  const auto depth = static_cast<double>(slice_depth_);
  const auto fetched = [&](const Matrix& by_k, std::int64_t extent, double reach, int lines) {
    // A patch's lines may share pieces, so they cannot touch more than the whole axis does.
    const double whole = pieces_touched(by_k, cta.batches, static_cast<double>(extent), depth, piece_bytes);
    if (reach * lines >= static_cast<double>(extent)) return whole;
    return min(lines * pieces_touched(by_k, cta.batches, reach, depth, piece_bytes), whole);
  };
  return fetched(problem_.a.values, problem_.m, cta.rows, config_.rows) +
         fetched(problem_.b.values.transposed(), problem_.n, cta.columns, config_.columns);
}

}  // namespace estoc::detail
