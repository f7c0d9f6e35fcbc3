// What a back end adds to the library: kernels that describe themselves, refuse with a reason, and price their work.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include <estoc/manifest.hpp>

#include "core/problem.hpp"

namespace estoc::detail {

/// How a kernel divides the sum along K.
struct Schedule {
  int split = 1;          // Split-K: the CTAs of a cluster that share each tile, or the threads that share an output.
  bool stream_k = false;  // The tiles of the last, partial wave are cut along K.
  int slices = 1;         // Split-K across the whole GPU, whose partial sums a second kernel adds.

  friend bool operator==(const Schedule&, const Schedule&) = default;
};

/// One way in which a kernel can serve a problem.
struct Offer {
  Schedule schedule;
  double microseconds = 0;
  std::size_t workspace_bytes = 0;
  /// Its scratch memory grows with an operand, where another offer's need not. So it comes after those that are not.
  bool oversized = false;
};

struct Resources {
  Stream stream = nullptr;
  std::byte* workspace = nullptr;  // As many bytes as the offer asked for, aligned to `workspace_alignment`.
};

/// Kernels of one family give an element the same bits, unless they split K. The better families come first.
enum class Family : std::uint8_t { tuned, portable, reference };

/// An entry of the manifest, whatever its operation.
class AnyKernel {
 public:
  AnyKernel(KernelInfo info, Family family, std::string_view suffix)
      : info_(std::move(info)), family_(family), suffix_(suffix) {}
  AnyKernel(const AnyKernel&) = delete;
  AnyKernel& operator=(const AnyKernel&) = delete;
  virtual ~AnyKernel() = default;

  [[nodiscard]] const KernelInfo& info() const { return info_; }
  [[nodiscard]] Family family() const { return family_; }
  /// A kernel that wraps another has that one's `info`, and ends its candidates' names with this.
  [[nodiscard]] std::string_view suffix() const { return suffix_; }

  /// The name of a candidate: "sm90_e4m3_64x16_s9_swap/split3".
  [[nodiscard]] std::string name_with(const Schedule& schedule) const;

  /// For a GPU kernel, what `estoc::max_active_clusters` reports.
  [[nodiscard]] virtual int max_active_clusters(ClusterShape cluster, int gpu_index) const;
  /// Loads the kernel on a GPU, if that can run it. The kernels of portable files are loaded without this.
  virtual void preload(Device /*gpu*/) const {}

 private:
  KernelInfo info_;
  Family family_;
  std::string suffix_;
};

/// A kernel is shown only problems that are on its kind of device and are not empty, and a GPU is current by `run`.
/// Its answers are cached, so they may depend only on what the problem writes to its `PlanKey`.
template <class P>
class Kernel : public AnyKernel {
 public:
  using Served = P;

  Kernel(std::string name, Device::Kind device, std::string description, Family family = Family::tuned,
         std::string_view suffix = {})
      : AnyKernel({std::move(name), std::string(P::operation.name), device, std::move(description)}, family, suffix) {}

  /// If not, the kernel is neither a candidate for this problem nor among the refusals.
  [[nodiscard]] virtual bool considers(const P& /*problem*/) const { return true; }
  /// Why this kernel cannot serve the problem; empty if it can.
  [[nodiscard]] virtual std::string refusal(const P& /*problem*/) const { return {}; }
  /// At least one, for a problem that is not refused. Among equal prices, the manifest's order decides.
  [[nodiscard]] virtual std::vector<Offer> offers(const P& problem) const = 0;
  virtual void run(const P& problem, const Schedule& schedule, const Resources& resources) const = 0;

  /// For the error when this kernel is the last resort, and the caller's workspace is too small even for it.
  [[nodiscard]] virtual std::string workspace_need(const P& problem) const {
    return "it needs " + std::to_string(offers(problem).front().workspace_bytes);
  }
};

/// Added to the price of a reference, which keeps it out of sweeps of the candidates.
inline constexpr double reference_penalty_microseconds = 1e6;

/// The time of one launch that moves so many bytes to or from memory.
double streaming_microseconds(Device device, double bytes);

/// For an operation that is bound by memory: its one offer is priced by `problem.bytes()`.
template <class P>
class StreamingKernel : public Kernel<P> {
 public:
  using Kernel<P>::Kernel;

  [[nodiscard]] virtual std::size_t workspace_bytes(const P& /*problem*/) const { return 0; }

  [[nodiscard]] std::vector<Offer> offers(const P& problem) const final {
    const double penalty = this->family() == Family::reference ? reference_penalty_microseconds : 0;
    return {{.microseconds = streaming_microseconds(problem.device, problem.bytes()) + penalty,
             .workspace_bytes = workspace_bytes(problem)}};
  }
};

}  // namespace estoc::detail
