// The CPU's entries in the manifest: each path, for each vector unit.
#include <memory>

#include <estoc/numeric/arithmetic.hpp>

#include "cpu/drivers.hpp"
#include "cpu/info.hpp"
#include "cpu/parts.hpp"
#include "cpu/reduce/driver.hpp"
#include "manifest.hpp"
#include "message.hpp"

namespace estoc::detail {
namespace cpu {
namespace {

// What reading an element costs on each path, in multiply-adds.
constexpr double packed_reading_cost = 12;

double few_rows_reading_cost(const GemmProblem& problem) {
  // Past the dot products' rows, each row of the large operand takes some setting up, which short rows do not repay.
  return min(problem.m, problem.n) > most_dot_rows && max(problem.m, problem.n) < 64 ? 24 : 6;
}

struct Target {
  VectorUnit unit;
  const Routines& routines;

  [[nodiscard]] KernelInfo entry(const char* path, const char* operation, const std::string& description) const {
    return {message("cpu_", path, "_", name_of(unit)), operation, Device::Kind::cpu, description};
  }

  [[nodiscard]] std::string refusal() const {
    return unit <= widest_vector_unit() ? "" : message("this CPU has no ", name_of(unit));
  }

  /// For cores that do two vectors of multiply-adds a cycle at 3 GHz.
  [[nodiscard]] double microseconds(std::span<const GemmProblem> problems, double reading_cost) const {
    double cycles = 0;
    for (const GemmProblem& problem : problems) {
      const auto m = static_cast<double>(problem.m);
      const auto n = static_cast<double>(problem.n);
      const auto layers = static_cast<double>(layers_of(problem));
      const double depth = static_cast<double>(problem.k) * (problem.grouping.along_k() ? 1 : layers) + 8 * layers;
      const std::int64_t width = problem.has_f64() ? routines.f64.tile_columns : routines.f32.tile_columns;
      cycles += depth * (m * n + reading_cost * (m + n)) / static_cast<double>(width);
    }
    return 0.2 + cycles / (3e3 * useful_threads(problems));
  }

  [[nodiscard]] std::vector<Offer> offers(const GemmProblem& problem, double reading_cost) const {
    return {{.microseconds = microseconds({&problem, 1}, reading_cost)}};
  }

  void run(const GemmProblem& problem, decltype(packed_job)& path) const {
    run_jobs({&problem, 1}, [&](const GemmProblem& dense, int threads) { return path(dense, routines, threads); });
  }

  /// Each dense problem takes the path that the planner would give it alone.
  void run_together(std::span<const GemmProblem> problems) const {
    run_jobs(problems, [&](const GemmProblem& dense, int threads) {
      const bool few = min(dense.m, dense.n) <= most_few_rows && few_rows_reading_cost(dense) < packed_reading_cost &&
                       few_rows_refusal(dense, routines).empty();
      return (few ? few_rows_job : packed_job)(dense, routines, threads);
    });
  }
};

class PackedKernel final : public GemmKernel {
 public:
  explicit PackedKernel(const Target& target)
      : GemmKernel(target.entry("packed", "gemm",
                                message("Any types, strides, scales and groups, packed for ",
                                        Dims{target.routines.f32.tile_rows, target.routines.f32.tile_columns},
                                        " tiles, or half as wide in f64"))),
        target_(target) {}

  [[nodiscard]] std::string refusal(const GemmProblem& /*problem*/) const override { return target_.refusal(); }
  [[nodiscard]] std::vector<Offer> offers(const GemmProblem& problem) const override {
    return target_.offers(problem, packed_reading_cost);
  }

  void run(const GemmProblem& problem, const Schedule& /*schedule*/, const Resources& /*resources*/) const override {
    if (problem.grouping.present()) return target_.run_together(dense_problems(problem));
    target_.run(problem, packed_job);
  }

 private:
  Target target_;
};

class FewRowsKernel final : public GemmKernel {
 public:
  explicit FewRowsKernel(const Target& target)
      : GemmKernel(target.entry("few_rows", "gemm", "A few rows or columns; the large operand is read where it lies")),
        target_(target) {}

