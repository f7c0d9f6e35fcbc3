// The general path: the packed GEMM, on implicit matrices. A term is a tap and a channel. The forward pass is
// y[pixel, filter] = x[pixel, term] w[term, filter], and the weight gradient is w[filter, term] = y[filter, pixel]
// x[pixel, term].
#include <algorithm>
#include <deque>

#include "ops/conv/cpu/digits.hpp"
#include "ops/conv/cpu/job.hpp"
#include "ops/gemm/cpu/packer.hpp"

namespace estoc::detail::cpu {
namespace {

/// A task's packed A and its sums take about 1 MB each.
constexpr std::int64_t task_side = 512;

struct Product {
  ImplicitMatrix a;
  ImplicitMatrix b;
  ImplicitMatrix d;

  [[nodiscard]] std::int64_t m() const { return d.rows.size(); }
  [[nodiscard]] std::int64_t n() const { return d.columns.size(); }
  [[nodiscard]] std::int64_t k() const { return a.columns.size(); }
  [[nodiscard]] Product transposed() const { return {b.transposed(), a.transposed(), d.transposed()}; }

  /// For one group, with tiles this wide.
  [[nodiscard]] double cycles(std::int64_t width) const {
    const auto real = [](std::int64_t count) { return static_cast<double>(count); };
    const std::int64_t depth = min(k(), 256);
    // With fewer than four rows, a tile waits for its multiply-adds.
    const double multiplying = 1.05 * real(max(m(), 4)) * real(ceil_div(n(), width)) * real(k());
    const double packing_a = a.cycles_per_element(min(m(), 24), depth) * real(m()) * real(ceil_div(n(), task_side));
    const double packing_b = b.cycles_per_element(depth, min(n(), width)) * real(n()) * real(ceil_div(m(), task_side));
    // A strip writes only a few rows, so its stores miss the cache more often than the packing's loads.
    const double writing = 2 * d.cycles_per_element(min(m(), 6), min(n(), 128)) * real(m()) * real(n());
    return 500 + multiplying + (packing_a + packing_b) * real(k()) + writing;
  }
};

/// A stem's few channels would make short runs, but those of neighbouring taps adjoin.
bool joins_taps(const ConvProblem& problem) {
  const ConvAxis& axis = problem.axes[conv_axes - 1];
  const bool adjoin = axis.filter > 1 && axis.dilation == 1 && problem.w.space[conv_axes - 1] >= 0 &&
                      problem.x.space[conv_axes - 1] == problem.channels * problem.x.channel;
  const bool cannot_overflow = std::max({axis.input, axis.reach(axis.output), std::abs(axis.padding)}) < INT64_MAX / 64;
  return problem.channels > 1 && problem.channels < 16 && adjoin && cannot_overflow;
}

Product product_of(const ConvProblem& problem, bool channels_first) {
  TensorDigits x(problem, &ConvProblem::x), w(problem, &ConvProblem::w);
  const TensorDigits y(problem, &ConvProblem::y);
  const bool joins = !channels_first && joins_taps(problem);
  if (joins) x.join_channels_to_last_axis(problem.channels);
  std::array<Digit, conv_axes + 1> x_pixels{x.outer(problem.images)}, y_pixels{y.outer(problem.images)};
  std::array<Digit, conv_axes + 1> x_terms{x.channel(problem.channels)}, w_terms{w.channel(problem.channels)};
  for (int index = 0; index < conv_axes; ++index) {
    const ConvAxis& axis = problem.axes[index];
    x_pixels[index + 1] = x.space(index, axis.output, axis.stride);
    y_pixels[index + 1] = y.space(index, axis.output);
    // A phase has its taps in reverse. They are taken in the order of memory, where they can make one run.
    const std::int64_t direction = problem.w.space[index] < 0 ? -1 : 1;
    x_terms[index + 1] = x.space(index, axis.filter, direction * axis.dilation);
    w_terms[index + 1] = w.space(index, axis.filter, direction);
    if (direction > 0) continue;
    x.shift(x_terms[index + 1], 1 - axis.filter);
    w.shift(w_terms[index + 1], 1 - axis.filter);
  }
  if (!channels_first) {
    for (auto* terms : {&x_terms, &w_terms}) std::rotate(terms->begin(), terms->begin() + 1, terms->end());
  }
  // A run along the taps is cut by the padding, which is worth it only if one along the channels would be very short.
  const bool along_taps = joins || (problem.channels < 4 && std::ranges::min(problem.w.space) >= 0);
  const ImplicitMatrix patches = x.matrix({x_pixels, true}, {x_terms, along_taps});
  const ImplicitMatrix weights = w.matrix({std::array{w.outer(problem.filters)}, false}, {w_terms, false});
  const ImplicitMatrix results = y.matrix({y_pixels, false}, {std::array{y.channel(problem.filters)}, false});
  if (problem.pass == ConvPass::forward) return {patches, weights.transposed(), results};
  return {results.transposed(), patches, weights};
}

/// Among the two orders of the terms, and the two sides of the output for vectors to run along.
Product cheapest_product(const ConvProblem& problem, std::int64_t width) {
  const Product last = product_of(problem, false), first = product_of(problem, true);
  const std::array products{last, last.transposed(), first, first.transposed()};
  return *std::ranges::min_element(products, {}, [&](const Product& product) { return product.cycles(width); });
}

std::int64_t slices_for(const ConvProblem& problem, const Product& product) {
  if (problem.pass == ConvPass::forward) return 1;
  const std::int64_t tiles = problem.groups * ceil_div(product.m(), 128) * ceil_div(product.n(), 128);
  return max(min(64 / tiles, product.k() / 2048), 1);
}

/// For one slice of the sum.
class ProductPacker final : public Packer<float> {
 public:
  ProductPacker(const Routines& routines, const Product& product, const Slices& slices, std::int64_t slice)
      : routines_(routines),
        product_(product),
        slices_(slices),
        slice_(slice),
        depth_{bound(slice), bound(slice + 1)} {}

