#include <estoc/tile/grid.hpp>

#include "ops/conv/cuda/depthwise/rows.hpp"
#include "ops/conv/cuda/epilogue.hpp"

namespace estoc::detail {
namespace {

ESTOC_DEVICE void store_strip(const DepthwiseParams& params, const ChannelPair (&sums)[strip_outputs],
                              const Digits& first, int pair) {
  const ConvOutput& output = params.output;
  const int count = estoc::min(params.windows[2].outputs - first.values[3], strip_outputs);
  const OutputRow row = output.row_at(first);
  const auto row_of = [&](int i) {
    return OutputRow{row.d + i * output.d.rows.values[3], row.c + i * output.c.rows.values[3]};
  };
  if (output.plain && output.run > 1) {
    ESTOC_UNROLL
    for (int i = 0; i < strip_outputs; ++i) {
      if (i < count) write_run(output, sums[i], row_of(i), 2 * pair);
    }
    return;
  }
  // The rest of the epilogue is long, so it is compiled once, in a loop.
  ESTOC_NO_UNROLL
  for (int i = 0; i < count; ++i) {
    ChannelPair both;
    with_constant<strip_outputs>(i, [&](auto which) {
      ESTOC_UNROLL
      for (int half = 0; half < 2; ++half) arch::pin(both[half] = sums[which.value][half]);
    });
    if (output.run > 1) {
      store_run(output, both, row_of(i), 2 * pair);
      continue;
    }
    ESTOC_NO_UNROLL
    for (int channel = 2 * pair; channel < estoc::min(2 * pair + 2, params.channels); ++channel) {
      float one[] = {channel % 2 == 0 ? both[0] : both[1]};
      store_run(output, one, row_of(i), channel);
    }
  }
}

/// Calls `visit(the digits of a task, this thread's place among the task's pairs)`.
template <class Visit>
ESTOC_DEVICE void for_each_task(const DepthwiseParams& params, Visit visit) {
  arch::wait_for_previous_kernel();
  for_each_index({std::int64_t{params.task_count} * pairs_together}, [&](std::int64_t index, std::int64_t /*y*/,
                                                                         std::int64_t /*z*/) {
    visit(params.tasks.digits_of(static_cast<int>(index / pairs_together)), static_cast<int>(index % pairs_together));
  });
}

template <int Taps, int Stride>
__global__ void __launch_bounds__(depthwise_threads, 2)
    depthwise_forward(const __grid_constant__ DepthwiseParams params) {
  for_each_task(params, [&](const Digits& task, int lane) {
    const int pair = task.values[2] * pairs_together + lane;
    if (2 * pair >= params.channels) return;
    const Quotient plane = divide(task.values[0], params.strips.radices[0]);
    const Digits output{{plane.whole, plane.rest, task.values[3], task.values[1] * strip_outputs}};
    const int row_taps = params.windows[2].taps;
    ChannelPair sums[strip_outputs] = {};
    with_stored_type<float>(params.type, [&]<class T>(T) {
      ESTOC_NO_UNROLL
      for (Digits tap{}; tap.values[1] < params.windows[0].taps;) {
        InputRows<T, Taps, Stride> x(params, output, tap, pair, params.windows[1].dilation);
        PairRows<T, Taps> w(params.other, tap, pair, bits_below(row_taps - tap.values[3]));
        ESTOC_NO_UNROLL
        for (int rows = params.windows[1].taps; rows > 0; --rows, x.go_down(), w.go_down()) {
          if (!x.load_if_inside()) continue;
          w.load();
          ESTOC_UNROLL
          for (int own = 0; own < Taps; ++own) {
            if (tap.values[3] + own >= row_taps) break;
            ESTOC_UNROLL
            for (int i = 0; i < strip_outputs; ++i) add_products(sums[i], x.at(i, own), w[own]);
          }
        }
        if ((tap.values[3] += Taps) >= row_taps) tap = {{0, tap.values[1] + 1, 0, 0}};
      }
    });
    store_strip(params, sums, output, pair);
  });
}

template <int Taps, int Stride>
__global__ void __launch_bounds__(depthwise_threads, 2)
    depthwise_gradient(const __grid_constant__ DepthwiseParams params) {
  for_each_task(params, [&](const Digits& task, int lane) {
    const int slice = task.values[0], pair = task.values[1] * pairs_together + lane, filter_row = task.values[2];
    if (2 * pair >= params.channels) return;
    const Digits tap{
        {0, filter_row / params.windows[1].taps, filter_row % params.windows[1].taps, task.values[3] * Taps}};
    ChannelPair sums[Taps] = {};
    with_stored_type<float>(params.type, [&]<class T>(T) {
      const int end = slice * params.slice_strips +
                      estoc::min(params.slice_strips, params.strip_count - slice * params.slice_strips);
      ESTOC_NO_UNROLL
      for (int next = slice * params.slice_strips; next < end;) {
        const Digits strip = params.strips.digits_of(next);
        const Digits output{{strip.values[0], strip.values[1], strip.values[3], strip.values[2] * strip_outputs}};
        const int outputs = params.windows[2].outputs - output.values[3];
        InputRows<T, Taps, Stride> x(params, output, tap, pair, params.windows[1].stride);
        PairRows<T, strip_outputs> dy(params.other, output, pair, bits_below(outputs));
        const int bottom = next + estoc::min(params.windows[1].outputs - output.values[2], end - next);
        ESTOC_NO_UNROLL
        for (; next < bottom; ++next, x.go_down(), dy.go_down()) {
          if (!x.load_if_inside()) continue;
          dy.load();
          ESTOC_UNROLL
          for (int i = 0; i < strip_outputs; ++i) {
            if (i >= outputs) break;
            ESTOC_UNROLL
            for (int own = 0; own < Taps; ++own) add_products(sums[own], x.at(i, own), dy[i]);
          }
        }
      }
    });
    float* const partials = static_cast<float*>(params.output.d.data) + slice * params.output.slice_stride;
    ESTOC_UNROLL
    for (int index = 0; index < 2 * Taps; ++index) {
      const int own = tap.values[3] + index / 2, channel = 2 * pair + index % 2;
      if (own >= params.windows[2].taps || channel >= params.channels) continue;
      partials[(filter_row * params.windows[2].taps + own) * params.channels + channel] = sums[index / 2][index % 2];
    }
  });
}

template <int Run>
void (*depthwise_kernel_from(bool of_weights, int run))(DepthwiseParams) {
  if constexpr (Run + 1 < std::ssize(tap_runs)) {
    if (run > Run) return depthwise_kernel_from<Run + 1>(of_weights, run);
  }
  constexpr TapRun own = tap_runs[Run];
  return of_weights ? depthwise_gradient<own.taps, own.stride> : depthwise_forward<own.taps, own.stride>;
}

}  // namespace

void (*depthwise_kernel(bool of_weights, int run))(DepthwiseParams) {
  return depthwise_kernel_from<0>(of_weights, run);
}

}  // namespace estoc::detail
