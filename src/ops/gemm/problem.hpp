// A GEMM that has passed its checks. An axis of extent 1 has stride 0 here, whatever the caller gave.
#pragma once

#include <estoc/gemm.hpp>

#include "core/activation_check.hpp"
#include "core/arguments.hpp"
#include "core/group_parts.hpp"
#include "core/problem.hpp"

namespace estoc::detail {

struct GemmProblem {
  Device device;
  std::int64_t batches = 1;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  ScaledMatrix a;     // m x k
  ScaledMatrix b;     // k x n
  Matrix c;           // Absent when beta is 0.
  Matrix bias;        // m x n, with a row stride of 0.
  Matrix d;           // m x n, or m x n / 2 if it is gated.
  Matrix d_scales;    // Present if D is FP8: an f32 for each `output_block` columns of each row.
  Grouping grouping;  // If present, `batches` is the number of groups.
  double alpha = 1;
  double beta = 0;
  Activation activation = Activation::none;
  Math math = Math::ieee;
  bool constant_b = false;
  CallLimits limits;
  const void* functor = nullptr;  // That of `custom_gemm`.
  /// The blocks in which A is quantised to e4m3 before it is multiplied, if it is.
  std::optional<std::array<std::int64_t, 2>> quantize_a;
  RowIndex a_rows;  // If present, A has `a_rows.rows` rows, of which the product takes m.
  RowIndex d_rows;  // Likewise, for D, its scales and C.
  bool interleaved = false;

  /// A problem with no operands yet. Every option that is a plain value is checked and copied here.
  static GemmProblem with_options(std::string_view call, const GemmOptions& options) {
    require_not_negative(call, "max_threads", options.max_threads);
    require_not_negative(call, "max_sms", options.max_sms);
    require_enumerator(call, "activation", options.activation, Activation::clamped_swiglu, "estoc::Activation");
    require_gate_if_interleaved(call, options.activation, options.interleaved);
    require_enumerator(call, "math", options.math, Math::fast, "estoc::Math");
    return {.alpha = options.alpha,
            .activation = options.activation,
            .math = options.math,
            .constant_b = options.constant_b,
            .limits = {options.max_threads, options.max_sms, options.batch_invariant},
            .quantize_a = options.quantize_a,
            .interleaved = options.interleaved};
  }

  void write_key(PlanKey& key) const {
    // This stops compiling when a field is added, so that none is forgotten and shares another problem's plan.
    const auto& [device_, batches_, m_, n_, k_, a_, b_, c_, bias_, d_, d_scales_, grouping_, alpha_, beta_, activation_,
                 math_, constant_b_, limits_, functor_, quantize_a_, a_rows_, d_rows_, interleaved_] = *this;
    key.add(batches_, m_, n_, k_, a_, b_, c_, bias_, d_, d_scales_, grouping_, alpha_ == 1, activation_, math_,
            constant_b_, a_rows_, d_rows_, interleaved_);
    if (quantize_a_) key.add((*quantize_a_)[0], (*quantize_a_)[1]);
  }

  static constexpr TuningField tuning_fields[] = {{"a", TuningField::Kind::matrix},
                                                  {"b", TuningField::Kind::matrix},
                                                  {"d", TuningField::Kind::matrix},
                                                  batches_field,
                                                  threads_field,
                                                  sms_field,
                                                  {"math", TuningField::Kind::word, "tf32", "ieee"},
                                                  {"accumulation", TuningField::Kind::word, "fast", "fp32"},
                                                  swiglu_field,
                                                  {"quantize_a", TuningField::Kind::matrix, {}, "none"}};
  static constexpr Operation operation{"gemm", "a GEMM", "MxNxK", tuning_fields};

