// The general path. A task takes K a slab at a time. It packs its rows of A once for each slab, and B a block at a
// time. Each block of B stays in L2 while strips of A, each in L1, pass over it.
#include <algorithm>

#include <estoc/numeric/arithmetic.hpp>

#include "cpu/drivers.hpp"
#include "cpu/tasks.hpp"

namespace estoc::detail::cpu {
namespace {

std::int64_t known_or(std::int64_t bytes, std::int64_t usual) { return bytes > 0 ? bytes : usual; }

/// The sums' bits depend on this, so it depends only on K and the machine.
std::int64_t slab_depth(std::int64_t k, const Routines& routines) {
  const std::int64_t l1_floats = known_or(cpu_info().l1_bytes, 32 << 10) / 4;
  const std::int64_t most = std::clamp<std::int64_t>(l1_floats / 2 / routines.tile_rows / 128 * 128, 128, most_depth);
  return k == 0 ? 1 : min(k, round_up(ceil_div(k, ceil_div(k, most)), 32));
}

std::int64_t block_columns(std::int64_t depth, const Routines& routines) {
  // The other half is for the next block's source, and for the rows of A and of sums that pass through.
  const std::int64_t floats = known_or(cpu_info().l2_bytes, 512 << 10) / 2 / 4;
  return std::clamp(floats / depth / routines.tile_columns, std::int64_t{1}, most_line / routines.tile_columns) *
         routines.tile_columns;
}

/// A task's sums and packed A should stay in its thread's share of L3. Larger tasks pack each operand fewer times.
std::int64_t most_task_side(int threads) {
  const std::int64_t share = known_or(cpu_info().l3_bytes, 8 << 20) / threads;
  return share >= (6 << 20) ? 1024 : 512;
}

Lookahead lookahead_of(const Matrix& matrix, const Region& region) {
  const bool by_columns = lies_by_columns(matrix);
  if ((by_columns ? matrix.row_stride : matrix.column_stride) != 1) return {};
  const std::int64_t size = size_of(matrix.type);
  return {
      .run = static_cast<const std::byte*>(matrix.data) + matrix.offset(region.batch, region.top, region.left) * size,
      .runs = by_columns ? region.columns : region.rows,
      .run_bytes = (by_columns ? region.rows : region.columns) * size,
      .pitch_bytes = (by_columns ? matrix.column_stride : matrix.row_stride) * size};
}

class PackedGemm {
 public:
  PackedGemm(const GemmProblem& problem, const Routines& routines)
      : problem_(problem),
        routines_(routines),
        width_(routines.tile_columns),
        grid_(cut(problem, width_)),
        depth_(slab_depth(problem.k, routines)),
        block_columns_(min(block_columns(depth_, routines), grid_.columns)),
        // One more row keeps the panels out of each other's cache sets.
        panel_floats_((round_up(depth_, 4) + 1) * width_) {}

  void run() const {
    const std::int64_t b_floats = round_up(block_columns_ / width_ * panel_floats_, 16);
    const std::int64_t a_floats = round_up(grid_.rows, 4) * a_pitch;
    const std::int64_t strip_floats = routines_.tile_rows * block_columns_;
    const std::int64_t sum_floats = problem_.k > depth_ ? grid_.rows * grid_.columns : 0;
    run_tasks(problem_, grid_, b_floats + a_floats + strip_floats + sum_floats, [&](const Region& task, float* memory) {
      float* const strip = memory + b_floats + a_floats;
      run_task(task, {.b = memory, .a = memory + b_floats, .strip = strip, .sums = strip + strip_floats});
    });
  }

 private:
  struct Scratch {
    float* b;
    float* a;
    float* strip;  // Rows of finished sums, on their way to D.
    float* sums;   // Between slabs, in the order that the tiles are visited.
  };

  static TaskGrid cut(const GemmProblem& problem, std::int64_t width) {
    const std::int64_t side = most_task_side(useful_threads(problem));
    return cut_into_tasks(problem, side, side, width);
  }

  /// The block of B at `k` and `left` or, past the task's last column, the first of the next slab.
  [[nodiscard]] Region block_at(const Region& task, std::int64_t k, std::int64_t left) const {
    if (left >= task.left + task.columns) return block_at(task, k + depth_, task.left);
    return {task.batch, k, left, min(depth_, problem_.k - k), min(block_columns_, task.left + task.columns - left)};
  }

  void run_task(const Region& task, const Scratch& scratch) const {
    // An empty sum is one slab of no depth.
    for (std::int64_t k = 0; k < max(problem_.k, 1); k += depth_) {
      const std::int64_t depth = min(depth_, problem_.k - k);
      if (depth > 0)
        routines_.pack(problem_.a, {task.batch, task.top, k, task.rows, depth}, {scratch.a, a_pitch, width_});
      for (std::int64_t left = task.left; left < task.left + task.columns; left += block_columns_) {
        const Region next = block_at(task, k, left + block_columns_);
        multiply_block(task, block_at(task, k, left), scratch,
                       next.rows > 0 ? lookahead_of(problem_.b.values, next) : Lookahead{});
      }
    }
  }

  void multiply_block(const Region& task, const Region& block, const Scratch& scratch, Lookahead lookahead) const {
    const Panels b{scratch.b, width_, panel_floats_};
    routines_.pack(problem_.b, block, b);
    const std::int64_t panels = ceil_div(block.columns, width_);
    const bool last_slab = block.top + block.rows == problem_.k;
    std::int64_t row = 0;
    for (std::int64_t strips = ceil_div(task.rows, routines_.tile_rows); strips > 0; --strips) {
      // Equal strips, because one of very few rows has too few sums to keep the multipliers busy.
      const std::int64_t rows = ceil_div(task.rows - row, strips);
      float* const sums = scratch.sums + (block.left - task.left) * task.rows + row * panels * width_;
      const Panels to = last_slab ? Panels{scratch.strip, block_columns_, width_} : Panels{sums, width_, rows * width_};
      routines_.multiply({rows, panels, block.rows, scratch.a + row * a_pitch, b, block.top == 0 ? nullptr : sums, to},
                         lookahead);
      if (last_slab) routines_.finish(problem_, {task.batch, task.top + row, block.left, rows, block.columns}, to);
      row += rows;
    }
  }

  const GemmProblem& problem_;
  const Routines& routines_;
  std::int64_t width_;
  TaskGrid grid_;
  std::int64_t depth_;
  std::int64_t block_columns_;
  std::int64_t panel_floats_;
};

}  // namespace

void packed_gemm(const GemmProblem& problem, const Routines& routines) {
  // Vectors run along the rows of D, so those should be long and contiguous. Transposing changes no sum's bits.
  const bool narrow = min(problem.m, problem.n) < routines.tile_columns;
  const bool transpose = narrow ? problem.n < problem.m : lies_by_columns(problem.d);
  PackedGemm(transpose ? transposed(problem) : problem, routines).run();
}

}  // namespace estoc::detail::cpu
