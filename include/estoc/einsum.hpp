// out = alpha * (the contraction of two tensors) + beta * c.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <estoc/candidate.hpp>
#include <estoc/view.hpp>

namespace estoc {

class Allocator;
class TuningTable;

/// Each means what it does for `gemm`. Fields are only ever added at the end.
struct EinsumOptions {
  std::optional<View> c{};  ///< It broadcasts to out's shape, and has its type. It may be exactly `out`.
  double alpha = 1;
  std::optional<double> beta{};  ///< 1 when C is given, unless stated. At 0, C is not read.
  Math math = Math::ieee;
  Stream stream = nullptr;
  std::optional<std::span<std::byte>> workspace{};
  Allocator* allocator = nullptr;
  std::string kernel{};  ///< A GEMM of the manifest, or a name from `einsum_candidates`.
  const TuningTable* tuning = nullptr;
  int max_threads = 0;
  int max_sms = 0;
};

/// `numpy.einsum` of two operands, with any strides and `gemm`'s types:
///
///     estoc::einsum("bhqd,bkd->bhqk", queries, keys, scores, {.alpha = 0.125});
///
/// A letter names an axis, and is summed over unless it is in the output. One that an operand repeats takes its
/// diagonal, and an extent of 1 broadcasts. "..." stands for an operand's other axes, which broadcast too. Without
/// "->", the output has those and then the letters that occur once, in the order of ASCII.
///
/// Axes fold into the strides of a batched GEMM. An operand whose strides forbid that is copied to scratch memory.
/// Streams, graphs, threads, errors and the bits of the result are as for `gemm`.
void einsum(std::string_view subscripts, const View& a, const View& b, const View& out,
            const EinsumOptions& options = {});

/// What the planner weighs for the GEMM: those that can run, best first, then the refusals. Their times and workspaces
/// are those of the whole call.
std::vector<Candidate> einsum_candidates(std::string_view subscripts, const View& a, const View& b, const View& out,
                                         const EinsumOptions& options = {});

/// A letter for each axis of each array.
struct EinsumLabels {
  std::string a;
  std::string b;
  std::string out;
};

/// Spells out the subscripts for operands of these ranks, giving unused letters to the axes of "...".
EinsumLabels einsum_labels(std::string_view subscripts, int rank_a, int rank_b);

}  // namespace estoc
