#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <estoc/candidate.hpp>
#include <estoc/groups.hpp>
#include <estoc/view.hpp>

namespace estoc {

class TuningTable;

/// Fields are only ever added at the end.
struct QuantizeOptions {
  float eps = 1e-10F;       ///< The floor on a block's largest magnitude, which keeps a zero block's scale positive.
  bool pow2 = false;        ///< Rounds each scale up to a power of two before it is used.
  bool reciprocal = false;  ///< Multiplies by 1 / s where the default divides by s.
  Stream stream = nullptr;
  int max_threads = 0;  ///< The most CPU threads to use; 0 for OpenMP's default.
  /// `x` is twice as wide as `out`, and `silu(left half) * right half` is quantised, without rounding it first.
  bool swiglu = false;
  /// Only the rows that are in a group are read or written. Blocks must be one row high.
  std::optional<Groups> groups{};
  std::string kernel{};                 ///< Overrides the planner with an entry of `kernels()`.
  const TuningTable* tuning = nullptr;  ///< Measured choices that take precedence over the planner's.
};

/// Fills every part of `out` from `x` (f32, f16 or bf16), a matrix or a batch of them. An f64 `x` is rounded to f32
/// first. `out.data` is FP8, e2m1, or integers of 4 or 8 bits, of which unsigned ones need `out.zeros`.
///
/// Each block gets `s = max(amax, eps) / largest finite code`, rounded to the scales' type, and each element `x / s`,
/// rounded to nearest even and saturating. With zero points, the codes span the block's range, widened to include 0.
/// With `out.tensor_scale`, as in NVFP4, that takes the largest block's scale to the top of e4m3's range.
///
/// A block that holds NaN or infinity gets that as its scale. The CPU and the GPU give the same bits, except with
/// `swiglu`. To transpose as well, pass `out.transposed()`. Scales of e8m0 need `pow2`.
void quantize(const View& x, const Scaled& out, const QuantizeOptions& options = {});

/// The same bits as `quantize` into each output. A backward pass needs a gradient in blocks along its rows and also
/// along its columns, and a GPU then reads x from memory once.
void quantize_both(const View& x, const Scaled& first, const Scaled& second, const QuantizeOptions& options = {});

/// Fields are only ever added at the end.
struct DequantizeOptions {
  Stream stream = nullptr;
  int max_threads = 0;
  std::string kernel{};                 ///< Overrides the planner with an entry of `kernels()`.
  const TuningTable* tuning = nullptr;  ///< Measured choices that take precedence over the planner's.
};

/// Fills `out` (f32, f16 or bf16) with what each element of `x` stands for, computed in FP32. `x` has codes of 4 or 8
/// bits.
void dequantize(const Scaled& x, const View& out, const DequantizeOptions& options = {});

/// What the planner weighs for these arguments: those that can run, best first, then the refusals.
std::vector<Candidate> quantize_candidates(const View& x, const Scaled& out, const QuantizeOptions& options = {});
std::vector<Candidate> quantize_both_candidates(const View& x, const Scaled& first, const Scaled& second,
                                                const QuantizeOptions& options = {});
std::vector<Candidate> dequantize_candidates(const Scaled& x, const View& out, const DequantizeOptions& options = {});

/// Where the scales of a matrix lie, in memory of `elements` scales.
struct ScaleLayout {
  Dims shape;
  Dims strides;
  std::int64_t elements = 0;
};

/// The order in which `gemm` reads scales fastest, for a matrix or batch of this shape. Those of blocks one row high
/// are contiguous down the rows, and those of other blocks one column wide along the columns, each with a pitch that is
/// a multiple of 4. The rest are packed.
ScaleLayout scale_layout(const Dims& shape, std::array<std::int64_t, 2> block);

}  // namespace estoc
