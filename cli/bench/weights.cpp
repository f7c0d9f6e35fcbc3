#include "bench/weights.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include <estoc/prepack.hpp>
#include <estoc/sparsify.hpp>

#include "bench_device/reference_product.hpp"

namespace estoc::cli {
namespace {

/// Clears the two smallest of each four packed floats, whose magnitudes order as their bits do without the sign.
template <class Bits>
void prune_on_host(BenchDevice& device, void* data, std::size_t bytes) {
  constexpr Bits magnitude = std::numeric_limits<Bits>::max() / 2;
  std::vector<std::array<Bits, 4>> fours(bytes / (4 * sizeof(Bits)));
  device.copy_to_host(fours.data(), data, bytes);
  for (std::array<Bits, 4>& four : fours) {
    // The index in the low bits makes the keys differ, and says which element each is.
    const auto key = [&four](unsigned index) { return 4U * (four[index] & magnitude) + index; };
    const std::array keys{key(0), key(1), key(2), key(3)};
    const auto [low, high] = std::minmax(keys[0], keys[1]);
    const auto [other_low, other_high] = std::minmax(keys[2], keys[3]);
    four[std::min(low, other_high) % 4] = 0;
    four[std::min(other_low, high) % 4] = 0;
  }
  device.copy(data, fours.data(), bytes);
  device.wait();
}

}  // namespace

Weights::Weights(BenchDevice& device, const GemmShape& shape, std::uint64_t seed)
    : device_(&device), shape_(shape), source_(random_inputs(device, shape.stored_b(), seed, 1).front()) {
  if (shape.preparation != Preparation::sparsify) return;
  const auto prune = size_of(shape.type) == 1 ? prune_on_host<std::uint8_t> : prune_on_host<std::uint16_t>;
  prune(device, source_.data.data(), shape.stored_b().bytes());
}

std::size_t Weights::bytes() const {
  if (shape_.preparation == Preparation::none) return shape_.stored_b().bytes();
  if (shape_.preparation == Preparation::sparsify) return sparsified_bytes(source_.operand());
  return prepacked_bytes(source_.scaled.value(), {.a_dtype = shape_.type});
}

Prepacked Weights::prepared() const {
  const std::span memory(device_->take(bytes()), bytes());
  if (shape_.preparation == Preparation::sparsify) {
    // It is 2:4 already, but without `prune` a GPU would wait to check that.
    return sparsify(source_.operand(), {.prune = true, .memory = memory, .stream = device_->stream()});
  }
  return prepack(source_.scaled.value(), {.a_dtype = shape_.type, .memory = memory, .stream = device_->stream()});
}

std::vector<Input> Weights::copies(int count) const {
  if (shape_.preparation == Preparation::none) return equal_inputs(*device_, shape_.stored_b(), source_, count);
  std::vector<Input> all(static_cast<std::size_t>(count), source_);
  for (Input& copy : all) copy.packed = prepared();
  return all;
}

Input Weights::values() const {
  if (shape_.preparation != Preparation::prepack) return source_;
  return {reference_values(*device_, source_.scaled.value())};
}

/// Only `prepack` on Hopper shuffles the codes, and only that layout is rounded.
double Weights::rounding(Operand copy) const {
  const bool shuffled = shape_.preparation == Preparation::prepack && copy.packing().axis != detail::MatrixAxis::none;
  return shuffled ? rounding_on_hopper(shape_) : 0;
}

double rounding_on_hopper(const GemmShape& shape) {
  const Scaling& scaling = shape.b.scaling;
  // By FP8 the weights stay exact, but the tensor core's short sums err as much as if they did not.
  if (is_fp8(shape.type)) return std::sqrt(128.0) * 0x1p-13;
  const bool has_one_group = scaling.block[1] == whole || scaling.block[1] >= shape.k;
  if (shape.codes == DType::e2m1 || has_one_group) return 0;
  // A scale is rounded to the activations' type, unless it has that type, and then its product with the code is.
  return (scaling.type == shape.type ? 1 : 2) * rounding_to(shape.type).relative;
}

}  // namespace estoc::cli
