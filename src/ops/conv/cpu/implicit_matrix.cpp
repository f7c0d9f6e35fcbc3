#include "ops/conv/cpu/implicit_matrix.hpp"

#include <algorithm>
#include <cmath>

#include "ops/gemm/cpu/packer.hpp"

namespace estoc::detail::cpu {
namespace {

/// Calls `visit(rows, columns)` with two runs for each block. No run of columns crosses a multiple of `width`.
template <class Visit>
void for_each_block(const ImplicitMatrix& matrix, const Region& region, std::int64_t width, Visit visit) {
  const Place origin = matrix.origin.moved(matrix.batch_step, region.batch);
  // Finding a run takes divisions, so those of the rows are kept for all the columns.
  std::array<Run, 32> row_runs;
  std::size_t count = 0;
  const auto visit_kept = [&] {
    const std::int64_t right = region.left + region.columns;
    for (std::int64_t left = region.left; left < right; left += width) {
      matrix.columns.for_each_run({left, min(left + width, right)}, [&](const Run& columns) {
        for (std::size_t i = 0; i < count; ++i) visit(row_runs[i], columns);
      });
    }
    count = 0;
  };
  matrix.rows.for_each_run({region.top, region.top + region.rows}, [&](const Run& run) {
    row_runs[count++] = Run{run.first, run.count, run.place.moved(origin)};
    if (count == row_runs.size()) visit_kept();
  });
  if (count > 0) visit_kept();
}

/// The steps, of `count` from a place, that land inside the bounds.
Range steps_inside(const ImplicitMatrix& matrix, const Place& place, const Place& step, std::int64_t count) {
  Range inside{0, count};
  for (int axis = 0; axis < conv_axes; ++axis) {
    const std::int64_t at = place.at[axis], by = step.at[axis], bound = matrix.bounds[axis];
    const std::int64_t last = at + by * (count - 1);
    if (last < 0 || at >= bound) return {};
    if (at < 0) inside.begin = by == 1 ? -at : ceil_div(-at, by);
    if (last >= bound) inside.end = by == 1 ? bound - at : ceil_div(bound - at, by);
  }
  return inside;
}

/// Copies the part of a block that lies inside the bounds, and writes zeros for the rest.
class BlockPacker {
 public:
  BlockPacker(const ImplicitMatrix& matrix, const Routines& routines, std::int64_t row_pitch)
      : matrix_(matrix),
        copy_(routines.conv.copy_block),
        element_bytes_(size_of(matrix.type)),
        block_{matrix.block_at({}),
               {nullptr, DType::f32, 0, matrix.rows.spacing() * row_pitch, matrix.columns.spacing()}} {}

  void pack(const Place& place, std::int64_t rows, std::int64_t columns, float* to) {
    const Place &down = matrix_.rows.step(), &across = matrix_.columns.step();
    if (!down.on_padded_axis()) return clip<false>(place, rows, columns, to);
    if (!across.on_padded_axis()) return clip<true>(place, rows, columns, to);
    // The padding's edge is then a diagonal, so the rows that it cuts are taken one at a time.
    const Range first = steps_inside(matrix_, place, down, rows);
    const Range last = steps_inside(matrix_, place.moved(across, columns - 1), down, rows);
    const Range whole{max(first.begin, last.begin), min(first.end, last.end)};
    for (std::int64_t row = 0; row < rows;) {
      const std::int64_t alike = row == whole.begin ? max(whole.size(), 1) : 1;
      clip<false>(place.moved(down, row), alike, columns, to + row * block_.to.row_stride);
      row += alike;
    }
  }

 private:
  /// For a block whose padding is whole rows, or else whole columns.
  template <bool ByRows>
  void clip(const Place& place, std::int64_t rows, std::int64_t columns, float* to) {
    const Place& step = ByRows ? matrix_.rows.step() : matrix_.columns.step();
    const auto copy_part = [&](Range part, bool is_padding) {
      if (part.size() <= 0) return;
      const std::int64_t offset = wrapping_product_plus(step.element, part.begin, place.element);
      block_.from.data = is_padding ? nullptr : static_cast<std::byte*>(matrix_.data) + offset * element_bytes_;
      block_.to.data = to + part.begin * (ByRows ? block_.to.row_stride : block_.to.column_stride);
      block_.rows = ByRows ? part.size() : rows;
      block_.columns = ByRows ? columns : part.size();
      copy_(block_);
    };
    const Range inside = steps_inside(matrix_, place, step, ByRows ? rows : columns);
    copy_part({0, inside.begin}, true);
    copy_part(inside, false);
    copy_part({inside.end, ByRows ? rows : columns}, true);
  }

