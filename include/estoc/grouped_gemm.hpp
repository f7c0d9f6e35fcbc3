// Many products in one call: the experts of a layer, or a list of unrelated problems.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include <estoc/gemm.hpp>
#include <estoc/groups.hpp>

namespace estoc {

/// `gemm` for each of G groups, with all its options. `bias` may also be [G, N].
///
/// | Groups               | A                | B         | D                |
/// |----------------------|------------------|-----------|------------------|
/// | `ends`, `group_ids`  | [rows, K]        | [G, K, N] | [rows, N]        |
/// | `counts`             | [G, capacity, K] | [G, K, N] | [G, capacity, N] |
/// | `k_ends`             | [M, K]           | [K, N]    | [G, M, N]        |
///
/// A row of D that is in no group is not written, nor are its scales, and that row of A may hold anything. An empty
/// group along K gives the epilogue of a zero product. With FP8 operands, each of `k_ends` is a multiple of 128, or K,
/// unless the alignment is 128 or more. The CPU refuses numbers that break these rules. A GPU clamps them, and never
/// reaches outside an operand.
void grouped_gemm(Operand a, Operand b, Operand d, const Groups& groups, const GemmOptions& options = {});

/// As `gemm_candidates`.
std::vector<GemmCandidate> grouped_gemm_candidates(Operand a, Operand b, Operand d, const Groups& groups,
                                                   const GemmOptions& options = {});

/// One problem of a list. Fields are only ever added at the end.
struct GemmItem {
  HeldOperand a;
  HeldOperand b;
  HeldOperand d;
  std::optional<View> c{};
  std::optional<View> bias{};
};

/// `gemm` for each item, in no order, so no output may overlap another item. Each has its own `c` and `bias`, and
/// shares the other options. Problems of one type share launches. If it throws, every D is as it was.
void gemm_list(std::span<const GemmItem> items, const GemmOptions& options = {});

}  // namespace estoc
