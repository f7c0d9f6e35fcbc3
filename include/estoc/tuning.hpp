// Measured choices of kernel, for the option `tuning`. `estoc tune` writes them; docs/tuning.md gives the format.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <estoc/conv.hpp>
#include <estoc/einsum.hpp>
#include <estoc/gemm.hpp>
#include <estoc/quantize.hpp>
#include <estoc/reduce.hpp>

namespace estoc {
namespace detail {
struct TunedChoices;
}

/// A choice applies to calls on the same model of device, with the same extents, types, contiguous axes, scale blocks,
/// limit on threads or SMs, and use of tf32 and swiglu. Other calls, grouped and batch-invariant ones, and any that the
/// chosen kernel cannot serve are left to the cost model, so a table never makes a call fail. Copies are cheap, and any
/// number of threads may share a table that none is changing.
class TuningTable {
 public:
  TuningTable();
  TuningTable(const TuningTable&) = default;
  TuningTable& operator=(const TuningTable&) = default;
  ~TuningTable() = default;

  /// Both throw, naming the line, for what is not a table or is of a later version than this release knows.
  static TuningTable load(const std::string& path);
  static TuningTable parse(std::string_view text);

  /// What `parse` reads.
  [[nodiscard]] std::string text() const;
  /// The number of choices.
  [[nodiscard]] std::size_t size() const;
  /// One sentence for each device in the table that this machine lacks, and each kernel that this build lacks.
  /// Their choices are kept, but never used. It starts CUDA only if the table names a GPU.
  [[nodiscard]] std::vector<std::string> warnings() const;

  /// Chooses `options.kernel`, which must be able to serve it, for this call. The time is only kept for people to read.
  void record(Operand a, Operand b, Operand d, const GemmOptions& options, double microseconds);
  /// The same for the other operations.
  void record_quantize(const View& x, const Scaled& out, const QuantizeOptions& options, double microseconds);
  void record_dequantize(const Scaled& x, const View& out, const DequantizeOptions& options, double microseconds);
  void record_reduce(const View& x, Reduction reduction, const View& out, const ReduceOptions& options,
                     double microseconds);
  void record_conv(const View& x, const View& w, const View& y, const ConvOptions& options, double microseconds);
  void record_conv_input_gradient(const View& dy, const View& w, const View& dx, const ConvOptions& options,
                                  double microseconds);
  void record_conv_weight_gradient(const View& dy, const View& x, const View& dw, const ConvOptions& options,
                                   double microseconds);
  /// The choice is that of the GEMM which the contraction folds into.
  void record_einsum(std::string_view subscripts, const View& a, const View& b, const View& out,
                     const EinsumOptions& options, double microseconds);
  /// Adds another table's choices, which replace any for the same device and problem.
  void merge(const TuningTable& newer);

 private:
  friend struct detail::TunedChoices;
  std::shared_ptr<const detail::TunedChoices> choices_;
};

}  // namespace estoc
