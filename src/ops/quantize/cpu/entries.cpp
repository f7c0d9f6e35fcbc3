// Quantising and dequantising, as tasks of whole scale blocks.
#include <utility>
#include <vector>

#include <estoc/numeric/arithmetic.hpp>

#include "core/manifest.hpp"
#include "cpu/parts.hpp"
#include "cpu/target.hpp"
#include "cpu/threads.hpp"
#include "ops/quantize/reference/definition.hpp"

namespace estoc::detail {
namespace cpu {
namespace {

Conversion read_along_rows(const Conversion& given) {
  if (!lies_by_columns(given.x.values)) return given;
  return {given.batches,         given.columns,          given.rows,   given.x.transposed(),
          given.up.transposed(), given.out.transposed(), given.options};
}

/// As many whole blocks as fit in `length`, or else one.
Blocking gathered(const Blocking& blocks, std::int64_t length) {
  return {max(length / blocks.block, 1) * blocks.block, blocks.origin};
}

class ConversionTasks {
 public:
  explicit ConversionTasks(const Conversion& conversion)
      : conversion_(read_along_rows(conversion)),
        rows_(gathered(conversion_.out.rows, lies_by_columns(conversion_.out.values) ? most_staged_rows : 1)),
        columns_(gathered(conversion_.out.columns, most_line)),
        down_(rows_.count(conversion_.rows)),
        across_(columns_.count(conversion_.columns)) {}

  [[nodiscard]] std::int64_t count() const { return conversion_.batches * down_ * across_; }
  [[nodiscard]] std::int64_t elements() const { return conversion_.batches * conversion_.rows * conversion_.columns; }

  void run(std::int64_t task, const Routines& routines) const {
    const BlockRange rows(rows_, task / across_ % down_, conversion_.rows);
    const BlockRange columns(columns_, task % across_, conversion_.columns);
    routines.convert(conversion_, {task / across_ / down_, rows.begin, columns.begin, rows.end - rows.begin,
                                   columns.end - columns.begin});
  }

 private:
  Conversion conversion_;
  Blocking rows_;
  Blocking columns_;
  std::int64_t down_;
  std::int64_t across_;
};

void run_all(const std::vector<ConversionTasks>& parts, int max_threads, const Routines& routines) {
  TaskNumbers numbers;
  std::int64_t elements = 0;
  for (const ConversionTasks& part : parts) {
    numbers.add_part(part.count());
    elements += part.elements();
  }
  constexpr std::int64_t elements_worth_a_thread = 16384;
  const int threads = thread_count(max_threads, min(numbers.total(), elements / elements_worth_a_thread));
  share_out(numbers.total(), threads, [&](std::int64_t number, int /*thread*/) {
    const auto [part, task] = numbers.locate(number);
    parts[part].run(task, routines);
  });
}

void quantize(const QuantizeProblem& problem, const Routines& routines) {
  Conversion whole{problem.batches, problem.rows, problem.columns, {.values = problem.x}, {}, problem.out, &problem};
  if (problem.gated) {
    whole.up = starting_at(problem.x, 0, 0, problem.columns);
    whole.up.batch_stride = problem.x.batch_stride;
  }
  std::vector<ConversionTasks> parts;
  if (!problem.grouping.present()) {
    parts.emplace_back(whole);
  } else {
    for (const auto& [group, rows] : parts_of(problem.grouping, problem.batches, problem.rows)) {
      parts.emplace_back(Conversion{1, rows.size(), whole.columns, starting_at(whole.x, group, rows.begin, 0),
                                    starting_at(whole.up, group, rows.begin, 0),
                                    starting_at(whole.out, group, rows.begin, 0), &problem});
    }
  }
  run_all(parts, problem.limits.max_threads, routines);
}

class VectorQuantizer final : public TargetKernel<StreamingKernel<QuantizeProblem>> {
 public:
  explicit VectorQuantizer(const Target& target)
      : TargetKernel(target, "quantize", "FP8, from any types, strides, blocks and groups") {}

  [[nodiscard]] std::string refusal(const QuantizeProblem& problem) const override {
    const std::string reason = TargetKernel::refusal(problem);
    return reason.empty() ? problem.fp8_refusal() : reason;
  }

  void run(const QuantizeProblem& problem, const Schedule& /*schedule*/,
           const Resources& /*resources*/) const override {
    quantize(problem, routines());
  }
};

class VectorDequantizer final : public TargetKernel<StreamingKernel<DequantizeProblem>> {
 public:
  explicit VectorDequantizer(const Target& target)
      : TargetKernel(target, "dequantize", "Any codes, to any types, strides and blocks") {}

  void run(const DequantizeProblem& problem, const Schedule& /*schedule*/,
           const Resources& /*resources*/) const override {
    const Conversion whole{problem.batches, problem.rows, problem.columns, problem.x, {}, {.values = problem.out}};
    run_all({ConversionTasks(whole)}, problem.limits.max_threads, routines());
  }
};

}  // namespace
}  // namespace cpu

void add_cpu_quantize(Manifest& manifest) {
  for (const cpu::Target& target : cpu::targets) {
    manifest.add<cpu::VectorQuantizer>(target);
    manifest.add<cpu::VectorDequantizer>(target);
  }
}

}  // namespace estoc::detail
