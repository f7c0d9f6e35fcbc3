// The general path. A task takes K a slab at a time. It packs its rows of A once for each slab, and B a block at a
// time. Each block of B stays in L2 while strips of A, each in L1, pass over it.
#include <algorithm>

#include <estoc/numeric/arithmetic.hpp>

#include "ops/gemm/cpu/drivers.hpp"
#include "ops/gemm/cpu/packer.hpp"
#include "ops/gemm/cpu/slabs.hpp"

namespace estoc::detail::cpu {
namespace {

std::int64_t known_or(std::int64_t bytes, std::int64_t usual) { return bytes > 0 ? bytes : usual; }

/// The sums' bits depend on this, so it never depends on the threads, nor on M if `batch_invariant` is set.
template <class Real>
std::int64_t slab_depth(const GemmProblem& problem, const GemmRoutines<Real>& routines) {
  if (problem.k == 0) return 1;
  constexpr std::int64_t shallow = 256;
  // With little work on each block of B, reading it matters most, and a shallow block has longer rows.
  const bool reads_rows = problem.m <= 256 && !lies_by_columns(problem.b.values) && !problem.limits.batch_invariant;
  const std::int64_t half_of_l1 = known_or(cpu_info().l1_bytes, 32 << 10) / 2 / std::int64_t{sizeof(Real)};
  const std::int64_t most =
      reads_rows ? shallow : std::clamp(half_of_l1 / routines.tile_rows / 128 * 128, shallow, most_depth);
  const std::int64_t slabs = ceil_div(problem.k, min(most, deepest_slab(problem)));
  return min(problem.k, round_up(ceil_div(problem.k, slabs), 32));
}

template <class Real>
std::int64_t block_columns(std::int64_t depth, const GemmRoutines<Real>& routines) {
  // The rest is for the next block's source, and for the rows of A and of sums that pass through.
  const std::int64_t numbers = known_or(cpu_info().l2_bytes, 512 << 10) / 4 / std::int64_t{sizeof(Real)};
  return std::clamp(numbers / depth / routines.tile_columns, std::int64_t{1}, most_line / routines.tile_columns) *
         routines.tile_columns;
}

/// A task's sums and packed A should stay in its thread's share of L3. Larger tasks pack each operand fewer times.
std::int64_t most_task_side(const GemmProblem& problem) {
  const std::int64_t share = known_or(cpu_info().l3_bytes, 8 << 20) / useful_threads({&problem, 1});
  return share >= (6 << 20) && !problem.has_f64() ? 1024 : 512;
}

template <class Real>
class PackedJob final : public Job {
 public:
  PackedJob(const GemmProblem& problem, const GemmRoutines<Real>& routines, int threads)
      : PackedJob(problem, routines, cut(problem, threads, routines.tile_columns), nullptr) {}

  PackedJob(const GemmProblem& problem, const GemmRoutines<Real>& routines, const TaskGrid& grid,
            const Packer<Real>* packer)
      : Job(problem, grid),
        routines_(routines),
        packer_(packer),
        width_(routines.tile_columns),
        depth_(slab_depth(problem, routines)),
        block_columns_(min(block_columns(depth_, routines), grid_.columns)),
        // One more row keeps the panels out of each other's cache sets.
        panel_size_((round_up(depth_, 4) + 1) * width_) {}

  [[nodiscard]] std::size_t scratch_bytes() const override {
    const bool carries_sums = problem_.k > depth_ && !finishes_each_slab(problem_);
    return (b_size() + a_size() + strip_size() + (carries_sums ? grid_.rows * grid_.columns : 0)) * sizeof(Real);
  }

  void run(const Region& task, void* memory) const override {
    Real* const b = static_cast<Real*>(memory);
    Real* const strip = b + b_size() + a_size();
    const Scratch scratch{.b = b, .a = b + b_size(), .strip = strip, .sums = strip + strip_size()};
    // An empty sum is one slab of no depth.
    for (std::int64_t k = 0; k < max(problem_.k, 1); k += depth_) {
      const GemmProblem epilogue = epilogue_of_slab(problem_, k, depth_);
      for (std::int64_t left = task.left; left < task.left + task.columns; left += block_columns_) {
        multiply_block(task, block_at(task, k, left), scratch, epilogue);
      }
    }
  }

