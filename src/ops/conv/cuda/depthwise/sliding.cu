// Depthwise filters that are square, with no stride or dilation. A thread has one channel, and slides down a band of
// rows with the whole filter, or its gradient, in registers. So it loads each input once for all the taps, and four in
// five of its instructions are products.
#include "ops/conv/cuda/depthwise/rows.hpp"
#include "ops/conv/cuda/epilogue.hpp"

namespace estoc::detail {
namespace {

/// One channel of a few neighbouring pixels, row after row. Each row is loaded while the one before is used.
template <class T, int Count>
class ChannelRows {
 public:
  /// A pixel whose bit is not set in `existing`, or whose row lies outside `height`, is zero.
  ESTOC_DEVICE ChannelRows(const PairTensor& tensor, const Digits& first, int channel, std::uint32_t existing,
                           int height)
      : tensor_(tensor),
        next_(tensor.data + tensor.strides.offset(first) + channel * sizeof(T)),
        existing_(existing),
        row_(first.values[2]),
        height_(height) {
    load();
  }

  ESTOC_DEVICE void take(float (&values)[Count]) {
    ESTOC_UNROLL
    for (int i = 0; i < Count; ++i) {
      values[i] = static_cast<float>(bit_cast<T>(static_cast<std::uint16_t>(words_[i])));
      arch::pin(values[i]);  // Or it would be converted again for each row of the filter.
    }
    load();
  }

 private:
  static constexpr int rows_ahead = 3;

  ESTOC_DEVICE void load() {
    if (static_cast<unsigned>(row_++) < static_cast<unsigned>(height_)) {
      const std::byte* pixel = next_;
      ESTOC_UNROLL
      for (int i = 0; i < Count; ++i, pixel += tensor_.strides.values[3]) {
        if ((existing_ >> i & 1) != 0) words_[i] = *reinterpret_cast<const std::uint16_t*>(pixel);
      }
    } else {
      ESTOC_UNROLL
      for (std::uint32_t& word : words_) word = 0;
    }
    // A row takes less time than a load from memory does. Each half of the warp has one sector of each pixel.
    const int own = lane_index() % 16;
    if (static_cast<unsigned>(row_ + rows_ahead - 1) < static_cast<unsigned>(height_) && own < Count &&
        (existing_ >> own & 1) != 0) {
      arch::prefetch_to_l2(next_ + (rows_ahead * tensor_.strides.values[2] + own * tensor_.strides.values[3]));
    }
    next_ += tensor_.strides.values[2];
  }

  const PairTensor& tensor_;
  const std::byte* next_;
  std::uint32_t existing_;
  int row_;
  int height_;
  std::uint32_t words_[Count] = {};
};

/// A strip of outputs, down a band of rows. A row's last strip moves left to lie within it.
template <int Taps>
struct Band {
  static constexpr int inputs = sliding_outputs + Taps - 1;

  Digits first;
  int rows;
  int repeated;  // Its first outputs that the strip before has too.

  ESTOC_DEVICE Band(const DepthwiseParams& params, int index) {
    const Digits digits = params.strips.digits_of(index);
    const int column = digits.values[3] * sliding_outputs;
    repeated = estoc::max(column + sliding_outputs - params.windows[2].outputs, 0);
    first = {{digits.values[0], 0, digits.values[2] * params.band_rows, column - repeated}};
    rows = estoc::min(params.band_rows, params.windows[1].outputs - first.values[2]);
  }

  /// Calls `visit(row, its inputs)` for each row of x that the band reaches, counting from 0.
  template <class T, class Visit>
  ESTOC_DEVICE void for_each_input(const DepthwiseParams& params, int channel, Visit visit) const {
    const int top = params.windows[1].first + first.values[2], left = params.windows[2].first + first.values[3];
    ChannelRows<T, inputs> x(params.x, {{first.values[0], 0, top, left}}, channel,
                             bits_below(params.windows[2].inputs - left) & ~bits_below(-left),
                             params.windows[1].inputs);
    ESTOC_NO_UNROLL
    for (int row = 0; row < rows + Taps - 1; ++row) {
      float values[inputs];
      x.take(values);
      visit(row, values);
    }
  }