  [[nodiscard]] std::int64_t depth() const { return depth_.size(); }

  void pack(GemmRole operand, const Region& region, const Panels<float>& packed) const override {
    const std::int64_t width = operand == GemmRole::a ? region.columns : routines_.f32.tile_columns;
    matrix(operand).pack(routines_, in_whole(operand, region), packed, width);
  }

  [[nodiscard]] Lookahead lookahead(GemmRole role, const Region& region) const override {
    return matrix(role).lookahead(in_whole(role, region));
  }

  void finish(const GemmProblem& epilogue, const Region& region, const Panels<float>& sums) const override {
    slices_.store(routines_, epilogue, slice_, region, sums);
  }

 private:
  [[nodiscard]] std::int64_t bound(std::int64_t slice) const {
    return min(slice * ceil_div(product_.k(), slices_.count()), product_.k());
  }

  [[nodiscard]] const ImplicitMatrix& matrix(GemmRole role) const {
    return role == GemmRole::a ? product_.a : role == GemmRole::b ? product_.b : product_.d;
  }

  [[nodiscard]] Region in_whole(GemmRole role, Region region) const {
    if (role == GemmRole::a) region.left += depth_.begin;
    if (role == GemmRole::b) region.top += depth_.begin;
    return region;
  }

  const Routines& routines_;
  const Product& product_;
  const Slices& slices_;
  std::int64_t slice_;
  Range depth_;
};

class ImplicitGemmJob final : public ConvJob {
 public:
  ImplicitGemmJob(const ConvProblem& problem, const Routines& routines, int threads)
      : product_(cheapest_product(problem, routines.f32.tile_columns)),
        slices_(product_.d, epilogue_of(problem), problem.groups, slices_for(problem, product_)) {
    GemmProblem gemm = epilogue_of(problem);
    gemm.batches = problem.groups;
    gemm.m = product_.m();
    gemm.n = product_.n();
    gemm.a.values = product_.a.block_at({});
    gemm.b.values = product_.b.block_at({});
    const TaskGrid grid = cut_into_tasks(gemm, static_cast<int>(ceil_div(threads, slices_.count())), task_side,
                                         task_side, routines.f32.tile_columns, /*rows_may_vary=*/true);
    for (std::int64_t slice = 0; slice < slices_.count(); ++slice) {
      const ProductPacker& packer = packers_.emplace_back(routines, product_, slices_, slice);
      gemm.k = packer.depth();
      jobs_.push_back(packed_job(gemm, routines.f32, grid, packer));
      scratch_bytes_ = max(scratch_bytes_, jobs_.back()->scratch_bytes());
    }
  }

  [[nodiscard]] Slices& slices() override { return slices_; }
  [[nodiscard]] std::int64_t tasks() const override { return slices_.count() * jobs_[0]->tasks(); }
  [[nodiscard]] std::size_t scratch_bytes() const override { return scratch_bytes_; }

  void run(std::int64_t task, void* scratch) const override {
    const Job& job = *jobs_[task / jobs_[0]->tasks()];
    job.run(job.task(task % job.tasks()), scratch);
  }

 private:
  Product product_;
  Slices slices_;
  std::deque<ProductPacker> packers_;  // The jobs hold their addresses.
  std::vector<std::unique_ptr<Job>> jobs_;
  std::size_t scratch_bytes_ = 0;
};

}  // namespace

constexpr ConvPath implicit_gemm_path{.name = "conv",
                                      .description = "Any problem but f64, as a packed GEMM that gathers its panels",
                                      .refusal = [](const ConvProblem& /*problem*/) { return std::string(); },
                                      .cycles =
                                          [](const ConvProblem& problem) {
                                            return static_cast<double>(problem.groups) *
                                                   cheapest_product(problem, priced_width).cycles(priced_width);
                                          },
                                      .job = make_job<ImplicitGemmJob>};

}  // namespace estoc::detail::cpu
