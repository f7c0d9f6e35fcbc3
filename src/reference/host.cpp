// The host's references: loops around definitions.hpp. Everything else is checked against them.
#include <algorithm>
#include <array>
#include <memory>

#include <estoc/numeric/arithmetic.hpp>

#include "cpu/threads.hpp"
#include "manifest.hpp"
#include "reference/definitions.hpp"

namespace estoc::detail {
namespace {

class ReferenceGemm final : public GemmKernel {
 public:
  ReferenceGemm()
      : GemmKernel({"reference_gemm_cpu", "gemm", Device::Kind::cpu, "Any problem, summed in order in FP64"}) {}

  [[nodiscard]] Family family() const override { return Family::reference; }
  [[nodiscard]] std::string refusal(const GemmProblem& /*problem*/) const override { return {}; }

  [[nodiscard]] std::vector<Offer> offers(const GemmProblem& problem) const override {
    // Half a nanosecond a term is about right for one core. The rest puts it behind every tuned entry.
    const double elements =
        static_cast<double>(layers_of(problem)) * static_cast<double>(problem.m) * static_cast<double>(problem.n);
    return {{.microseconds = 1e6 + elements * static_cast<double>(problem.k + 10) * 5e-4}};
  }

  void run(const GemmProblem& problem, const Schedule& /*schedule*/, const Resources& /*resources*/) const override {
    const std::int64_t down = ceil_div(problem.m, side);
    const std::int64_t across = ceil_div(problem.n, side);
    const std::int64_t tiles = layers_of(problem) * down * across;
    cpu::share_out(
        tiles, cpu::thread_count(problem.allowance.max_threads, tiles), [&](std::int64_t tile, int /*thread*/) {
          const std::int64_t top = tile / across % down * side;
          for_each_part(
              problem.grouping, tile / across / down, {top, min(top + side, problem.m)},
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
      for (std::int64_t j = 0; j < columns; ++j) b_row[j] = value_of(problem.b, batch, k, left + j);
      for (std::int64_t i = 0; i < rows; ++i) {
        const double a = value_of(problem.a, batch, top + i, k);
        for (std::int64_t j = 0; j < columns; ++j) sums[i][j] += a * b_row[j];
      }
    }
    for (std::int64_t i = 0; i < rows; ++i) {
      for (std::int64_t j = 0; j < columns; ++j) finish_element(problem, batch, top + i, left + j, sums[i][j]);
    }
  }
};

class ReferenceQuantize final : public QuantizeKernel {
 public:
  ReferenceQuantize()
      : QuantizeKernel({"reference_quantize_cpu", "quantize", Device::Kind::cpu, "Any problem, element by element"}) {}

  [[nodiscard]] std::string refusal(const QuantizeProblem& /*problem*/) const override { return {}; }

  void run(const QuantizeProblem& problem, Stream /*stream*/) const override {
    const std::int64_t down = problem.out.rows.count(problem.rows);
    const std::int64_t across = problem.out.columns.count(problem.columns);
    const std::int64_t blocks = problem.batches * down * across;
    const auto quantize = problem.out.values.type == DType::e4m3 ? quantize_block<e4m3> : quantize_block<e5m2>;
    cpu::share_out(blocks, cpu::thread_count(problem.max_threads, blocks), [&](std::int64_t block, int /*thread*/) {
      quantize(problem, block / across / down, block / across % down, block % across);
    });
  }

 private:
  template <class Narrow>
  static void quantize_block(const QuantizeProblem& problem, std::int64_t batch, std::int64_t block_row,
                             std::int64_t block_column) {
    const BlockRange rows(problem.out.rows, block_row, problem.rows);
    const BlockRange columns(problem.out.columns, block_column, problem.columns);
    if (is_padding(problem.grouping, batch, rows.begin)) return;
    const auto for_each_element = [&](auto visit) {
      for (std::int64_t i = rows.begin; i < rows.end; ++i) {
        for (std::int64_t j = columns.begin; j < columns.end; ++j) {
          visit(value_to_quantize(problem, batch, i, j), i, j);
        }
      }
    };
    if (!problem.out.scales.present()) {
      return for_each_element([&](float value, auto i, auto j) { store(problem.out.values, batch, i, j, value); });
    }
    float amax = 0;
    for_each_element([&](float value, auto /*i*/, auto /*j*/) { amax = larger_magnitude(amax, std::abs(value)); });
    const float scale = scale_of(problem, amax);
    store_scale(problem.out.scales, batch, block_row, block_column, scale);
    for_each_element([&](float value, auto i, auto j) {
      problem.out.values.at<Narrow>(batch, i, j) = quantize_element<Narrow>(problem, value, scale);
    });
  }
};

class ReferenceDequantize final : public DequantizeKernel {
 public:
  ReferenceDequantize()
      : DequantizeKernel(
            {"reference_dequantize_cpu", "dequantize", Device::Kind::cpu, "Any problem, element by element"}) {}

  void run(const DequantizeProblem& problem, Stream /*stream*/) const override {
    const std::int64_t lines = problem.batches * problem.rows;
    cpu::share_out(lines, cpu::thread_count(problem.max_threads, lines), [&](std::int64_t line, int /*thread*/) {
      const std::int64_t batch = line / problem.rows;
      const std::int64_t i = line % problem.rows;
      for (std::int64_t j = 0; j < problem.columns; ++j) {
        store(problem.out, batch, i, j, load<float>(problem.x.values, batch, i, j) * problem.x.scale(batch, i, j));
      }
    });
  }
};

}  // namespace

void add_host_references(Manifest& manifest) {
  manifest.gemms.push_back(std::make_unique<ReferenceGemm>());
  manifest.quantizers.push_back(std::make_unique<ReferenceQuantize>());
  manifest.dequantizers.push_back(std::make_unique<ReferenceDequantize>());
}

}  // namespace estoc::detail
