// A convolution that has passed its checks. It always has three spatial axes here, of which the first ones may be
// trivial, and an axis of extent 1 has stride 0.
#pragma once

#include <estoc/activation.hpp>
#include <estoc/numeric/arithmetic.hpp>

#include "core/problem.hpp"

namespace estoc::detail {

inline constexpr int conv_axes = 3;

enum class ConvPass : std::uint8_t { forward, input_gradient, weight_gradient };

/// Output `p` and tap `f` meet at input `p * stride - padding + f * dilation`, which is zero if it lies outside.
struct ConvAxis {
  std::int64_t input = 1;
  std::int64_t filter = 1;
  std::int64_t output = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t padding = 0;

  /// The inputs that so many neighbouring outputs span.
  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t reach(std::int64_t outputs) const {
    return (outputs - 1) * stride + (filter - 1) * dilation + 1;
  }
};

/// An activation [image][space][group][channel], or a filter [group][filter][taps][channel]. Strides count elements.
struct ConvTensor {
  void* data = nullptr;  // Null if it is absent, and perhaps if it is empty.
  DType type = DType::f32;
  std::int64_t outer = 0;  // From one image, or one filter of a group, to the next.
  std::int64_t space[conv_axes] = {};
  std::int64_t group = 0;
  std::int64_t channel = 0;

  [[nodiscard]] ESTOC_HOST_DEVICE bool present() const { return data != nullptr; }

  template <class Index>
  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t offset(std::int64_t index, const Index (&at)[conv_axes]) const {
    return index * outer + at[0] * space[0] + at[1] * space[1] + at[2] * space[2];
  }

  /// The same tensor, starting so many elements further on.
  [[nodiscard]] ConvTensor moved_by(std::int64_t elements) const {
    ConvTensor moved = *this;
    if (present()) moved.data = static_cast<std::byte*>(data) + elements * size_of(type);
    return moved;
  }

  /// A filter with its inputs and outputs exchanged.
  [[nodiscard]] ConvTensor transposed() const {
    ConvTensor swapped = *this;
    std::swap(swapped.outer, swapped.channel);
    return swapped;
  }

  friend bool operator==(const ConvTensor&, const ConvTensor&) = default;
};

/// x, w and y are the forward pass's tensors, or their gradients. The pass writes one of them and reads the other two.
struct ConvProblem {
  Device device;
  ConvPass pass = ConvPass::forward;
  std::int64_t images = 0;
  std::int64_t groups = 1;
  std::int64_t channels = 0;  // Of x, in each group.
  std::int64_t filters = 0;   // Likewise, of y.
  ConvAxis axes[conv_axes];
  ConvTensor x;
  ConvTensor w;
  ConvTensor y;
  ConvTensor c;  // Shaped like the output. Absent when beta is 0.
  Matrix bias;   // Its columns are the output's channels, through all the groups.
  double alpha = 1;
  double beta = 0;
  Activation activation = Activation::none;
  Math math = Math::ieee;
  CallLimits limits;

  static constexpr TuningField tuning_fields[] = {{"pass", TuningField::Kind::word, "fprop dgrad wgrad"},
                                                  {"filter", TuningField::Kind::volume},
                                                  {"output", TuningField::Kind::volume},
                                                  {"stride", TuningField::Kind::volume, {}, "1x1x1"},
                                                  {"dilation", TuningField::Kind::volume, {}, "1x1x1"},
                                                  {"groups", TuningField::Kind::count, {}, "1"},
                                                  {"x", TuningField::Kind::matrix},
                                                  {"y", TuningField::Kind::matrix},
                                                  threads_field,
                                                  sms_field,
                                                  {"math", TuningField::Kind::word, "tf32", "ieee"}};
  static constexpr Operation operation{"conv", "a convolution", "NxDxHxWxCxK", tuning_fields};

