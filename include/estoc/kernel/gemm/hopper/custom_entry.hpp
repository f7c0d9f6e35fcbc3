#pragma once

#include <memory>
#include <optional>
#include <span>

#include <estoc/gemm.hpp>
#include <estoc/kernel/epilogue/params.hpp>
#include <estoc/kernel/gemm/hopper/config.hpp>

namespace estoc::detail {

class CustomKernel;

/// What an author compiled.
struct CustomInstance {
  HopperInstance gemm;
  std::span<const ExtraKind> extras;
  Box chunk_box;         // In which a 16-bit output leaves.
  bool d_is_last_extra;  // D leaves as the other outputs do, and its parameters follow those of the extras.
};

/// The arguments of one call.
struct CustomCall {
  Operand a;
  Operand b;
  std::optional<Operand> d;
  const GemmOptions& options;
  std::span<const View* const> extras;
  const void* functor;            // What the kernel gets a copy of,
  std::span<ExtraParams> params;  // and the part of that which the library fills in.
};

// Only the simulated library can launch a simulated kernel. With any other, the linker's error shows this tag.
#if defined(ESTOC_SIMULATOR)
class [[gnu::abi_tag("simulated_kernels_must_link_estoc_simulated")]] CustomEntry;
#endif

/// A kernel that an author compiled, and the library checks, plans and launches.
class CustomEntry {
 public:
  explicit CustomEntry(const CustomInstance& instance);

  void run(const CustomCall& call) const;

 private:
  std::shared_ptr<const CustomKernel> kernel_;
};

}  // namespace estoc::detail