 private:
  struct Scratch {
    Real* b;
    Real* a;
    Real* strip;  // Rows of finished sums, on their way to D.
    Real* sums;   // Between slabs, in the order that the tiles are visited.
  };

  static TaskGrid cut(const GemmProblem& problem, int threads, std::int64_t width) {
    const std::int64_t side = most_task_side(problem);
    return cut_into_tasks(problem, threads, side, side, width, /*rows_may_vary=*/true);
  }

  [[nodiscard]] std::int64_t b_size() const { return round_up(block_columns_ / width_ * panel_size_, 16); }
  [[nodiscard]] std::int64_t a_size() const { return round_up(grid_.rows, 4) * a_pitch; }
  [[nodiscard]] std::int64_t strip_size() const { return routines_.tile_rows * block_columns_; }

  /// The block of B at `k` and `left` or, past the task's last column, the first of the next slab.
  [[nodiscard]] Region block_at(const Region& task, std::int64_t k, std::int64_t left) const {
    if (left >= task.left + task.columns) return block_at(task, k + depth_, task.left);
    return {task.batch, k, left, min(depth_, problem_.k - k), min(block_columns_, task.left + task.columns - left)};
  }

  void pack(GemmRole operand, const Region& region, const Panels<Real>& packed) const {
    if (packer_ != nullptr) return packer_->pack(operand, region, packed);
    routines_.pack(operand == GemmRole::a ? problem_.a : problem_.b, region, packed);
  }

  [[nodiscard]] Lookahead lookahead(GemmRole role, const Region& region) const {
    if (packer_ != nullptr) return packer_->lookahead(role, region);
    return lookahead_of(role == GemmRole::a   ? problem_.a.values
                        : role == GemmRole::b ? problem_.b.values
                                              : problem_.d,
                        region);
  }

  void finish(const GemmProblem& epilogue, const Region& region, const Panels<Real>& sums) const {
    if (packer_ != nullptr) return packer_->finish(epilogue, region, sums);
    routines_.finish(epilogue, region, sums);
  }

  void multiply_block(const Region& task, const Region& block, const Scratch& scratch,
                      const GemmProblem& epilogue) const {
    const auto rows_of_a = [&](std::int64_t row, std::int64_t rows) {
      return Region{task.batch, task.top + row, block.top, min(rows, task.rows - row), block.rows};
    };
    const bool first_block = block.left == task.left;
    // Where there is more of A to fetch than of B, each strip is packed just before its first use.
    const bool streams_a = first_block && task.rows > block.columns && !lies_by_columns(problem_.a.values);
    const bool keeps_a = !streams_a || task.columns > block.columns;
    if (first_block && !streams_a) pack(GemmRole::a, rows_of_a(0, task.rows), {scratch.a, a_pitch, width_});
    const Panels<Real> b{scratch.b, width_, panel_size_};
    pack(GemmRole::b, block, b);

    Lookahead ahead = lookahead(GemmRole::b, block_at(task, block.top, block.left + block_columns_));
    const std::int64_t panels = ceil_div(block.columns, width_);
    const bool starts = block.top == 0 || finishes_each_slab(problem_);
    const bool ends = block.top + block.rows == problem_.k || finishes_each_slab(problem_);
    // A packer has more to work out in each call, so it is given a few strips at a time.
    const std::int64_t strips_per_pack = packer_ == nullptr ? 1 : 4;
    std::int64_t row = 0;
    Range packed{};
    for (std::int64_t strips = ceil_div(task.rows, routines_.tile_rows); strips > 0; --strips) {
      // Equal strips, because one of very few rows has too few sums to keep the multipliers busy.
      const std::int64_t rows = ceil_div(task.rows - row, strips);
      const bool packs = streams_a && row + rows > packed.end;
      if (packs) packed = {row, row + strips_per_pack * rows};
      Real* const a = scratch.a + (keeps_a ? row : row - packed.begin) * a_pitch;
      if (packs) {
        pack(GemmRole::a, rows_of_a(row, strips_per_pack * rows), {a, a_pitch, width_});
        ahead = lookahead(GemmRole::a, rows_of_a(packed.end, strips_per_pack * rows));
      }
      Real* const sums =
          starts && ends ? nullptr : scratch.sums + (block.left - task.left) * task.rows + row * panels * width_;
      const auto to =
          ends ? Panels<Real>{scratch.strip, block_columns_, width_} : Panels<Real>{sums, width_, rows * width_};
      const Region output{task.batch, task.top + row, block.left, rows, block.columns};
      if (ends && ahead.runs == 0) ahead = lookahead(GemmRole::d, output);
      routines_.multiply({rows, panels, block.rows, a, b, starts ? nullptr : sums, to}, ahead);
      if (ends) finish(epilogue, output, to);
      row += rows;
    }
  }

