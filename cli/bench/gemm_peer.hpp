#pragma once

#include <memory>
#include <vector>

#include "bench/gemm_operands.hpp"
#include "bench/peers.hpp"

namespace estoc::cli {

class GemmPeer : public Peer {
 public:
  /// A provider for each algorithm that the library offers. If it has none, it throws the reason.
  virtual std::vector<Provider> gemm(const std::shared_ptr<const GemmOperands>& operands) = 0;
};

std::unique_ptr<Peer> load_cublaslt(BenchDevice& device, int threads);
std::unique_ptr<Peer> load_openblas(BenchDevice& device, int threads);

}  // namespace estoc::cli