  void write_key(PlanKey& key) const {
    key.add(pass, images, groups, channels, filters, bias, alpha == 1, activation, math);
    for (const auto& [input, filter, output, stride, dilation, padding] : axes) {
      key.add(input, filter, output, stride, dilation, padding);
    }
    for (const ConvTensor* tensor : {&x, &w, &y, &c}) {
      const auto& [data, type, outer, space, group, channel] = *tensor;
      key.add(data, type, outer, space[0], space[1], space[2], group, channel);
    }
  }

  /// The padding counts only through the output's extents. An activation is spelt as a matrix with a row for each
  /// pixel.
  [[nodiscard]] std::optional<TuningLine> tuning_line() const {
    const auto volume = [&](std::int64_t ConvAxis::*extent) {
      return estoc::to_string(Dims{axes[0].*extent, axes[1].*extent, axes[2].*extent});
    };
    const auto pixels = [&](const ConvTensor& tensor, std::int64_t width, std::int64_t count) {
      const Matrix matrix{nullptr, tensor.type, 0, tensor.space[2], width > 1 ? tensor.channel : tensor.group};
      return matrix_text({matrix}, count, groups * width);
    };
    return TuningLine{{images, axes[0].input, axes[1].input, axes[2].input, groups * channels, groups * filters},
                      {{"pass", pass == ConvPass::forward          ? "fprop"
                                : pass == ConvPass::input_gradient ? "dgrad"
                                                                   : "wgrad"},
                       {"filter", volume(&ConvAxis::filter)},
                       {"output", volume(&ConvAxis::output)},
                       {"stride", volume(&ConvAxis::stride)},
                       {"dilation", volume(&ConvAxis::dilation)},
                       {"groups", std::to_string(groups)},
                       {"x", pixels(x, channels, input_pixels())},
                       {"y", pixels(y, filters, output_pixels())},
                       {"math", uses_tf32() ? "tf32" : "ieee"}}};
  }

  /// Nothing is to be written. A sum of no terms still is.
  [[nodiscard]] bool empty() const { return output_elements() == 0; }

  [[nodiscard]] ESTOC_HOST_DEVICE const ConvTensor& output() const {
    return pass == ConvPass::forward ? y : pass == ConvPass::input_gradient ? x : w;
  }
  /// Of the two tensors that are read.
  [[nodiscard]] ESTOC_HOST_DEVICE DType operand_type() const { return pass == ConvPass::forward ? x.type : y.type; }
  [[nodiscard]] bool uses_tf32() const { return operand_type() == DType::f32 && math == Math::tf32; }

  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t product_of(std::int64_t ConvAxis::*extent) const {
    return axes[0].*extent * (axes[1].*extent) * (axes[2].*extent);
  }
  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t taps() const { return product_of(&ConvAxis::filter); }
  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t input_pixels() const { return images * product_of(&ConvAxis::input); }
  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t output_pixels() const { return images * product_of(&ConvAxis::output); }

  [[nodiscard]] ESTOC_HOST_DEVICE std::int64_t output_elements() const {
    return groups * (pass == ConvPass::forward          ? output_pixels() * filters
                     : pass == ConvPass::input_gradient ? input_pixels() * channels
                                                        : filters * taps() * channels);
  }

  /// Multiplications, those by the padding included.
  [[nodiscard]] double products() const {
    return static_cast<double>(output_pixels() * groups) * static_cast<double>(filters * taps() * channels);
  }

  /// What must cross to or from memory at least once.
  [[nodiscard]] double bytes() const {
    const auto of = [&](const ConvTensor& tensor, std::int64_t elements) {
      return static_cast<double>(elements * groups) * size_of(tensor.type);
    };
    const double addend = c.present() ? of(c, output_elements() / groups) : 0;
    return of(x, input_pixels() * channels) + of(w, filters * taps() * channels) + of(y, output_pixels() * filters) +
           addend;
  }
};

}  // namespace estoc::detail