  const GemmRoutines<Real>& routines_;
  const Packer<Real>* packer_;  // Null for a GEMM's own matrices.
  std::int64_t width_;
  std::int64_t depth_;
  std::int64_t block_columns_;
  std::int64_t panel_size_;
};

double packing_cycles(const Matrix& matrix, double rows, double columns) {
  if (!lies_by_columns(matrix)) return rows * (85 + 0.6 * columns);
  return rows > 4 ? columns * (85 + 1.1 * rows) : rows * (85 + 6 * columns);
}

/// With vectors along the rows of D.
double cost_of_orientation(const GemmProblem& problem, std::int64_t width) {
  const auto m = static_cast<double>(problem.m);
  const auto n = static_cast<double>(problem.n);
  const auto k = static_cast<double>(problem.k);
  const double multiplying = 1.2 * m * k * static_cast<double>(ceil_div(problem.n, width));
  const double writing = m * (60 + (lies_by_columns(problem.d) ? 4 : 0.8) * n);
  return 450 + multiplying + packing_cycles(problem.a.values, m, k) + packing_cycles(problem.b.values, k, n) + writing;
}

template <class Real>
std::unique_ptr<Job> oriented_job(const GemmProblem& problem, const GemmRoutines<Real>& routines, int threads) {
  // Both orientations give the same bits wherever their slabs are the same.
  const GemmProblem other = transposed(problem);
  const bool turns =
      cost_of_orientation(other, routines.tile_columns) < cost_of_orientation(problem, routines.tile_columns);
  return std::make_unique<PackedJob<Real>>(turns ? other : problem, routines, threads);
}

}  // namespace

Lookahead lookahead_of(const Matrix& matrix, const Region& region) {
  if (region.rows <= 0 || region.columns <= 0) return {};
  const bool by_columns = lies_by_columns(matrix);
  if ((by_columns ? matrix.row_stride : matrix.column_stride) != 1) return {};
  const auto bytes = [bits = size_in_bits(matrix.type)](std::int64_t elements) { return elements * bits / 8; };
  return {
      .run = static_cast<const std::byte*>(matrix.data) + bytes(matrix.offset(region.batch, region.top, region.left)),
      .runs = by_columns ? region.columns : region.rows,
      .run_bytes = bytes(by_columns ? region.rows : region.columns),
      .pitch_bytes = bytes(by_columns ? matrix.column_stride : matrix.row_stride)};
}

std::unique_ptr<Job> packed_job(const GemmProblem& problem, const Routines& routines, int threads) {
  if (problem.has_f64()) return oriented_job(problem, routines.f64, threads);
  return with_wide_range(oriented_job(problem, routines.f32, threads), routines, /*b_in_place=*/false);
}

std::unique_ptr<Job> packed_job(const GemmProblem& problem, const GemmRoutines<float>& routines, const TaskGrid& grid,
                                const Packer<float>& packer) {
  return std::make_unique<PackedJob<float>>(problem, routines, grid, &packer);
}

double packed_cycles(const GemmProblem& problem, const Routines& routines) {
  const std::int64_t width = problem.has_f64() ? routines.f64.tile_columns : routines.f32.tile_columns;
  return min(cost_of_orientation(problem, width), cost_of_orientation(transposed(problem), width));
}

std::unique_ptr<Job> packed_job_in_f64(const GemmProblem& problem, const Routines& routines) {
  return std::make_unique<PackedJob<double>>(problem, routines.f64, 1);
}

}  // namespace estoc::detail::cpu
