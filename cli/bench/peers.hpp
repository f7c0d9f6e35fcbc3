// Other libraries, timed beside estoc. They are loaded at run time, so the command starts without them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "bench/gemm_operands.hpp"

namespace estoc::cli {

class Peer {
 public:
  Peer() = default;
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  virtual ~Peer() = default;

  /// The name of its rows.
  [[nodiscard]] virtual std::string name() const = 0;
  /// Its version and settings.
  [[nodiscard]] virtual std::string description() const = 0;
  /// Each way that it offers to compute the product. If it has none, it throws the reason.
  virtual std::vector<Provider> gemm(const std::shared_ptr<const GemmOperands>& operands) = 0;
};

// Each throws the reason if its library cannot be loaded.
std::unique_ptr<Peer> load_cublaslt(Rig& rig);
std::unique_ptr<Peer> load_openblas(Rig& rig, int threads);

}  // namespace estoc::cli