  const ImplicitMatrix& matrix_;
  decltype(ConvRoutines::copy_block) copy_;
  std::int64_t element_bytes_;
  BlockCopy block_;
};

Matrix starting_from(const Matrix& matrix, std::int64_t offset, std::int64_t row_stride, std::int64_t column_stride) {
  if (!matrix.present()) return {};
  return {static_cast<std::byte*>(matrix.data) + offset * size_of(matrix.type), matrix.type, 0, row_stride,
          column_stride};
}

/// The GEMM's epilogue takes whole vectors of contiguous sums, and spoils them, so they pass through a buffer.
void finish_block(const Routines& routines, GemmProblem& epilogue, BlockCopy sums) {
  constexpr std::int64_t height = 16, width = 256;
  if (lies_by_columns(epilogue.d) && sums.rows >= height) {
    for (Matrix* matrix : {&epilogue.c, &epilogue.bias, &epilogue.d, &sums.from}) *matrix = matrix->transposed();
    std::swap(sums.rows, sums.columns);
  }
  alignas(cache_line_bytes) std::array<float, height * width> buffer;
  for (std::int64_t top = 0; top < sums.rows; top += height) {
    for (std::int64_t left = 0; left < sums.columns; left += width) {
      const Region part{0, top, left, min(height, sums.rows - top), min(width, sums.columns - left)};
      Matrix from = sums.from;
      from.data = &sums.from.at<float>(0, top, left);
      routines.conv.copy_block({from, {buffer.data(), DType::f32, 0, width, 1}, part.rows, part.columns});
      routines.f32.finish(epilogue, part, {buffer.data(), width, routines.f32.tile_columns});
    }
  }
}

}  // namespace

void ImplicitMatrix::pack(const Routines& routines, const Region& region, const Panels<float>& packed,
                          std::int64_t width) const {
  if (region.rows == 0 || region.columns == 0) return;
  if (const std::int64_t used = region.columns % width; used > 0) {
    float* const rest = packed.data + region.columns / width * packed.panel_pitch + used;
    routines.conv.copy_block({{}, {rest, DType::f32, 0, packed.row_pitch, 1}, region.rows, width - used});
  }
  BlockPacker packer(*this, routines, packed.row_pitch);
  std::int64_t panel = 0;
  for_each_block(*this, region, width, [&](const Run& down, const Run& across) {
    const std::int64_t column = across.first - region.left;
    if (column < panel * width) panel = 0;
    if (column >= (panel + 1) * width) ++panel;
    float* const row = packed.data + (down.first - region.top) * packed.row_pitch;
    packer.pack(down.place.moved(across.place), down.count, across.count,
                row + panel * (packed.panel_pitch - width) + column);
  });
}

void ImplicitMatrix::finish(const Routines& routines, const GemmProblem& epilogue, const Region& region,
                            const Panels<float>& sums) const {
  const bool only_copies = type == DType::f32 && epilogue.alpha == 1 && !epilogue.c.present() &&
                           !epilogue.bias.present() && epilogue.activation == Activation::none;
  // The later slabs of an integer sum add to the output, whatever the strides of the caller's c.
  const auto addend = epilogue.c.data == data ? &Place::element : &Place::addend;
  for_each_block(*this, region, region.columns, [&](const Run& down, const Run& across) {
    const Place place = down.place.moved(across.place);
    float* const from = sums.data + (down.first - region.top) * sums.row_pitch + across.first - region.left;
    const BlockCopy block{{from, DType::f32, 0, rows.spacing() * sums.row_pitch, columns.spacing()},
                          block_at(place),
                          down.count,
                          across.count};
    if (only_copies) return routines.conv.copy_block(block);
    const auto block_of = [&](const Matrix& matrix, std::int64_t Place::*offset) {
      return starting_from(matrix, place.*offset, rows.step().*offset, columns.step().*offset);
    };
    GemmProblem here = epilogue;
    here.c = block_of(epilogue.c, addend);
    here.bias = block_of(epilogue.bias, &Place::bias);
    here.d = block.to;
    finish_block(routines, here, block);
  });
}

Lookahead ImplicitMatrix::lookahead(const Region& region) const {
  if (region.rows <= 0 || region.columns <= 0) return {};
  if (origin.on_padded_axis() || rows.step().on_padded_axis() || columns.step().on_padded_axis()) return {};
  const Run down = rows.run_at(region.top, region.top + region.rows);
  const Run across = columns.run_at(region.left, region.left + region.columns);
  const Place place = origin.moved(batch_step, region.batch).moved(down.place).moved(across.place);
  if (place.on_padded_axis()) return {};
  return lookahead_of(block_at(place), {0, 0, 0, down.count, across.count});
}

double ImplicitMatrix::cycles_per_element(std::int64_t region_rows, std::int64_t region_columns) const {
  const auto length = [](const Numbering& numbering, std::int64_t extent) {
    return static_cast<double>(min(numbering.longest_run(), ceil_div(max(extent, 1), numbering.spacing())));
  };
  const auto distance = [](const Numbering& numbering) {
    return numbering.longest_run() == 1 ? HUGE_VAL : std::fabs(static_cast<double>(numbering.step().element));
  };
  const double height = length(rows, region_rows), width = length(columns, region_columns);
  const auto copying = [&] {
    if (columns.spacing() == 1) {
      if (columns.step().element == 1) return 0.15 + 1.5 / width;
      if (rows.step().element == 1 && min(height, width) >= 7) return 0.5;
      if (columns.step().element == 2 && width >= 4) return 0.4 + 1.5 / width;
    }
    // Elements that share no cache line cost several times more than their instructions.
    return 1 + 0.2 * min(min(distance(rows), distance(columns)), 16);
  };
  constexpr double cycles_per_block = 60;
  return copying() + cycles_per_block / (height * width);
}

}  // namespace estoc::detail::cpu
