// Compressing a weight in which two of each four neighbours along K are zero, for the sparse tensor cores.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <estoc/prepack.hpp>

namespace estoc {

class Allocator;

/// Fields are only ever added at the end.
struct SparsifyOptions {
  /// Keeps the two largest magnitudes of each four, whatever the others are. NaN is the largest, and the earlier wins a
  /// tie.
  bool prune = false;
  /// The caller's memory for the result, on the weight's device: `sparsified_bytes` of it, at a multiple of 16 bytes.
  /// Without it, the result owns its memory.
  std::optional<std::span<std::byte>> memory{};
  Stream stream = nullptr;
  int max_threads = 0;             ///< The most CPU threads to use; 0 for OpenMP's default.
  std::string kernel{};            ///< Overrides the planner with an entry of `kernels()`.
  Allocator* allocator = nullptr;  ///< As for `gemm`. Without `prune`, a GPU needs 8 bytes.
};

/// Compresses a weight, [N, K] or [E, N, K], of f16, bf16, e4m3 or s8. It may have scales that do not change along K.
/// The result does not refer to `weight`.
///
///   const Prepacked sparse = sparsify(weight, {.stream = stream});
///   gemm(x, sparse.transposed(), y, {.stream = stream});
///
/// Without `prune`, a weight that is not 2:4 is refused before anything is written. To know that, the call waits for
/// its stream. In a product, an infinite or NaN activation may or may not reach the outputs whose weight for it is
/// zero.
Prepacked sparsify(Operand weight, const SparsifyOptions& options = {});

/// The memory that the result takes.
std::size_t sparsified_bytes(Operand weight);

/// What the planner weighs for these arguments: those that can run, best first, then the refusals.
std::vector<Candidate> sparsify_candidates(Operand weight, const SparsifyOptions& options = {});

}  // namespace estoc
