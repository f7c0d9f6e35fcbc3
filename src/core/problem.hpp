// What the dispatcher needs of an operation's problem: a call that has passed its checks, in the form that kernels
// take.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include <estoc/detail/grouping.hpp>
#include <estoc/detail/matrix.hpp>
#include <estoc/detail/row_index.hpp>
#include <estoc/device.hpp>

#include "core/tuning_line.hpp"

namespace estoc::detail {

struct Operation {
  std::string_view name;  // As `KernelInfo` and tuning tables spell it.
  std::string_view noun;  // For messages: "a GEMM".
  /// The form of its lines in a tuning table. An operation with no `tuning_shape` cannot be tuned.
  std::string_view tuning_shape{};
  std::span<const TuningField> tuning_fields{};
};

/// What the caller allows a kernel to use.
struct CallLimits {
  int max_threads = 0;
  int max_sms = 0;
  bool batch_invariant = false;
};

/// All that the choice of a kernel may depend on. An address counts only modulo 16.
class PlanKey {
 public:
  template <class... Fields>
  void add(const Fields&... fields) {
    (append(fields), ...);
  }

  /// Keeps the memory, so that writing the next key allocates none.
  void clear() { words_.clear(); }

  friend bool operator==(const PlanKey&, const PlanKey&) = default;

  struct Hash {
    std::size_t operator()(const PlanKey& key) const {
      std::uint64_t hash = 0;
      for (const std::uint64_t word : key.words_) hash = hash * 0x9e3779b97f4a7c15 + word;
      return hash;
    }
  };

 private:
  template <class Number>
  requires std::is_integral_v<Number> || std::is_enum_v<Number>
  void append(Number number) { words_.push_back(static_cast<std::uint64_t>(number)); }

  void append(const void* address) { add(address == nullptr ? 16 : reinterpret_cast<std::uintptr_t>(address) % 16); }
  void append(const CallLimits& limits) { add(limits.max_threads, limits.max_sms, limits.batch_invariant); }

  void append(const Matrix& matrix) {
    add(matrix.data);
    if (matrix.present()) add(matrix.type, matrix.batch_stride, matrix.row_stride, matrix.column_stride);
  }

  void append(const ScaledMatrix& matrix) {
    add(matrix.values, matrix.scales);
    if (matrix.sparse != MatrixAxis::none) add(matrix.sparse, matrix.tensor_scale);
    if (!matrix.scales.present()) return;
    add(matrix.rows.block, matrix.rows.origin, matrix.columns.block, matrix.columns.origin);
    add(matrix.zeros, matrix.tensor_scale, matrix.scattered, matrix.shuffled, matrix.for_fp8, matrix.sorted);
  }

  void append(const Grouping& grouping) {
    add(grouping.present());
    if (grouping.present()) add(grouping.kind, grouping.stride, grouping.expected_rows, grouping.alignment);
  }

  void append(const RowIndex& index) { add(index.present() ? index.rows : -1); }

  std::vector<std::uint64_t> words_;
};

/// `write_key` adds every field but `device` and `limits`. `tuning_line` is empty for a problem that no table can hold.
template <class P>
concept Problem = requires(const P& problem, PlanKey& key) {
  { P::operation } -> std::convertible_to<Operation>;
  { problem.device } -> std::convertible_to<Device>;
  { problem.limits } -> std::convertible_to<CallLimits>;
  { problem.empty() } -> std::same_as<bool>;
  problem.write_key(key);
  { problem.tuning_line() } -> std::same_as<std::optional<TuningLine>>;
};

}  // namespace estoc::detail
