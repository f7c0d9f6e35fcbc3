// One description for every product that is benchmarked. Its defaults are those of a linear layer.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <estoc/activation.hpp>
#include <estoc/group_kind.hpp>

#include "bench/storage.hpp"

namespace estoc::cli {

/// How an operand is stored, seen as [M, K] or [N, K].
struct OperandForm {
  Scaling scaling;  // If it is FP8 or `codes`, and the weights are not sparse.
  bool k_major = true;

  friend bool operator==(const OperandForm&, const OperandForm&) = default;
};

/// The rows of a group, or its part of K.
struct Range {
  std::int64_t begin;
  std::int64_t end;
};

struct GroupSizes {
  GroupKind kind = GroupKind::ends;
  std::vector<std::int64_t> sizes;

  [[nodiscard]] std::vector<Range> ranges() const;
  [[nodiscard]] std::int64_t mean() const;

  friend bool operator==(const GroupSizes&, const GroupSizes&) = default;
};

/// The call that lays the weights out, before any product is timed.
enum class Preparation { none, prepack, sparsify };

struct GemmShape {
  std::int64_t m = 0;  // With groups, all the rows, or the capacity of each.
  std::int64_t n = 0;
  std::int64_t k = 0;
  DType type = DType::f32;  // Of A, and of B unless that has `codes`.
  Math math = Math::ieee;
  OperandForm a{{{1, 128}}};
  OperandForm b{{{128, 128}}};
  std::optional<DType> output{};  // Unless given, bf16 for FP8, s32 for integers, or else `type`.
  bool column_major_d = false;
  bool accumulates = false;  // The product is added to D in place.
  bool bias = false;
  Activation activation = Activation::none;
  std::int64_t batches = 1;  // If there are no groups.
  std::optional<GroupSizes> groups{};
  std::optional<DType> codes{};  // The type of a B that is quantised, whatever A is.
  Preparation preparation = Preparation::none;
  bool quantize_a = false;  // The call quantises A to e4m3, in the blocks of `a.scaling`.

  /// The grouped form of this shape. M, or K, becomes what the groups span; with `counts`, M stays as the capacity.
  [[nodiscard]] GemmShape grouped(GroupKind kind, const std::vector<std::int64_t>& sizes) const;

  [[nodiscard]] DType output_type() const;
  /// Brings the inputs of an activation to a variance of 1, as in a real layer.
  [[nodiscard]] double alpha() const;

  [[nodiscard]] Storage stored_a() const;
  /// As [N, K].
  [[nodiscard]] Storage stored_b() const;
  [[nodiscard]] Storage stored_d() const;

  /// Counts only rows that are in a group, and the weights of groups that have rows. `prepared_bytes` is what B takes
  /// after its preparation.
  [[nodiscard]] Load load(const BenchDevice& device, std::size_t prepared_bytes = 0) const;
  /// "MxNxK", or "GxMxNxK" for G batches, or groups of that mean size.
  [[nodiscard]] std::string name() const;
  /// Why it cannot be measured; empty if it can.
  [[nodiscard]] std::string objection() const;

  friend bool operator==(const GemmShape&, const GemmShape&) = default;
};

}  // namespace estoc::cli
