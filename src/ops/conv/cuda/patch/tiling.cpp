#include "ops/conv/cuda/patch/tiling.hpp"

namespace estoc::detail {
namespace {

PixelBox pixel_box(const PatchTile& extents) {
  return {divisor_of(extents.rows), divisor_of(extents.columns), static_cast<int>(extents.pixels())};
}

PatchTile tiles_covering(const ConvProblem& problem, const PatchTile& tile) {
  return {ceil_div(problem.images, tile.images), ceil_div(problem.axes[1].output, tile.rows),
          ceil_div(problem.axes[2].output, tile.columns)};
}

/// The least length that cuts `extent` into as few parts as `most` does.
std::int64_t evened(std::int64_t extent, std::int64_t most) { return ceil_div(extent, ceil_div(extent, most)); }

}  // namespace

PatchSource PatchSource::of_x(const ConvProblem& problem, std::int64_t groups) {
  return {problem.x, problem.axes[1], problem.axes[2], problem.channels, groups};
}

PatchSource PatchSource::of_dy(const ConvProblem& problem, std::int64_t groups) {
  const auto one_to_one = [](const ConvAxis& axis) { return ConvAxis{.input = axis.output, .output = axis.output}; };
  return {problem.y, one_to_one(problem.axes[1]), one_to_one(problem.axes[2]), problem.filters, groups};
}

double PatchSource::vectors(const PatchTile& tile) const {
  const std::int64_t width = round_up(columns.reach(tile.columns), window_of(columns).stride);
  return static_cast<double>(tile.images * rows.reach(tile.rows)) * static_cast<double>(width) *
         static_cast<double>((groups * group_vectors()) | 1);
}

PatchOperand PatchSource::for_kernel(const PatchTile& tile) const {
  const Window along_rows = window_of(columns);
  const std::int64_t width = columns.reach(tile.columns), pixel_vectors = groups * group_vectors();
  const std::int64_t phase_columns = ceil_div(width, along_rows.stride), pitch = pixel_vectors | 1;
  return {.data = static_cast<const std::uint16_t*>(tensor.data),
          .image_stride = tensor.outer,
          .row_stride = tensor.space[1],
          .column_stride = tensor.space[2],
          .group_stride = tensor.group,
          .rows = window_of(rows),
          .columns = along_rows,
          .channels = static_cast<int>(channels),
          .patch_rows = static_cast<int>(rows.reach(tile.rows)),
          .rows_together = static_cast<int>(max(patch_threads / (width * pixel_vectors), 1)),
          .group_vectors = divisor_of(group_vectors()),
          .pixel_vectors = divisor_of(pixel_vectors),
          .row_vectors = divisor_of(width * pixel_vectors),
          .pitch = static_cast<int>(pitch),
          .phases = divisor_of(along_rows.stride),
          .phase_columns = static_cast<int>(phase_columns),
          .row_pitch = static_cast<int>(along_rows.stride * phase_columns * pitch),
          .vectors = static_cast<int>(vectors(tile))};
}

std::optional<PatchTiling> PatchTiling::choose(const ConvProblem& problem, const PatchDemand& demand,
                                               const ConvQueue& queue) {
  constexpr double per_vector = 16.0 / 128, per_tile = 500, load_latency = 1500, lone_slowdown = 1.2;
  std::optional<PatchTiling> best;
  const auto weigh = [&](const PatchTile& tile) {
    const double vectors = demand.vectors(tile), bytes = demand.fixed_bytes + 2 * 16 * vectors;
    if (bytes > static_cast<double>(queue.gpu().shared_bytes_per_block)) return;
    const std::int64_t capacity = queue.capacity(demand.ctas_per_sm, static_cast<int>(bytes));
    const std::int64_t tiles = tiles_covering(problem, tile).pixels();
    const std::int64_t sharers = ceil_div(tiles, ceil_div(tiles, max(capacity / demand.slabs, 1)));
    const std::int64_t ctas = min(demand.slabs * sharers, capacity);
    const auto turns = static_cast<double>(ceil_div(tiles, sharers) * ceil_div(demand.slabs * sharers, ctas));
    // With one CTA on an SM, nothing is multiplied while its warps load, store or wait at the barrier.
    const std::int64_t resident = ceil_div(ctas, queue.sms());
    const double busy = (demand.product_clocks(tile) + per_vector * vectors + per_tile) *
                        (resident == 1 ? lone_slowdown : static_cast<double>(resident));
    const double clocks = load_latency + turns * max(busy, load_latency);
    if (best && best->clocks <= clocks) return;
    best = {tile, static_cast<int>(bytes), static_cast<int>(sharers), static_cast<int>(ctas), clocks};
  };
  for (std::int64_t pixels = demand.most_pixels; pixels >= 64; pixels /= 2) {
    for (std::int64_t widest = 8; widest <= pixels && widest / 2 < max(problem.axes[2].output, 8); widest *= 2) {
      const std::int64_t columns = evened(problem.axes[2].output, widest);
      const std::int64_t rows = evened(problem.axes[1].output, pixels / columns);
      weigh({evened(problem.images, pixels / (columns * rows)), rows, columns});
    }
  }
  return best;
}

PatchParams PatchTiling::params(const ConvProblem& problem, const PatchSource& x, std::int64_t slabs) const {
  return {.x = x.for_kernel(tile),
          .tile = pixel_box(tile),
          .tiles = pixel_box(tiles_covering(problem, tile)),
          .tile_images = static_cast<int>(tile.images),
          .images = static_cast<int>(problem.images),
          .groups = static_cast<int>(problem.groups),
          .filters = static_cast<int>(problem.filters),
          .items = static_cast<int>(problem.taps() * x.group_vectors()),
          .slabs = static_cast<int>(slabs),
          .sharers = sharers,
          .in_f16 = problem.x.type == DType::f16};
}

}  // namespace estoc::detail
