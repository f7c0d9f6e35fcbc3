// The CPU's entries in the manifest: each path, for each vector unit.
#include <memory>

#include <estoc/numeric/arithmetic.hpp>

#include "cpu/drivers.hpp"
#include "cpu/info.hpp"
#include "cpu/tasks.hpp"
#include "manifest.hpp"
#include "message.hpp"

namespace estoc::detail {
namespace cpu {
namespace {

struct Target {
  VectorUnit unit;
  const Routines& routines;

  [[nodiscard]] KernelInfo entry(const char* path, const char* operation, const std::string& description) const {
    return {message("cpu_", path, "_", name_of(unit)), operation, Device::Kind::cpu, description};
  }

  [[nodiscard]] std::string refusal() const {
    return unit <= widest_vector_unit() ? "" : message("this CPU has no ", name_of(unit));
  }

  [[nodiscard]] std::string refusal(const GemmProblem& problem) const {
    if (std::string reason = refusal(); !reason.empty()) return reason;
    if (problem.grouping.present()) return "the problem is grouped";
    if (problem.a.scales.type == DType::e8m0 || problem.b.scales.type == DType::e8m0) return "scales are e8m0";
    for (const auto& [name, type] : {std::pair{"a", problem.a.values.type}, std::pair{"b", problem.b.values.type},
                                     std::pair{"d", problem.d.type}}) {
      if (!is_floating(type) || type == DType::f64) return message(name, " is ", type, ", but the sums are in f32");
    }
    return {};
  }

  /// For a core that does two vectors of multiply-adds a cycle at 3 GHz, and reads an element for the price of
  /// `reading_cost` of them.
  [[nodiscard]] std::vector<Offer> offers(const GemmProblem& problem, double reading_cost) const {
    const auto m = static_cast<double>(problem.m);
    const auto n = static_cast<double>(problem.n);
    const double terms =
        static_cast<double>(problem.batches) * static_cast<double>(problem.k + 8) * (m * n + reading_cost * (m + n));
    const double per_microsecond = 3e3 * static_cast<double>(routines.tile_columns * useful_threads(problem));
    return {{.microseconds = 0.2 + terms / per_microsecond}};
  }
};

class PackedKernel final : public GemmKernel {
 public:
  explicit PackedKernel(const Target& target)
      : GemmKernel(target.entry("packed", "gemm",
                                message("f32, f16, bf16 and FP8 with any strides and scales, packed for ",
                                        Dims{target.routines.tile_rows, target.routines.tile_columns}, " tiles"))),
        target_(target) {}

  [[nodiscard]] std::string refusal(const GemmProblem& problem) const override { return target_.refusal(problem); }
  [[nodiscard]] std::vector<Offer> offers(const GemmProblem& problem) const override {
    return target_.offers(problem, 12);
  }

  void run(const GemmProblem& problem, const Schedule& /*schedule*/, const Resources& /*resources*/) const override {
    packed_gemm(problem, target_.routines);
  }

 private:
  Target target_;
};

class FewRowsKernel final : public GemmKernel {
 public:
  explicit FewRowsKernel(const Target& target)
      : GemmKernel(
            target.entry("few_rows", "gemm",
                         "A few rows or columns of f32, f16, bf16 or FP8; the large operand is read where it lies")),
        target_(target) {}

  [[nodiscard]] std::string refusal(const GemmProblem& problem) const override {
    const std::string reason = target_.refusal(problem);
    return reason.empty() ? few_rows_refusal(problem, target_.routines) : reason;
  }
  [[nodiscard]] std::vector<Offer> offers(const GemmProblem& problem) const override {
    // Past the dot products' rows, each row of the large operand takes some setting up, which short rows do not repay.
    const bool short_rows = min(problem.m, problem.n) > most_dot_rows && max(problem.m, problem.n) < 64;
    return target_.offers(problem, short_rows ? 24 : 6);
  }

  void run(const GemmProblem& problem, const Schedule& /*schedule*/, const Resources& /*resources*/) const override {
    few_rows_gemm(problem, target_.routines);
  }

 private:
  Target target_;
};

class VectorQuantizer final : public QuantizeKernel {
 public:
  explicit VectorQuantizer(const Target& target)
      : QuantizeKernel(target.entry("quantize", "quantize", "Any types, strides and blocks")), target_(target) {}

  [[nodiscard]] std::string refusal(const QuantizeProblem& problem) const override {
    const bool plain = !problem.gated && !problem.grouping.present() && problem.out.scales.type == DType::f32;
    return plain ? target_.refusal() : "it is gated, grouped or has e8m0 scales";
  }

  void run(const QuantizeProblem& problem, Stream /*stream*/) const override { quantize(problem, target_.routines); }

 private:
  Target target_;
};

void add_entries(Manifest& manifest, const Target& target) {
  manifest.gemms.push_back(std::make_unique<PackedKernel>(target));
  manifest.gemms.push_back(std::make_unique<FewRowsKernel>(target));
  manifest.quantizers.push_back(std::make_unique<VectorQuantizer>(target));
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