  [[nodiscard]] std::string refusal(const GemmProblem& problem) const override {
    if (problem.grouping.present()) return "the problem is grouped";
    const std::string reason = target_.refusal();
    return reason.empty() ? few_rows_refusal(problem, target_.routines) : reason;
  }
  [[nodiscard]] std::vector<Offer> offers(const GemmProblem& problem) const override {
    return target_.offers(problem, few_rows_reading_cost(problem));
  }

  void run(const GemmProblem& problem, const Schedule& /*schedule*/, const Resources& /*resources*/) const override {
    target_.run(problem, few_rows_job);
  }

 private:
  Target target_;
};

class ListKernel final : public GemmListKernel {
 public:
  explicit ListKernel(const Target& target)
      : GemmListKernel(target.entry("list", "gemm_list", "Any problems, each on the path that suits its size")),
        target_(target) {}

  [[nodiscard]] std::string refusal(const GemmProblem& /*problem*/) const override { return target_.refusal(); }
  [[nodiscard]] double microseconds(std::span<const GemmProblem> problems) const override {
    return target_.microseconds(problems, packed_reading_cost);
  }

  void run(std::span<const GemmProblem> problems, Stream /*stream*/) const override { target_.run_together(problems); }

 private:
  Target target_;
};

class VectorQuantizer final : public QuantizeKernel {
 public:
  explicit VectorQuantizer(const Target& target)
      : QuantizeKernel(target.entry("quantize", "quantize", "Any types, strides, blocks and groups")),
        target_(target) {}

  [[nodiscard]] std::string refusal(const QuantizeProblem& /*problem*/) const override { return target_.refusal(); }

  void run(const QuantizeProblem& problem, Stream /*stream*/) const override { quantize(problem, target_.routines); }

 private:
  Target target_;
};

class VectorDequantizer final : public DequantizeKernel {
 public:
  explicit VectorDequantizer(const Target& target)
      : DequantizeKernel(target.entry("dequantize", "dequantize", "Any types, strides and blocks")), target_(target) {}

  [[nodiscard]] std::string refusal(const DequantizeProblem& /*problem*/) const override { return target_.refusal(); }

  void run(const DequantizeProblem& problem, Stream /*stream*/) const override {
    dequantize(problem, target_.routines);
  }

 private:
  Target target_;
};

class VectorReducer final : public ReduceKernel {
 public:
  explicit VectorReducer(const Target& target)
      : ReduceKernel(target.entry("reduce", "reduce", "Any types, axes and strides, combined pairwise")),
        target_(target) {}

  [[nodiscard]] std::string refusal(const ReduceProblem& problem) const override {
    return problem.reduced.count == 0 ? "a reduced axis is empty" : target_.refusal();
  }

  void run(const ReduceProblem& problem, const Resources& /*resources*/) const override {
    reduce(problem, target_.routines.reduce);
  }

 private:
  Target target_;
};

void add_entries(Manifest& manifest, const Target& target) {
  manifest.gemms.push_back(std::make_unique<PackedKernel>(target));
  manifest.gemms.push_back(std::make_unique<FewRowsKernel>(target));
  manifest.gemm_lists.push_back(std::make_unique<ListKernel>(target));
  manifest.quantizers.push_back(std::make_unique<VectorQuantizer>(target));
  manifest.dequantizers.push_back(std::make_unique<VectorDequantizer>(target));
  manifest.reductions.push_back(std::make_unique<VectorReducer>(target));
}

}  // namespace
}  // namespace cpu

void add_cpu_kernels(Manifest& manifest) {
#if defined(ESTOC_X86_UNITS)
  cpu::add_entries(manifest, {cpu::VectorUnit::avx512, cpu::avx512_routines});
  cpu::add_entries(manifest, {cpu::VectorUnit::avx2, cpu::avx2_routines});
#endif
  cpu::add_entries(manifest, {cpu::VectorUnit::portable, cpu::portable_routines});
}

}  // namespace estoc::detail
