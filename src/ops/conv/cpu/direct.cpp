// The path for depthwise filters and narrow groups, whose matrices are too small for a GEMM's tiles. Vectors run along
// the groups. A tile of pixels has its patch of x widened once, padding included, and every tap then reads that.
#include <algorithm>

#include "core/message.hpp"
#include "ops/conv/cpu/digits.hpp"
#include "ops/conv/cpu/job.hpp"

namespace estoc::detail::cpu {
namespace {

/// In one group. The bound keeps the weights in L2, and a sum of s8 products exact in FP32.
constexpr std::int64_t most_group_weights = 1024;

using Extents = std::array<std::int64_t, conv_axes>;

std::int64_t volume(const Extents& extents) { return extents[0] * extents[1] * extents[2]; }

/// A patch holds all the inputs that its outputs span, or each tap's apart if a stride or dilation makes those fewer.
struct PatchAxis {
  bool dense;
  std::int64_t size;
  std::int64_t per_output;
  std::int64_t per_tap;

  PatchAxis(const ConvAxis& axis, std::int64_t outputs)
      : dense(axis.reach(outputs) <= axis.filter * outputs),
        size(dense ? axis.reach(outputs) : axis.filter * outputs),
        per_output(dense ? axis.stride : 1),
        per_tap(dense ? axis.dilation : outputs) {}
};

std::int64_t patch_rows(const ConvProblem& problem, const Extents& tile) {
  std::int64_t rows = problem.channels;
  for (int axis = 0; axis < conv_axes; ++axis) rows *= PatchAxis(problem.axes[axis], tile[axis]).size;
  return rows;
}

/// Where the groups adjoin, a task takes several cache lines of each pixel.
std::int64_t lanes_for(const ConvProblem& problem, std::int64_t width) {
  const bool adjoin = problem.x.group == 1 && problem.filters * problem.taps() <= most_group_weights / 4;
  const std::int64_t most = adjoin ? 64 : width;
  return round_up(ceil_div(problem.groups, ceil_div(problem.groups, most)), width);
}

/// Halves the outer axes first, since long rows are the cheapest to read, but keeps a few rows to share their halo.
Extents tile_for(const ConvProblem& problem, std::int64_t lanes) {
  constexpr std::int64_t most_floats = 40 << 10;
  Extents tile;
  for (int axis = 0; axis < conv_axes; ++axis) tile[axis] = min(problem.axes[axis].output, most_floats / lanes);
  while (volume(tile) > 1 && patch_rows(problem, tile) + problem.filters * volume(tile) > most_floats / lanes) {
    const Extents weighted{16 * (tile[0] - 1), 16 * (tile[1] - 1), tile[2] - 1};
    std::int64_t& longest = tile[std::ranges::max_element(weighted) - weighted.begin()];
    longest = ceil_div(longest, 2);
  }
  return tile;
}

/// Every offset of a box with these steps, outermost first.
template <std::size_t Axes>
void list_offsets(std::int32_t* to, const std::array<std::pair<std::int64_t, std::int64_t>, Axes>& extents_and_steps) {
  if (std::ranges::any_of(extents_and_steps, [](const auto& axis) { return axis.first == 0; })) return;
  to[0] = 0;
  std::int64_t count = 1;
  for (std::size_t axis = Axes; axis-- > 0;) {
    const auto [extent, step] = extents_and_steps[axis];
    for (std::int64_t i = count; i < count * extent; ++i) to[i] = static_cast<std::int32_t>(to[i - count] + step);
    count *= extent;
  }
}

class DirectJob final : public ConvJob {
 public:
  DirectJob(const ConvProblem& problem, const Routines& routines, int /*threads*/)
      : problem_(problem),
        routines_(routines),
        epilogue_(epilogue_of(problem)),
        terms_(problem.channels * problem.taps()),
        lanes_(lanes_for(problem, routines.f32.tile_columns)),
        tile_(tile_for(problem, lanes_)),
        weights_(weights_of(problem)),
        slices_(weights_, epilogue_, 1, slice_count()) {}

