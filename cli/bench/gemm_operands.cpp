#include "bench/gemm_operands.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include <estoc/numeric/arithmetic.hpp>
#include <estoc/quantize.hpp>

#include "text.hpp"

namespace estoc::cli {
namespace {

constexpr std::size_t guard_bytes = 1024;
constexpr std::int64_t block = 128;

std::size_t bytes_of(DType type, std::int64_t count) { return static_cast<std::size_t>(count * size_of(type)); }

enum class Side { activations, weights };

/// Where the values and the scales of a [rows, K] matrix lie in one piece of memory.
class InputLayout {
 public:
  InputLayout(const GemmShape& shape, Side side)
      : type_(shape.type), shape_{side == Side::activations ? shape.m : shape.n, shape.k}, side_(side) {}

  [[nodiscard]] std::size_t bytes() const {
    const std::int64_t lines = side_ == Side::activations ? scales_shape()[1] : scales_shape()[0];
    return value_bytes() + (is_fp8(type_) ? bytes_of(DType::f32, lines * pitch()) : 0);
  }

  [[nodiscard]] Input at(std::byte* start, Device device) const {
    const View data(start, type_, shape_, device);
    if (!is_fp8(type_)) return {data};
    const Dims strides = side_ == Side::activations ? Dims{1, pitch()} : Dims{pitch(), 1};
    const View scales(start + value_bytes(), DType::f32, scales_shape(), strides, device);
    return {data, Scaled{data, scales, {block_rows(), block}}};
  }

 private:
  [[nodiscard]] std::int64_t block_rows() const { return side_ == Side::activations ? 1 : block; }
  [[nodiscard]] Dims scales_shape() const { return {ceil_div(shape_[0], block_rows()), ceil_div(shape_[1], block)}; }
  [[nodiscard]] std::int64_t pitch() const { return round_up(scales_shape()[side_ == Side::activations ? 0 : 1], 4); }
  [[nodiscard]] std::size_t value_bytes() const { return round_up(bytes_of(type_, shape_[0] * shape_[1]), 256U); }

  DType type_;
  Dims shape_;
  Side side_;
};

void fill(Rig& rig, const Input& input, std::uint64_t seed) {
  const std::int64_t count = input.data.shape()[0] * input.data.shape()[1];
  if (!input.scaled) return rig.fill_normal(input.data.data(), input.data.dtype(), count, seed);
  const View wide(rig.take(bytes_of(DType::f32, count)), DType::f32, input.data.shape(), rig.device());
  rig.fill_normal(wide.data(), wide.dtype(), count, seed);
  quantize(wide, *input.scaled, {.stream = rig.stream()});
}

std::vector<Input> make_inputs(Rig& rig, const GemmShape& shape, Side side, int copies) {
  const InputLayout layout(shape, side);
  std::vector<Input> inputs;
  for (int copy = 0; copy < copies; ++copy) {
    inputs.push_back(layout.at(rig.take(layout.bytes()), rig.device()));
    if (copy == 0) {
      fill(rig, inputs.front(), side == Side::activations ? 1 : 2);
    } else {
      rig.copy(inputs.back().data.data(), inputs.front().data.data(), layout.bytes());
    }
  }
  return inputs;
}

Input transposed(const Input& input) {
  return {input.data.transposed(), input.scaled ? std::optional(input.scaled->transposed()) : std::nullopt};
}

double bytes_per_call(const GemmShape& shape) {
  return static_cast<double>(InputLayout(shape, Side::activations).bytes() + InputLayout(shape, Side::weights).bytes() +
                             bytes_of(shape.output_type(), shape.m * shape.n));
}

std::vector<GemmCopy> make_copies(Rig& rig, const GemmShape& shape) {
  constexpr double far_beyond_l2 = 200e6;
  const double needed = std::ceil(far_beyond_l2 / bytes_per_call(shape));
  const int count = rig.on_gpu() ? static_cast<int>(std::clamp(needed, 2.0, 64.0)) : 1;
  const std::vector<Input> activations = make_inputs(rig, shape, Side::activations, count);
  const std::vector<Input> weights = make_inputs(rig, shape, Side::weights, count);
  std::vector<GemmCopy> copies;
  for (std::size_t copy = 0; copy < weights.size(); ++copy) {
    copies.push_back({activations[copy], transposed(weights[copy]), {rig, shape.output_type(), shape.m, shape.n}});
  }
  return copies;
}

}  // namespace

std::string GemmShape::name() const { return text("{}x{}x{}", m, n, k); }

std::string GemmShape::objection() const {
  constexpr std::int64_t largest = std::numeric_limits<std::int32_t>::max();
  if (std::min({m, n, k}) < 1 || std::max({m, n, k}) > largest) {
    return text("each of M, N and K must be from 1 to {}", largest);
  }
  return std::max({m * n, m * k, n * k}) > std::int64_t{1} << 40 ? "no matrix may have more than 2^40 elements" : "";
}

GuardedOutput::GuardedOutput(Rig& rig, DType type, std::int64_t rows, std::int64_t columns)
    : rig_(&rig),
      bytes_(bytes_of(type, rows * columns)),
      view_(rig.take(bytes_ + 2 * guard_bytes) + guard_bytes, type, {rows, columns}, rig.device()) {}

void GuardedOutput::judge(Provider& provider, const Verifier& verifier) const {
  std::byte* const start = static_cast<std::byte*>(view_.data());
  provider.poison = [*this, start] { rig_->poison(start - guard_bytes, bytes_ + 2 * guard_bytes); };
  provider.check = [*this, start, verifier] {
    Verdict verdict = verifier.check(view_);
    for (const std::byte* guard : {start - guard_bytes, start + bytes_}) {
      std::array<unsigned char, guard_bytes> band{};
      rig_->copy_to_host(band.data(), guard, guard_bytes);
      if (std::any_of(band.begin(), band.end(), [](unsigned char byte) { return byte != 0xff; })) {
        append(verdict.failure, guard < start ? "it wrote before the output" : "it wrote past the output", "; ");
      }
    }
    return verdict;
  };
}

GemmOperands::GemmOperands(Rig& rig, const GemmShape& shape)
    : shape_(shape),
      copies_(make_copies(rig, shape)),
      verifier_(rig, copies_[0].a.operand(), copies_[0].b.operand(), {shape.m, shape.n},
                Inputs::independent_with_mean_zero) {
  rig.wait();
}

double GemmOperands::bytes() const { return bytes_per_call(shape_); }

}  // namespace estoc::cli