  [[nodiscard]] std::optional<TuningLine> tuning_line() const {
    // The best kernel for groups or picked rows depends on their numbers, which no line can hold.
    if (grouping.present() || picks_rows()) return std::nullopt;
    return TuningLine{
        {m, n, k},
        {{"a", matrix_text(a, m, k)},
         {"b", matrix_text(b, k, n)},
         {"d", matrix_text({.values = d}, m, n)},
         {"batches", std::to_string(batches)},
         {"math", math == Math::tf32 && has_operand_of(DType::f32) ? "tf32" : "ieee"},
         {"accumulation", sums_fast() ? "fast" : "fp32"},
         {"activation", gated() ? "swiglu" : "none"},
         {"quantize_a",
          quantize_a ? "e4m3:rows:" + estoc::to_string(Dims{(*quantize_a)[0], (*quantize_a)[1]}) : "none"}}};
  }

  /// Nothing is to be written. A problem with only k = 0 is not empty.
  [[nodiscard]] bool empty() const {
    return batches == 0 || m == 0 || n == 0 || (d_rows.present() && d_rows.rows == 0);
  }

  [[nodiscard]] bool gated() const { return is_gated(activation); }
  [[nodiscard]] std::int64_t d_columns() const { return gated() ? n / 2 : n; }
  /// An element of D then depends on other columns of the product.
  [[nodiscard]] bool gated_or_quantized() const { return gated() || d_scales.present(); }

  /// Whether each operand is multiplied as it is stored, times at most its scales. Most kernels take nothing else.
  [[nodiscard]] bool has_ordinary_operands() const { return !has_codes() && !needs_preparing(); }

  /// Few kernels quantise A, read a sparse operand or pick rows themselves. `PrepareFirst` serves the others.
  [[nodiscard]] bool needs_preparing() const { return quantize_a || has_sparse_operand() || picks_rows(); }
  [[nodiscard]] bool picks_rows() const { return a_rows.present() || d_rows.present(); }
  [[nodiscard]] std::int64_t rows_in_a() const { return a_rows.present() ? a_rows.rows : m; }
  [[nodiscard]] bool has_sparse_operand() const { return a.sparse != MatrixAxis::none || b.sparse != MatrixAxis::none; }

  /// If K is 0 there may be no scales to tell integer codes by, but D's type does.
  [[nodiscard]] bool has_codes() const {
    const bool integers = is_integer(a.values.type) || is_integer(b.values.type);
    return a.coded() || b.coded() || (integers && !is_integer(d.type));
  }

  [[nodiscard]] ESTOC_HOST_DEVICE bool has_operand_of(DType type) const {
    return a.values.type == type || b.values.type == type;
  }

  [[nodiscard]] bool sums_fast() const {
    return math == Math::fast && (quantize_a || is_fp8(a.values.type)) && is_fp8(b.values.type);
  }

  /// Every back end then accumulates in FP64.
  [[nodiscard]] bool has_f64() const {
    return has_operand_of(DType::f64) || d.type == DType::f64 || (bias.present() && bias.type == DType::f64);
  }

  /// How many matrices D has.
  [[nodiscard]] std::int64_t layers() const { return shares_rows(grouping) ? 1 : batches; }

  /// Groups along K end at multiples of this.
  [[nodiscard]] ESTOC_HOST_DEVICE int k_alignment() const {
    return has_operand_of(DType::e4m3) || has_operand_of(DType::e5m2) ? 128 : 1;
  }

  /// The part of K that a group sums over, given where it and the groups before it end.
  [[nodiscard]] ESTOC_HOST_DEVICE Range depth_between(std::int64_t earlier_end, std::int64_t end) const {
    const std::int64_t begin = min(round_up(min(earlier_end, k), max(k_alignment(), grouping.alignment)), k);
    return {begin, min(round_up(min(max(begin, end), k), k_alignment()), k)};
  }
};

/// Dense problems that share one launch, with no workspace. They have one device and one `CallLimits`.
struct GemmList {
  static constexpr Operation operation{"gemm_list", "a list of GEMMs"};

  std::span<const GemmProblem> problems;
};

}  // namespace estoc::detail
