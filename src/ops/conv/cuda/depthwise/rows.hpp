// How a thread of the depthwise kernels reads its two channels: a few neighbouring pixels at a time, row after row.
// Their instructions are as many as the products', so whatever is the same for all the rows is worked out once.
#pragma once

#include <estoc/arch/arch.hpp>
#include <estoc/detail/accumulator_value.hpp>
#include <estoc/numeric/floats.hpp>

#include "ops/conv/cuda/depthwise/params.hpp"

namespace estoc::detail {

using ChannelPair = float[2];

ESTOC_DEVICE void add_products(ChannelPair& sums, float2 left, float2 right) {
  sums[0] = multiply_add(left.x, right.x, sums[0]);
  sums[1] = multiply_add(left.y, right.y, sums[1]);
}

/// A bit for each index below `count`, of the first 31.
ESTOC_DEVICE std::uint32_t bits_below(int count) { return (1U << estoc::min(estoc::max(count, 0), 31)) - 1; }

template <class T, int Count>
class PairRows {
  using Word = std::conditional_t<sizeof(T) == 2, std::uint32_t, std::uint64_t>;

 public:
  /// The pixels are `spacing` apart, and the rows `descent`. A pixel whose bit is not set in `existing` is zeros.
  ESTOC_DEVICE PairRows(const PairTensor& tensor, const Digits& first, int pair, std::uint32_t existing,
                        int spacing = 1, int descent = 1)
      : row_(tensor.data + (tensor.strides.offset(first) + pair * static_cast<int>(sizeof(Word)))),
        down_(tensor.strides.values[2] * descent),
        along_(static_cast<int>(tensor.strides.values[3]) * spacing),
        existing_(existing) {}

  ESTOC_DEVICE void load() {
    // Otherwise each pixel's offset would be kept for the next row, in two registers that cannot be spared.
    arch::pin(along_);
    ESTOC_UNROLL
    for (int i = 0; i < Count; ++i) {
      if ((existing_ >> i & 1) != 0) words_[i] = *reinterpret_cast<const Word*>(row_ + std::int64_t{along_} * i);
    }
  }
  ESTOC_DEVICE void go_down() { row_ += down_; }

  ESTOC_DEVICE float2 operator[](int index) const {
    const Word word = words_[index];
    if constexpr (std::is_same_v<T, f16>) {
      return {static_cast<float>(f16::from_bits(static_cast<std::uint16_t>(word))),
              static_cast<float>(f16::from_bits(static_cast<std::uint16_t>(word >> 16)))};
    } else if constexpr (std::is_same_v<T, bf16>) {
      return {bit_cast<float>(word << 16), bit_cast<float>(word & 0xffff0000)};
    } else {
      return bit_cast<float2>(word);
    }
  }

 private:
  const std::byte* row_;
  std::int64_t down_;
  int along_;
  std::uint32_t existing_;
  Word words_[Count] = {};
};

/// What a strip reads of x for one run of taps. `output` is the strip's first pixel, and `tap` the run's first.
template <class T, int Taps, int Stride>
class InputRows {
  static constexpr int spacing = estoc::max(Stride, 1), count = (strip_outputs - 1) * spacing + Taps;

 public:
  ESTOC_DEVICE InputRows(const DepthwiseParams& params, const Digits& output, const Digits& tap, int pair, int descent)
      : InputRows(params, first_input(params, output, tap), pair, descent) {}

  /// Returns false for a row of padding.
  ESTOC_DEVICE bool load_if_inside() {
    if (static_cast<unsigned>(row_) >= height_) return false;
    pairs_.load();
    return true;
  }
  ESTOC_DEVICE void go_down() {
    row_ += descent_;
    pairs_.go_down();
  }

  [[nodiscard]] ESTOC_DEVICE float2 at(int output, int tap) const { return pairs_[output * spacing + tap]; }

 private:
  ESTOC_DEVICE InputRows(const DepthwiseParams& params, const Digits& first, int pair, int descent)
      : pairs_(params.x, first, pair, existing(params.windows[2], first.values[3]),
               Stride == 0 ? params.windows[2].stride : 1, descent),
        row_(first.values[2]),
        height_(params.windows[0].holds(first.values[1]) ? params.windows[1].inputs : 0),
        descent_(descent) {}

  ESTOC_DEVICE static Digits first_input(const DepthwiseParams& params, Digits pixel, const Digits& tap) {
    ESTOC_UNROLL
    for (int place = 1; place < Digits::count; ++place) {
      pixel.values[place] = params.windows[place - 1].position(pixel.values[place], tap.values[place]);
    }
    return pixel;
  }

  ESTOC_DEVICE static std::uint32_t existing(const Window& along, int first) {
    if (Stride > 0) return bits_below(along.inputs - first) & ~bits_below(-first);
    std::uint32_t bits = 0;
    ESTOC_UNROLL
    for (int i = 0; i < count; ++i) bits |= along.holds(first + i * along.stride) ? 1U << i : 0;
    return bits;
  }

  PairRows<T, count> pairs_;
  int row_;
  unsigned height_;
  int descent_;
};

}  // namespace estoc::detail