  [[nodiscard]] Slices& slices() override { return slices_; }
  [[nodiscard]] std::int64_t tasks() const override { return bands() * (forward() ? tiles() : slices_.count()); }

  [[nodiscard]] std::size_t scratch_bytes() const override {
    const std::int64_t rows = patch_rows(problem_, tile_) + problem_.filters * (terms_ + volume(tile_));
    return rows * lanes_ * sizeof(float) + (terms_ + volume(tile_)) * sizeof(std::int32_t);
  }

  void run(std::int64_t task, void* memory) const override {
    Scratch scratch{.patch = static_cast<float*>(memory)};
    scratch.w = scratch.patch + patch_rows(problem_, tile_) * lanes_;
    scratch.y = scratch.w + problem_.filters * terms_ * lanes_;
    scratch.terms = reinterpret_cast<std::int32_t*>(scratch.y + problem_.filters * volume(tile_) * lanes_);
    scratch.pixels = scratch.terms + terms_;
    const std::int64_t first_group = task % bands() * lanes_, index = task / bands();
    const Region band{0, 0, first_group, weights_.rows.size(), min(lanes_, problem_.groups - first_group)};
    if (forward()) {
      weights_.pack(routines_, band, {scratch.w, lanes_}, lanes_);
      return multiply_tile(index, band, scratch);
    }
    std::fill(scratch.w, scratch.y, 0.0F);
    const std::int64_t each = ceil_div(tiles(), slices_.count());
    for (std::int64_t tile = index * each; tile < min((index + 1) * each, tiles()); ++tile) {
      multiply_tile(tile, band, scratch);
    }
    slices_.store(routines_, epilogue_, index, band, {scratch.w, lanes_});
  }

 private:
  /// A row is a float for each lane.
  struct Scratch {
    float* patch;         // [channel][position]
    float* w;             // [filter][term]
    float* y;             // [filter][pixel]
    std::int32_t* terms;  // A term of a pixel lies in the patch at the sum of their two offsets.
    std::int32_t* pixels;
  };

  static ImplicitMatrix by_groups(const ConvProblem& problem, const TensorDigits& tensor, std::span<const Digit> rows) {
    return tensor.matrix({rows, true}, {std::array{tensor.group(problem.groups)}, false});
  }

  static ImplicitMatrix weights_of(const ConvProblem& problem) {
    const TensorDigits w(problem, &ConvProblem::w);
    const auto taps = [&](int axis) { return w.space(axis, problem.axes[axis].filter); };
    return by_groups(problem, w,
                     std::array{w.outer(problem.filters), w.channel(problem.channels), taps(0), taps(1), taps(2)});
  }

  [[nodiscard]] bool forward() const { return problem_.pass == ConvPass::forward; }
  [[nodiscard]] std::int64_t bands() const { return ceil_div(problem_.groups, lanes_); }
  [[nodiscard]] std::int64_t tiles_along(int axis) const { return ceil_div(problem_.axes[axis].output, tile_[axis]); }
  [[nodiscard]] std::int64_t tiles() const {
    return problem_.images * tiles_along(0) * tiles_along(1) * tiles_along(2);
  }

  [[nodiscard]] std::int64_t slice_count() const {
    return forward() ? 1 : max(std::min({64 / bands(), tiles(), problem_.output_pixels() / 256}), 1);
  }

