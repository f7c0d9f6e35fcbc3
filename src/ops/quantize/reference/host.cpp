// The definitions of quantising and dequantising, on the host. Everything else is checked against them.
#include "core/manifest.hpp"
#include "cpu/threads.hpp"
#include "ops/quantize/reference/definition.hpp"

namespace estoc::detail {
namespace {

class ReferenceQuantize final : public StreamingKernel<QuantizeProblem> {
 public:
  ReferenceQuantize()
      : StreamingKernel("reference_quantize_cpu", Device::Kind::cpu, "Any problem, element by element",
                        Family::reference) {}

  void run(const QuantizeProblem& problem, const Schedule& /*schedule*/,
           const Resources& /*resources*/) const override {
    const std::int64_t down = problem.out.rows.count(problem.rows);
    const std::int64_t across = problem.out.columns.count(problem.columns);
    const std::int64_t blocks = problem.batches * down * across;
    const auto quantize = problem.out.values.type == DType::e4m3 ? quantize_block<e4m3> : quantize_block<e5m2>;
    cpu::share_out(blocks, cpu::thread_count(problem.limits.max_threads, blocks),
                   [&](std::int64_t block, int /*thread*/) {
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

class ReferenceDequantize final : public StreamingKernel<DequantizeProblem> {
 public:
  ReferenceDequantize()
      : StreamingKernel("reference_dequantize_cpu", Device::Kind::cpu, "Any problem, element by element",
                        Family::reference) {}

  void run(const DequantizeProblem& problem, const Schedule& /*schedule*/,
           const Resources& /*resources*/) const override {
    const std::int64_t lines = problem.batches * problem.rows;
    cpu::share_out(lines, cpu::thread_count(problem.limits.max_threads, lines), [&](std::int64_t line, int /*thread*/) {
      const std::int64_t batch = line / problem.rows;
      const std::int64_t i = line % problem.rows;
      for (std::int64_t j = 0; j < problem.columns; ++j) {
        store(problem.out, batch, i, j, load<float>(problem.x.values, batch, i, j) * problem.x.scale(batch, i, j));
      }
    });
  }
};

}  // namespace

void add_cpu_reference_quantize(Manifest& manifest) {
  manifest.add<ReferenceQuantize>();
  manifest.add<ReferenceDequantize>();
}

}  // namespace estoc::detail
