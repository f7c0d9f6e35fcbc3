// Laying a quantised weight out once, for the kernels that widen it as they multiply.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <estoc/buffer.hpp>
#include <estoc/candidate.hpp>
#include <estoc/view.hpp>

namespace estoc {

/// Fields are only ever added at the end.
struct PrepackOptions {
  /// The type of the activations that it will meet: f32, f16, bf16, e4m3 or s8. With others it is only slower.
  DType a_dtype = DType::bf16;
  /// The caller's memory for the result, on the weight's device: `prepacked_bytes` of it, at a multiple of 16 bytes.
  /// Without it, the result owns its memory.
  std::optional<std::span<std::byte>> memory{};
  Stream stream = nullptr;
  int max_threads = 0;   ///< The most CPU threads to use; 0 for OpenMP's default.
  std::string kernel{};  ///< Overrides the planner with an entry of `kernels()`.
};

/// An operand of `gemm`, `grouped_gemm` and `gemm_list`. Copies share their memory. Its layout is private to a release
/// and to a kind of device, so never write it to a file.
class Prepacked {
 public:
  /// For the library. `prepack` and `sparsify` make one.
  Prepacked(const Scaled& parts, detail::Packing packing, std::shared_ptr<const Buffer> memory)
      : parts_(parts), packing_(packing), memory_(std::move(memory)) {}

  [[nodiscard]] const Dims& shape() const { return parts_.data.shape(); }
  [[nodiscard]] Device device() const { return parts_.data.device(); }

  /// The last two axes swapped, which makes a weight [N, K] the B of a product.
  [[nodiscard]] Prepacked transposed() const { return {parts_.transposed(), packing_.transposed(), memory_}; }

  // NOLINTBEGIN(google-explicit-constructor)
  operator Operand() const { return {parts_, packing_}; }
  operator HeldOperand() const { return Operand(parts_, packing_); }
  // NOLINTEND(google-explicit-constructor)

 private:
  Scaled parts_;
  detail::Packing packing_;
  std::shared_ptr<const Buffer> memory_;  // Null if it is the caller's.
};

/// Copies a weight, [N, K] or [E, N, K], of 4-bit or 8-bit codes. The result does not refer to `weight`.
///
///   const Prepacked packed = prepack(weight, {.a_dtype = DType::f16, .stream = stream});
///   gemm(x, packed.transposed(), y, {.stream = stream});
///
/// On Hopper, each scale and each weight may then be rounded to 16 bits: to the activations' type, if it has 16. An
/// output feature is NaN if one of its scales is not finite, or if a zero point is below the lowest code, over 127
/// above it for 4-bit codes, or above the highest 8-bit one. With a `group_index`, a GPU's call may wait for its
/// stream.
Prepacked prepack(const Scaled& weight, const PrepackOptions& options = {});

/// The memory that the result takes.
std::size_t prepacked_bytes(const Scaled& weight, const PrepackOptions& options = {});

/// What the planner weighs for these arguments: those that can run, best first, then the refusals.
std::vector<Candidate> prepack_candidates(const Scaled& weight, const PrepackOptions& options = {});

}  // namespace estoc
