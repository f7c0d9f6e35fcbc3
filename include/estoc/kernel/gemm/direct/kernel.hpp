// The direct GEMM, for problems too thin or too small to fill a tile: dot products, matrix by vector, batches of tiny
// matrices. Each thread multiplies a small patch of D straight from global memory, and L1 supplies what threads share.
#pragma once

#include <estoc/detail/element.hpp>
#include <estoc/kernel/common/element_epilogue.hpp>
#include <estoc/kernel/common/k_lanes.hpp>
#include <estoc/kernel/gemm/direct/config.hpp>

namespace estoc::detail {

/// One thread's rows of A or columns of B. Those past the edge repeat the last, since their products are never stored.
template <class T, int Count>
class DirectLines {
 public:
  ESTOC_DEVICE DirectLines(const StridedOperand& operand, int batch, int first, int step, int first_k, int lanes) {
    ESTOC_UNROLL
    for (int i = 0; i < Count; ++i)
      next_[i] = operand.at(batch, estoc::min(first + i * step, operand.extent - 1), first_k);
    int stride = operand.k_stride;
    arch::pin(stride);  // Or each load reads it from the parameters again.
    step_ = std::int64_t{stride} * lanes;
  }

  /// Moves on along K, whether or not it loads.
  ESTOC_DEVICE void load_next(T (&elements)[Count], bool wanted) {
    ESTOC_UNROLL
    for (int i = 0; i < Count; ++i) {
      elements[i] = wanted ? *reinterpret_cast<const T*>(next_[i]) : T{};
      next_[i] += step_;
    }
  }

 private:
  const std::byte* next_[Count];
  std::int64_t step_;
};

template <class Spec>
class DirectPatch {
  static constexpr DirectGemmConfig config = Spec::config;
  static constexpr int rows = config.rows, columns = config.columns, unroll = config.unroll;
  using T = ElementType<config.type>;

 public:
  using Value = AccumulatorValue<config.type>;
  using Shared = LaneSums<Value, rows * columns>;

  ESTOC_DEVICE DirectPatch(const DirectGemmParams& params, std::uint32_t cta) : params_(params) {
    const auto [slice, within] = params.ctas_per_slice.divmod(cta);
    const std::uint32_t number = within * params.lanes.outputs() + own_output(params.lanes);
    const auto [batch, patch] = params.patches_per_matrix.divmod(number);
    const auto [line, place] = params.patches_per_line.divmod(patch);
    exists_ = number < params.patches;
    matrix_ = static_cast<int>(slice * params.slices.batches.divisor() + batch);
    row_ = static_cast<int>(params.follows_rows ? place : line);
    column_ = static_cast<int>(params.follows_rows ? line : place);
  }

  ESTOC_DEVICE void multiply() {
    if (!exists_) return;
    const KSlices::Part part = params_.slices.part_for(matrix_);
    const int first_k = part.first_k + own_lane(params_.lanes);
    const int lanes = params_.lanes.count();
    DirectLines<T, rows> a_lines(params_.a, part.batch, row_, params_.row_step, first_k, lanes);
    DirectLines<T, columns> b_lines(params_.b, part.batch, column_, params_.column_step, first_k, lanes);
    ESTOC_NO_UNROLL
    for (int steps = (part.end_k - first_k + lanes - 1) >> params_.lanes.bits; steps > 0; steps -= unroll) {
      T a[unroll][rows];
      T b[unroll][columns];
      ESTOC_UNROLL
      for (int step = 0; step < unroll; ++step) {
        a_lines.load_next(a[step], step < steps);
        b_lines.load_next(b[step], step < steps);
      }
      ESTOC_UNROLL
      for (int step = 0; step < unroll; ++step) {
        ESTOC_UNROLL
        for (int i = 0; i < rows * columns; ++i) {
          sums_[i] = multiply_add(static_cast<Value>(a[step][i / columns]), static_cast<Value>(b[step][i % columns]),
                                  sums_[i]);
        }
      }
    }
  }

  /// The whole CTA calls it.
  ESTOC_DEVICE void store(Shared& shared) {
    add_lanes(sums_, params_.lanes, shared);
    if (!exists_ || own_lane(params_.lanes) != 0) return;
    const EpilogueParams& epilogue = params_.epilogue;
    if (!epilogue.plain) {
      // In a loop, so that the activations are compiled once. Each sum comes to the front in turn.
      ESTOC_NO_UNROLL
      for (int i = 0; i < rows * columns; ++i) {
        const Value first = holds(i) ? finished(epilogue, sums_[0], matrix_, row(i), column(i)) : Value{};
        ESTOC_UNROLL
        for (int j = 0; j < rows * columns; ++j) sums_[j] = j + 1 < rows * columns ? sums_[j + 1] : first;
      }
    }
    const Matrix& d = epilogue.d.matrix;
    with_stored_type<Value>(d.type, [&]<class Stored>(Stored) {
      ESTOC_UNROLL
      for (int i = 0; i < rows * columns; ++i) {
        if (holds(i)) d.at<Stored>(matrix_, row(i), column(i)) = static_cast<Stored>(sums_[i]);
      }
    });
  }

 private:
  [[nodiscard]] ESTOC_DEVICE int row(int i) const { return row_ + i / columns * params_.row_step; }
  [[nodiscard]] ESTOC_DEVICE int column(int i) const { return column_ + i % columns * params_.column_step; }
  [[nodiscard]] ESTOC_DEVICE bool holds(int i) const {
    return row(i) < params_.a.extent && column(i) < params_.b.extent;
  }

  const DirectGemmParams& params_;
  bool exists_;
  int matrix_;  // Of D.
  int row_;
  int column_;
  Value sums_[rows * columns] = {};
};

template <class Spec>
__global__ void __launch_bounds__(KLanes::threads, Spec::config.ctas_per_sm)
    direct_gemm(const __grid_constant__ DirectGemmParams params) {
  using Patch = DirectPatch<Spec>;
  arch::allow_next_kernel();
  for (std::uint32_t cta = blockIdx.x; cta < params.ctas; cta += gridDim.x) {
    Patch patch(params, cta);
    arch::wait_for_previous_kernel();
    patch.multiply();
    patch.store(arch::shared_memory<typename Patch::Shared>());
  }
}

}  // namespace estoc::detail
