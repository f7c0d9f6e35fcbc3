// Quantising and dequantising calls that have passed their checks. An axis of extent 1 has stride 0 here.
#pragma once

#include <estoc/activation.hpp>

#include "core/problem.hpp"

namespace estoc::detail {

inline constexpr TuningField conversion_fields[] = {{"x", TuningField::Kind::matrix},
                                                    {"out", TuningField::Kind::matrix},
                                                    batches_field,
                                                    threads_field,
                                                    sms_field,
                                                    swiglu_field};

struct QuantizeProblem {
  Device device;
  std::int64_t batches = 1;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  Matrix x;           // Twice as wide as `columns` if `gated`.
  ScaledMatrix out;   // Without scales, it is f32, f16 or bf16, and elements are only rounded.
  Grouping grouping;  // Along M. With `counts` each batch is a group, and else there is one batch.
  float eps = 0;
  bool pow2 = false;
  bool reciprocal = false;
  bool gated = false;
  CallLimits limits;
  Activation gate = Activation::swiglu;  // These two only finish a GEMM.
  bool interleaved = false;

  void write_key(PlanKey& key) const {
    key.add(batches, rows, columns, x, out, grouping, pow2, reciprocal, gated, gate, interleaved);
  }

  static constexpr Operation operation{"quantize", "a quantiser", "ROWSxCOLUMNS", conversion_fields};

  [[nodiscard]] std::optional<TuningLine> tuning_line() const {
    if (grouping.present()) return std::nullopt;
    return TuningLine{{rows, columns},
                      {{"x", matrix_text({.values = x}, rows, columns)},
                       {"out", matrix_text(out, rows, columns)},
                       {"batches", std::to_string(batches)},
                       {"activation", gated ? "swiglu" : "none"}}};
  }

  [[nodiscard]] bool empty() const { return batches == 0 || rows == 0 || columns == 0; }

  [[nodiscard]] bool has_rare_gate() const { return gate != Activation::swiglu || interleaved; }

  /// Why the tuned kernels, which write FP8 with f32 or e8m0 scales, cannot serve it; empty if they can.
  [[nodiscard]] std::string fp8_refusal() const {
    if (has_rare_gate() && (out.scales.present() || device.kind == Device::Kind::cpu)) {
      return "the activation must be swiglu, and not interleaved";
    }
    const bool usual_scales = !out.scales.present() || out.scales.type == DType::f32 || out.scales.type == DType::e8m0;
    return usual_scales && !out.coded() ? "" : "out must be FP8, with f32 or e8m0 scales and no tensor_scale";
  }

  [[nodiscard]] double bytes() const {
    return static_cast<double>(batches * rows * columns) *
           ((gated ? 2 : 1) * size_of(x.type) + size_in_bits(out.values.type) / 8.0);
  }
};

/// Two quantisations of the same x.
struct QuantizeBothProblem {
  Device device;
  CallLimits limits;
  QuantizeProblem parts[2];

  void write_key(PlanKey& key) const {
    for (const QuantizeProblem& part : parts) part.write_key(key);
  }

  static constexpr Operation operation{"quantize_both", "a quantiser of two outputs"};

  [[nodiscard]] static std::optional<TuningLine> tuning_line() { return std::nullopt; }
  [[nodiscard]] bool empty() const { return parts[0].empty(); }

  /// If x is read once.
  [[nodiscard]] double bytes() const {
    const QuantizeProblem& last = parts[1];
    return parts[0].bytes() + static_cast<double>(last.batches * last.rows * last.columns);
  }
};

struct DequantizeProblem {
  Device device;
  std::int64_t batches = 1;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  ScaledMatrix x;
  Matrix out;
  CallLimits limits;

  void write_key(PlanKey& key) const { key.add(batches, rows, columns, x, out); }

  static constexpr Operation operation{"dequantize", "a dequantiser", "ROWSxCOLUMNS", conversion_fields};

  [[nodiscard]] std::optional<TuningLine> tuning_line() const {
    return TuningLine{{rows, columns},
                      {{"x", matrix_text(x, rows, columns)},
                       {"out", matrix_text({.values = out}, rows, columns)},
                       {"batches", std::to_string(batches)}}};
  }

  [[nodiscard]] bool empty() const { return batches == 0 || rows == 0 || columns == 0; }

  [[nodiscard]] double bytes() const {
    return static_cast<double>(batches * rows * columns) * (size_in_bits(x.values.type) / 8.0 + size_of(out.type));
  }
};

}  // namespace estoc::detail