  void multiply_tile(std::int64_t tile, const Region& band, const Scratch& scratch) const {
    TensorDigits x(problem_, &ConvProblem::x), y(problem_, &ConvProblem::y);
    std::array<Digit, 2 * conv_axes + 1> x_rows{x.channel(problem_.channels)};
    std::array<Digit, conv_axes + 1> y_rows{y.channel(problem_.filters)};
    std::array<std::pair<std::int64_t, std::int64_t>, conv_axes> pixel_steps;
    std::array<std::pair<std::int64_t, std::int64_t>, conv_axes + 1> term_steps;
    std::int64_t pitch = lanes_, pixels = 1;
    for (int index = conv_axes - 1; index >= 0; --index) {
      const ConvAxis& axis = problem_.axes[index];
      const std::int64_t first = tile % tiles_along(index) * tile_[index];
      const std::int64_t outputs = min(tile_[index], axis.output - first);
      const PatchAxis patch(axis, outputs);
      x_rows[2 * index + 1] = x.space(index, patch.dense ? 1 : axis.filter, axis.dilation);
      x_rows[2 * index + 2] = patch.dense ? x.space(index, patch.size) : x.space(index, outputs, axis.stride);
      y_rows[index + 1] = y.space(index, outputs);
      x.shift(x.space(index, 1, axis.stride), first);
      y.shift(y_rows[index + 1], first);
      pixel_steps[index] = {outputs, wrapping_product_plus(patch.per_output, pitch)};
      term_steps[index + 1] = {axis.filter, wrapping_product_plus(patch.per_tap, pitch)};
      pitch *= patch.size;
      pixels *= outputs;
      tile /= tiles_along(index);
    }
    term_steps[0] = {problem_.channels, pitch};
    x.shift(x.outer(1), tile);
    y.shift(y.outer(1), tile);
    list_offsets(scratch.pixels, pixel_steps);
    list_offsets(scratch.terms, term_steps);

    const ImplicitMatrix patch = by_groups(problem_, x, x_rows), results = by_groups(problem_, y, y_rows);
    const auto all_of = [&](const ImplicitMatrix& matrix) {
      return Region{0, 0, band.left, matrix.rows.size(), band.columns};
    };
    patch.pack(routines_, all_of(patch), {scratch.patch, lanes_}, lanes_);
    if (!forward()) results.pack(routines_, all_of(results), {scratch.y, lanes_}, lanes_);
    for (std::int64_t filter = 0; filter < problem_.filters; ++filter) {
      float* const of_w = scratch.w + filter * terms_ * lanes_;
      float* const of_y = scratch.y + filter * pixels * lanes_;
      routines_.conv.multiply_lanes(
          forward()
              ? LaneProducts{lanes_, pixels, terms_, scratch.patch, scratch.pixels, scratch.terms, of_w, of_y}
              : LaneProducts{lanes_, terms_, pixels, scratch.patch, scratch.terms, scratch.pixels, of_y, of_w, true});
    }
    if (forward()) results.finish(routines_, epilogue_, all_of(results), {scratch.y, lanes_});
  }

  ConvProblem problem_;
  const Routines& routines_;
  GemmProblem epilogue_;
  std::int64_t terms_;
  std::int64_t lanes_;
  Extents tile_;
  ImplicitMatrix weights_;
  Slices slices_;
};

std::string direct_refusal(const ConvProblem& problem) {
  const std::int64_t weights = problem.filters * problem.taps() * problem.channels;
  if (weights <= most_group_weights) return {};
  return message("a group has ", weights, " weights, but it takes at most ", most_group_weights);
}

double direct_cycles(const ConvProblem& problem) {
  const std::int64_t lanes = lanes_for(problem, priced_width);
  const Extents tile = tile_for(problem, lanes);
  const auto real = [](std::int64_t count) { return static_cast<double>(count); };
  const auto moving = [](const ConvTensor& tensor) {
    return tensor.group == 1 ? 0.3 : tensor.space[2] == 1 ? 0.7 : 1.3;
  };
  const double multiplying =
      0.09 * real(problem.filters * problem.taps() * problem.channels) * real(round_up(problem.groups, lanes));
  const double reading = moving(problem.x) * real(patch_rows(problem, tile)) / real(volume(tile));
  const double each_pixel = multiplying + (reading + moving(problem.y) * real(problem.filters)) * real(problem.groups);
  return 1000 + each_pixel * real(problem.output_pixels());
}

}  // namespace

constexpr ConvPath direct_path{.name = "conv_direct",
                               .description = "Depthwise filters and narrow groups, with a group in each lane",
                               .refusal = direct_refusal,
                               .cycles = direct_cycles,
                               .job = make_job<DirectJob>};

}  // namespace estoc::detail::cpu
