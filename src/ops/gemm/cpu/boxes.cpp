#include "ops/gemm/cpu/boxes.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "cpu/parts.hpp"

namespace estoc::detail::cpu {
namespace {

/// An axis of a box, with its stride in each of several matrices.
template <std::size_t Count>
struct BoxAxis {
  std::int64_t extent = 1;
  std::array<std::int64_t, Count> strides{};
};

/// Innermost first.
template <std::size_t Count>
using BoxAxes = std::array<BoxAxis<Count>, 3>;

/// The same elements in the same order, along axes that are as long as they can be.
template <std::size_t Count>
BoxAxes<Count> merged(const BoxAxes<Count>& axes) {
  BoxAxes<Count> longest;
  std::size_t count = 0;
  for (const BoxAxis<Count>& axis : axes) {
    if (axis.extent == 1) continue;
    const auto continues = [&](const BoxAxis<Count>& inner) {
      return std::equal(inner.strides.begin(), inner.strides.end(), axis.strides.begin(),
                        [&](std::int64_t step, std::int64_t next) { return step * inner.extent == next; });
    };
    if (count > 0 && continues(longest[count - 1])) {
      longest[count - 1].extent *= axis.extent;
    } else {
      longest[count++] = axis;
    }
  }
  return longest;
}

template <std::size_t Count>
Matrix along(const BoxAxes<Count>& axes, std::size_t which, const Matrix& matrix, const Region& region) {
  return {starting_at(matrix, region.batch, region.top, region.left).data, matrix.type, axes[2].strides[which],
          axes[1].strides[which], axes[0].strides[which]};
}

}  // namespace

template <class Real>
Numbers<Real> as_numbers(const Matrix& matrix, const Box& box, const GemmRoutines<Real>& routines, Real* scratch) {
  const Region& region = box.region;
  if (holds<Real>(matrix)) {
    return {&matrix.at<Real>(region.batch, region.top, region.left), matrix.batch_stride, matrix.row_stride,
            matrix.column_stride};
  }
  const std::array extents{box.batches, region.rows, region.columns};
  const std::array strides{matrix.batch_stride, matrix.row_stride, matrix.column_stride};
  std::array order{2, 1, 0};
  std::ranges::sort(order, {}, [&](int axis) { return std::pair{std::abs(strides[axis]), -axis}; });
  BoxAxes<1> sorted;
  std::array<std::int64_t, 3> copied{};
  std::int64_t size = 1;
  for (int place = 0; place < 3; ++place) {
    const int axis = order[place];
    if (strides[axis] == 0) continue;  // The copy is broadcast too.
    sorted[place] = {extents[axis], {strides[axis]}};
    copied[axis] = size;
    size *= extents[axis];
  }

  // Each line is padded to whole panels, and the next one overwrites that padding.
  const BoxAxes<1> axes = merged(sorted);
  const ScaledMatrix lines{.values = along(axes, 0, matrix, region)};
  for (std::int64_t layer = 0; layer < axes[2].extent; ++layer) {
    routines.pack(lines, {layer, 0, 0, axes[1].extent, axes[0].extent},
                  {scratch + layer * axes[1].extent * axes[0].extent, axes[0].extent, routines.tile_columns});
  }
  return {scratch, copied[0], copied[1], copied[2]};
}

template <class Real>
void finish_box(const GemmProblem& problem, const Box& box, const GemmRoutines<Real>& routines, const Real* sums) {
  const auto strides = [&](std::int64_t Matrix::*stride) {
    return std::array{problem.d.*stride, problem.c.*stride, problem.bias.*stride};
  };
  const BoxAxes<3> axes = merged<3>({{{box.region.columns, strides(&Matrix::column_stride)},
                                      {box.region.rows, strides(&Matrix::row_stride)},
                                      {box.batches, strides(&Matrix::batch_stride)}}});
  GemmProblem lines = problem;
  lines.d = along(axes, 0, problem.d, box.region);
  lines.c = along(axes, 1, problem.c, box.region);
  lines.bias = along(axes, 2, problem.bias, box.region);

  // The epilogue overwrites whole panels of its sums, which here would reach into the next line. So it gets a copy.
  alignas(cache_line_bytes) std::array<Real, most_line> staged{};
  const std::int64_t width = min(axes[0].extent, most_line);
  const std::int64_t pitch = round_up(width, routines.tile_columns);
  for (std::int64_t layer = 0; layer < axes[2].extent; ++layer) {
    for (std::int64_t top = 0; top < axes[1].extent; top += most_line / pitch) {
      const std::int64_t rows = min(most_line / pitch, axes[1].extent - top);
      for (std::int64_t left = 0; left < axes[0].extent; left += width) {
        const std::int64_t columns = min(width, axes[0].extent - left);
        for (std::int64_t row = 0; row < rows; ++row, sums += columns) std::copy_n(sums, columns, &staged[row * pitch]);
        routines.finish(lines, {layer, top, left, rows, columns}, {staged.data(), pitch, routines.tile_columns});
      }
    }
  }
}

template Numbers<float> as_numbers(const Matrix&, const Box&, const GemmRoutines<float>&, float*);
template Numbers<double> as_numbers(const Matrix&, const Box&, const GemmRoutines<double>&, double*);
template void finish_box(const GemmProblem&, const Box&, const GemmRoutines<float>&, const float*);
template void finish_box(const GemmProblem&, const Box&, const GemmRoutines<double>&, const double*);

}  // namespace estoc::detail::cpu
