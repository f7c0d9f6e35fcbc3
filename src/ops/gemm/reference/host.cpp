// The definition of a GEMM, in FP64 on the host. Everything else is checked against it.
#include <algorithm>
#include <array>
#include <memory>

#include <estoc/numeric/arithmetic.hpp>

#include "core/manifest.hpp"
#include "cpu/threads.hpp"
#include "ops/gemm/kernel.hpp"
#include "ops/gemm/reference/definition.hpp"

namespace estoc::detail {
namespace {

class ReferenceGemm final : public GemmKernel {
 public:
  ReferenceGemm()
      : GemmKernel("reference_gemm_cpu", Device::Kind::cpu, "Any problem, summed in order in FP64", Family::reference) {
  }

  [[nodiscard]] bool takes_operands_of(const GemmProblem& problem) const override { return !problem.needs_preparing(); }

  [[nodiscard]] std::vector<Offer> offers(const GemmProblem& problem) const override {
    // Half a nanosecond a term is about right for one core.
    const double elements =
        static_cast<double>(problem.layers()) * static_cast<double>(problem.m) * static_cast<double>(problem.n);
    return {{.microseconds = reference_penalty_microseconds + elements * static_cast<double>(problem.k + 10) * 5e-4}};
  }

  void run(const GemmProblem& problem, const Schedule& /*schedule*/, const Resources& /*resources*/) const override {
    const std::int64_t down = ceil_div(problem.m, side);
    const std::int64_t across = ceil_div(problem.n, side);
    const std::int64_t tiles = problem.layers() * down * across;
    cpu::share_out(tiles, cpu::thread_count(problem.limits.max_threads, tiles), [&](std::int64_t tile, int /*thread*/) {
      const std::int64_t top = tile / across % down * side;
      for_each_part(problem.grouping, tile / across / down, {top, min(top + side, problem.m)},
                    [&](std::int64_t batch, Range rows) { compute_tile(problem, batch, rows, tile % across * side); });
    });
  }

 private:
  // Decoding an element costs far more than multiplying it, so each is decoded once for a whole tile of D.
  static constexpr std::int64_t side = 64;

  static void compute_tile(const GemmProblem& problem, std::int64_t batch, Range part, std::int64_t left) {
    const std::int64_t top = part.begin;
    const std::int64_t rows = part.size();
    const Range depth = depth_of(problem, batch);
    const std::int64_t columns = std::min(side, problem.n - left);
    std::array<std::array<double, side>, side> sums{};
    std::array<double, side> b_row{};
    for (std::int64_t k = depth.begin; k < depth.end; ++k) {
      for (std::int64_t j = 0; j < columns; ++j) b_row[j] = value_of<double>(problem.b, batch, k, left + j);
      for (std::int64_t i = 0; i < rows; ++i) {
        const double a = value_of<double>(problem.a, batch, top + i, k);
        for (std::int64_t j = 0; j < columns; ++j) sums[i][j] += a * b_row[j];
      }
    }
    for (std::int64_t i = 0; i < rows; ++i) {
      for (std::int64_t j = 0; j < columns; ++j) finish_element(problem, batch, top + i, left + j, sums[i][j]);
    }
  }
};

}  // namespace

void add_cpu_reference_gemm(Manifest& manifest) { manifest.add<ReferenceGemm>(); }

}  // namespace estoc::detail