  [[nodiscard]] ESTOC_DEVICE bool holds(int row) const {
    return static_cast<unsigned>(row) < static_cast<unsigned>(rows);
  }
};

template <class T, int Taps>
__global__ void __launch_bounds__(sliding_threads, 3) sliding_forward(const __grid_constant__ DepthwiseParams params) {
  arch::wait_for_previous_kernel();
  const ConvOutput& output = params.output;
  constexpr int warps = sliding_threads / warp_threads;
  for (int task = static_cast<int>(blockIdx.x) * warps + warp_index(); task < params.task_count;
       task += static_cast<int>(gridDim.x) * warps) {
    const auto [index, run] = divide(task, params.tasks.radices[2]);
    // A lane past the last channel repeats it, which keeps the warp together.
    const int channel = estoc::min(run * warp_threads + lane_index(), params.channels - 1);
    const Band<Taps> band(params, index);
    float weights[Taps][Taps];
    ChannelRows<T, Taps> w(params.other, {}, channel, ~0U, Taps);
    ESTOC_UNROLL
    for (auto& row : weights) w.take(row);
    const float bias = output.bias.present() ? load_as<float>(output.bias, 0, 0, channel) : -0.0F;
    const auto alpha = static_cast<float>(output.alpha);
    T* next = static_cast<T*>(output.d.data) + output.d.rows.offset(band.first) + channel * output.d.column;

    // Sum j is of the output row for which this input row is the filter's row j.
    float sums[Taps][sliding_outputs] = {};
    band.template for_each_input<T>(params, channel, [&](int row, const float(&x)[Band<Taps>::inputs]) {
      ESTOC_UNROLL
      for (int j = Taps - 1; j >= 0; --j) {
        if (!band.holds(row - j)) continue;
        ESTOC_UNROLL
        for (int each = 0; each < Taps * sliding_outputs; ++each) {
          const int tap = each / sliding_outputs, i = each % sliding_outputs;
          sums[j][i] = multiply_add(x[i + tap], weights[j][tap], tap > 0 ? sums[j][i] : j > 0 ? sums[j - 1][i] : 0);
        }
      }
      if (row < Taps - 1) return;
      T* pixel = next;
      ESTOC_UNROLL
      for (int i = 0; i < sliding_outputs; ++i, pixel += output.d.rows.values[3]) {
        *pixel = static_cast<T>(multiply_add(alpha, sums[Taps - 1][i], bias));
      }
      next += output.d.rows.values[2];
    });
  }
}

/// A CTA has one run of channels, and one slice of the bands.
template <class T, int Taps>
__global__ void __launch_bounds__(sliding_threads, 3) sliding_gradient(const __grid_constant__ DepthwiseParams params) {
  arch::wait_for_previous_kernel();
  constexpr int warps = sliding_threads / warp_threads;
  auto& of_warps = arch::shared_memory<float[warps][Taps * Taps][warp_threads]>();
  const int warp = warp_index();
  for (auto task = static_cast<int>(blockIdx.x); task < params.task_count; task += static_cast<int>(gridDim.x)) {
    const auto [slice, run] = divide(task, params.tasks.radices[2]);
    const int channel = estoc::min(run * warp_threads + lane_index(), params.channels - 1);
    const int end = estoc::min((slice + 1) * params.slice_strips, params.strip_count);
    float sums[Taps][Taps] = {};
    ESTOC_NO_UNROLL
    for (int index = slice * params.slice_strips + warp; index < end; index += warps) {
      const Band<Taps> band(params, index);
      ChannelRows<T, sliding_outputs> next(params.other, band.first, channel, ~bits_below(band.repeated),
                                           band.first.values[2] + band.rows);
      float dy[Taps][sliding_outputs] = {};
      band.template for_each_input<T>(params, channel, [&](int row, const float(&x)[Band<Taps>::inputs]) {
        ESTOC_UNROLL
        for (int j = Taps - 1; j >= 0; --j) {
          if (j == 0) next.take(dy[0]);
          if (!band.holds(row - j)) continue;
          if (j > 0) memcpy(dy[j], dy[j - 1], sizeof dy[j]);
          ESTOC_UNROLL
          for (int each = 0; each < Taps * sliding_outputs; ++each) {
            const int i = each / Taps, tap = each % Taps;
            sums[j][tap] = multiply_add(x[i + tap], dy[j][i], sums[j][tap]);
          }
        }
      });
    }
    ESTOC_UNROLL
    for (int tap = 0; tap < Taps * Taps; ++tap) of_warps[warp][tap][lane_index()] = sums[tap / Taps][tap % Taps];
    __syncthreads();
    float* const partials = static_cast<float*>(params.output.d.data) + slice * params.output.slice_stride + channel;
    for (int tap = warp; tap < Taps * Taps; tap += warps) {
      float sum = 0;
      ESTOC_UNROLL
      for (const auto& of_warp : of_warps) sum += of_warp[tap][lane_index()];
      partials[tap * params.channels] = sum;
    }
    __syncthreads();
  }
}

template <class T, int Taps = 3>
void (*sliding_kernel_of(bool of_weights, int taps))(DepthwiseParams) {
  if constexpr (Taps < 7) {
    if (taps > Taps) return sliding_kernel_of<T, Taps + 2>(of_weights, taps);
  }
  return of_weights ? sliding_gradient<T, Taps> : sliding_forward<T, Taps>;
}

}  // namespace

void (*sliding_kernel(DType type, bool of_weights, int taps))(DepthwiseParams) {
  return type == DType::f16 ? sliding_kernel_of<f16>(of_weights, taps) : sliding_kernel_of<bf16>(of_weights, taps);
}

}  // namespace estoc::detail
