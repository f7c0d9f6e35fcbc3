// What a back end adds to the library: kernels that describe themselves, refuse with a reason, and price their work.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <estoc/detail/reduce_problem.hpp>
#include <estoc/device.hpp>
#include <estoc/manifest.hpp>

#include "problem.hpp"

namespace estoc::detail {

/// How a kernel divides the sum along K.
struct Schedule {
  int split = 1;          // Blocks of a cluster that share each tile.
  bool stream_k = false;  // The last, partial wave of tiles is cut into equal shares.
};

struct Offer {
  Schedule schedule;
  double microseconds = 0;
  std::size_t workspace_bytes = 0;
};

struct Resources {
  Stream stream = nullptr;
  std::byte* workspace = nullptr;  // As many bytes as were asked for, aligned to `workspace_alignment`.
};

/// Problems that reach a kernel are on its kind of device, and are not empty. A GPU is current by `run`.
class Kernel {
 public:
  explicit Kernel(KernelInfo info) : info_(std::move(info)) {}
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  virtual ~Kernel() = default;

  [[nodiscard]] const KernelInfo& info() const { return info_; }

  /// For a GPU entry, what `estoc::max_active_clusters` reports.
  [[nodiscard]] virtual int max_active_clusters(ClusterShape cluster, int gpu_index) const;

 private:
  KernelInfo info_;
};

/// Entries of one family give an element the same bits, unless they split K. The better families come first.
enum class Family : std::uint8_t { tuned, portable, reference };

/// Answers are cached, so they may depend on an operand's address only modulo 16, and on alpha and beta only through
/// `GemmProblem::plain`.
class GemmKernel : public Kernel {
 public:
  using Kernel::Kernel;

  /// Why this kernel cannot serve the problem; empty if it can.
  [[nodiscard]] virtual std::string refusal(const GemmProblem& problem) const = 0;
  /// At least one, for a problem that is not refused.
  [[nodiscard]] virtual std::vector<Offer> offers(const GemmProblem& problem) const = 0;
  virtual void run(const GemmProblem& problem, const Schedule& schedule, const Resources& resources) const = 0;

  [[nodiscard]] virtual Family family() const { return Family::tuned; }
  /// Only such a kernel is shown a problem that `mixes_columns`. The others write FP32, for a quantiser to finish.
  [[nodiscard]] virtual bool mixes_columns() const { return false; }
};

class QuantizeKernel : public Kernel {
 public:
  using Kernel::Kernel;

  [[nodiscard]] virtual std::string refusal(const QuantizeProblem& problem) const = 0;
  virtual void run(const QuantizeProblem& problem, Stream stream) const = 0;
};

class DequantizeKernel : public Kernel {
 public:
  using Kernel::Kernel;

  [[nodiscard]] virtual std::string refusal(const DequantizeProblem& /*problem*/) const { return {}; }
  virtual void run(const DequantizeProblem& problem, Stream stream) const = 0;
};

/// Runs many dense problems in one launch, with no workspace.
class GemmListKernel : public Kernel {
 public:
  using Kernel::Kernel;

  [[nodiscard]] virtual std::string refusal(const GemmProblem& problem) const = 0;
  /// None of the problems is refused, and they share one `Allowance`.
  [[nodiscard]] virtual double microseconds(std::span<const GemmProblem> problems) const = 0;
  virtual void run(std::span<const GemmProblem> problems, Stream stream) const = 0;
};

/// A problem may have no terms.
class ReduceKernel : public Kernel {
 public:
  using Kernel::Kernel;

  [[nodiscard]] virtual std::string refusal(const ReduceProblem& problem) const = 0;
  /// On the problem's device. It is not cleared.
  [[nodiscard]] virtual std::size_t workspace_bytes(const ReduceProblem& /*problem*/) const { return 0; }
  virtual void run(const ReduceProblem& problem, const Resources& resources) const = 0;
};

struct Manifest {
  std::vector<std::unique_ptr<const GemmKernel>> gemms;
  std::vector<std::unique_ptr<const QuantizeKernel>> quantizers;      // The first that does not refuse is taken.
  std::vector<std::unique_ptr<const DequantizeKernel>> dequantizers;  // Likewise.
  std::vector<std::unique_ptr<const GemmListKernel>> gemm_lists;
  std::vector<std::unique_ptr<const ReduceKernel>> reductions;  // The first that can run is taken.

  /// Null if no entry has this name.
  [[nodiscard]] const Kernel* find(std::string_view name) const;
  [[nodiscard]] const QuantizeKernel& quantizer_for(const QuantizeProblem& problem) const;
};

const Manifest& manifest();

void add_cpu_kernels(Manifest& manifest);
void add_host_references(Manifest& manifest);
void add_host_reference_reduce(Manifest& manifest);
void add_gpu_kernels(Manifest& manifest);

}  // namespace estoc::detail
