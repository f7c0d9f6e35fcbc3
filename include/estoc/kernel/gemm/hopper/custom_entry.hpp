#pragma once

#include <memory>

#include <estoc/gemm.hpp>
#include <estoc/kernel/gemm/hopper/config.hpp>

namespace estoc::detail {

class AnyKernel;

/// A kernel that an author compiled, and the library checks, plans and launches.
class CustomEntry {
 public:
  explicit CustomEntry(const HopperInstance& instance);

  void run(const void* functor, Operand a, Operand b, Operand d, const GemmOptions& options) const;

 private:
  std::shared_ptr<const AnyKernel> kernel_;
};

}  // namespace estoc::detail
