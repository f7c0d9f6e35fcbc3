// D = activation(alpha * A @ B + beta * C + bias).
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <estoc/activation.hpp>
#include <estoc/candidate.hpp>
#include <estoc/view.hpp>

namespace estoc {

class Allocator;
class TuningTable;

/// Fields are only ever added at the end.
struct GemmOptions {
  /// It broadcasts to D's shape, and is of D's type or, if that is FP8, of f32, f16 or bf16. It may be exactly D.
  std::optional<View> c{};
  double alpha = 1;
  std::optional<double> beta{};  ///< 1 when C is given, unless stated. At 0, C is not read.
  std::optional<View> bias{};    ///< [N], in f64, f32, f16 or bf16; in s32 for integers.
  Activation activation = Activation::none;
  Stream stream = nullptr;
  /// Scratch memory on the operands' device. Without it, a kernel that needs some draws on `allocator`.
  /// With it, only kernels that fit in it are chosen. A workspace, or a plan that has one, serves one stream at a time.
  std::optional<std::span<std::byte>> workspace{};
  std::string kernel{};  ///< Overrides the planner with an entry of `kernels()`, or a name from `gemm_candidates`.
  int max_threads = 0;   ///< The most CPU threads to use; 0 for OpenMP's default.
  int max_sms = 0;       ///< The most SMs to occupy; 0 for all.
  /// Makes the bits of each row of D independent of M and of the other rows.
  bool batch_invariant = false;
  /// Promises that no work still running on the stream writes B or its scales, so they load before that work ends.
  bool constant_b = false;
  const TuningTable* tuning = nullptr;  ///< Measured choices that take precedence over the cost model.
  Math math = Math::ieee;
  /// Provides scratch memory when there is no `workspace`, and must outlive a plan. By default, a GPU's comes from a
  /// stream-ordered pool, so a graph that captures such a call holds allocation nodes.
  Allocator* allocator = nullptr;
  /// Multiplies what `quantize` would make of A in e4m3, with blocks of this shape and its default options. A is f32,
  /// f16 or bf16, with no scales. On Hopper, few 16-bit rows in 1x128 blocks are quantised as they are loaded.
  std::optional<std::array<std::int64_t, 2>> quantize_a{};
  /// A gather: row i of the product comes from row `a_rows[i]` of A, or from zeros if that is -1. It is a vector of s32
  /// or s64 on the operands' device. The CPU refuses any other number that names no row, and a GPU takes it as -1.
  std::optional<View> a_rows{};
  /// A scatter, likewise: row i of the product goes to row `d_rows[i]` of D, with that row of C, or nowhere if that is
  /// -1. D's other rows stay as they are. The CPU refuses a row that is named twice, and on a GPU its values are
  /// unspecified.
  std::optional<View> d_rows{};
  /// For a gated activation: B's columns alternate between the gate and what it multiplies.
  bool interleaved = false;
};

/// The shapes are `numpy.matmul`'s: A is [..., M, K], B is [..., K, N] and D is [..., M, N], each with any strides. The
/// inputs' batch axes broadcast to D's. A or B may instead be a vector [K], and D then lacks M or N. D may overlap
/// nothing, except by being exactly C.
///
/// Floating-point operands may be of any two types. D is then f64, f32, f16 or bf16, or else FP8 in 1x128 blocks, which
/// is the FP32 result as `quantize` with `reciprocal` would give it. With a gated activation, D is [M, N / 2].
/// With scales, integers of 4 or 8 bits and e2m1 count as floating-point. Two operands of s8 or u8 without any give
/// s32, modulo 2^32, and take only whole alpha and beta, and no activation but relu. If A or B is c64 or c128, so is D,
/// and there are no scales, bias or activation.
///
/// On a GPU the call queues work on `options.stream` and returns; it may be captured in a CUDA graph. It is safe from
/// any thread, and gives the same bits on every run. If it throws, D is as it was.
void gemm(Operand a, Operand b, Operand d, const GemmOptions& options = {});

/// What the planner weighs for these arguments: those that can run, cheapest first, then the refusals.
std::vector<GemmCandidate> gemm_candidates(Operand a, Operand b, Operand d, const GemmOptions& options = {});

/// A checked and planned `gemm`, bound to its operands' addresses. Copies share one immutable state. Under another
/// CUDA context than the one that made it, it plans afresh, without the tuning table.
class GemmPlan {
 public:
  GemmPlan(Operand a, Operand b, Operand d, const GemmOptions& options = {});

  /// Runs on the stream of the options.
  void run() const;
  void run(Stream stream) const;

  [[nodiscard]] const GemmCandidate& choice() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace estoc
