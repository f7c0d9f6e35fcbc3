#include "ops/conv/cpu/slices.hpp"

#include "cpu/threads.hpp"

namespace estoc::detail::cpu {

GemmProblem epilogue_of(const ConvProblem& problem) {
  return {.c = {problem.c.data, problem.c.type},
          .bias = problem.bias,
          .d = {problem.output().data, problem.output().type},
          .alpha = problem.alpha,
          .beta = problem.beta,
          .activation = problem.activation,
          .limits = problem.limits};
}

float* Slices::start_of(std::int64_t slice, const Region& region) const {
  const std::int64_t row = (slice * batches_ + region.batch) * output_.rows.size() + region.top;
  return partials_ + row * output_.columns.size() + region.left;
}

void Slices::store(const Routines& routines, const GemmProblem& epilogue, std::int64_t slice, const Region& region,
                   const Panels<float>& sums) const {
  if (count_ == 1) return output_.finish(routines, epilogue, region, sums);
  routines.conv.copy_block({{sums.data, DType::f32, 0, sums.row_pitch, 1},
                            {start_of(slice, region), DType::f32, 0, output_.columns.size(), 1},
                            region.rows,
                            region.columns});
}

void Slices::add_up(const Routines& routines, int threads) const {
  if (count_ == 1) return;
  constexpr std::int64_t band = 16;
  const std::int64_t rows = output_.rows.size(), columns = output_.columns.size(), bands = ceil_div(rows, band);
  share_out(batches_ * bands, threads, [&](std::int64_t task, int /*thread*/) {
    const std::int64_t top = task % bands * band;
    const Region region{task / bands, top, 0, min(band, rows - top), columns};
    float* const total = start_of(0, region);
    for (std::int64_t slice = 1; slice < count_; ++slice) {
      const float* const partial = start_of(slice, region);
      for (std::int64_t i = 0; i < region.rows * columns; ++i) total[i] += partial[i];
    }
    output_.finish(routines, epilogue_, region, {total, columns});
  });
}

}  // namespace estoc::detail::cpu
