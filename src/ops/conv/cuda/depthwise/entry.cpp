// The depthwise kernels as entries of the manifest.
#include "ops/conv/cuda/depthwise/params.hpp"
#include "ops/conv/cuda/gpu_conv.hpp"

namespace estoc::detail {
namespace {

/// A thread's instructions for one strip and one run of taps: its loads and conversions, and its products.
double run_instructions(const TapRun& run) {
  const int inputs = (strip_outputs - 1) * max(run.stride, 1) + run.taps;
  return 15 + 5 * (inputs + run.taps) + 2 * strip_outputs * run.taps;
}

double row_instructions(const TapRun& run, const Window& row) {
  return ceil_div(row.taps, run.taps) * run_instructions(run);
}

int best_tap_run(const Window& row) {
  int best = 0;
  for (int index = 1; index < std::ssize(tap_runs); ++index) {
    const bool fits = tap_runs[index].stride == row.stride && row.dilation == 1;
    if (fits && row_instructions(tap_runs[index], row) < row_instructions(tap_runs[best], row)) best = index;
  }
  return best;
}

PairTensor in_pairs(const ConvTensor& tensor, std::int64_t outer) {
  const int bytes = size_of(tensor.type);
  return {static_cast<const std::byte*>(tensor.data),
          {{outer * bytes, tensor.space[0] * bytes, tensor.space[1] * bytes, tensor.space[2] * bytes}}};
}

class DepthwiseConv : public GpuConv {
 public:
  DepthwiseConv(DType type, std::string_view name, std::string_view filter)
      : GpuConv(message("sm80_depthwise_", type, '_', name),
                message("FP32 units on ", type, ", for any pass of a ", filter, "; sm_80 and later"), Family::portable,
                type) {}

 protected:
  /// All but the output, and how the work is divided.
  [[nodiscard]] DepthwiseParams params_of(const ConvProblem& phase, const IndexAxes& strips,
                                          const IndexAxes& tasks) const {
    return {.x = in_pairs(phase.x, phase.x.outer),
            .other = phase.pass == ConvPass::weight_gradient ? in_pairs(phase.y, phase.y.outer) : in_pairs(phase.w, 0),
            .type = type(),
            .windows = {window_of(phase.axes[0]), window_of(phase.axes[1]), window_of(phase.axes[2])},
            .channels = static_cast<int>(phase.groups),
            .strips = strips.numbering(),
            .strip_count = static_cast<int>(strips.count()),
            .tasks = tasks.numbering(),
            .task_count = static_cast<int>(tasks.count())};
  }

  /// `tasks` is a bound on their number.
  static std::string size_refusal(const ConvProblem& phase, std::int64_t tasks) {
    const ConvTensor& other = phase.pass == ConvPass::forward ? phase.w : phase.y;
    constexpr std::int64_t farthest = 1 << 26;  // A step along a strip has 32 bits.
    if (max(phase.x.space[2] * window_of(phase.axes[2]).stride, std::abs(other.space[2])) > farthest) {
      return message("neighbouring outputs' inputs may lie at most ", farthest, " elements apart");
    }
    constexpr std::int64_t most = 1 << 30;
    return tasks > most ? message("the problem has ", tasks, " strips, but the most is ", most) : "";
  }

 private:
  [[nodiscard]] bool serves(const ConvProblem& problem) const override {
    return problem.channels == 1 && problem.filters == 1;
  }

  /// The kernels take the groups as the channels of one.
  void copy_operands(ConvProblem& problem, ConvQueue& queue) const override {
    const auto align_groups = [&](ConvTensor& tensor, TensorExtents extents) {
      std::swap(extents.groups, extents.channels);
      tensor.channel = std::exchange(tensor.group, 0);
      if (extents.sites[0] == 1) tensor.outer = 0;
      // A last pair would otherwise end outside the tensor.
      problem.groups % 2 == 0 ? queue.align(tensor, extents) : queue.copy(tensor, extents);
    };
    if (problem.pass != ConvPass::input_gradient) align_groups(problem.x, TensorExtents::of_x(problem));
    if (problem.pass != ConvPass::forward) align_groups(problem.y, TensorExtents::of_y(problem));
    if (problem.pass != ConvPass::weight_gradient) align_groups(problem.w, TensorExtents::of_w(problem));
  }
};

class DirectDepthwise final : public DepthwiseConv {
 public:
  explicit DirectDepthwise(DType type) : DepthwiseConv(type, "direct", "depthwise filter") {}

 private:
  [[nodiscard]] std::string phase_refusal(const ConvProblem& phase) const override {
    return size_refusal(phase, strips_of(phase).count() * pair_runs(phase));
  }

  void queue_phase(const ConvProblem& phase, const Schedule& /*schedule*/, ConvQueue& queue) const override {
    const bool of_weights = phase.pass == ConvPass::weight_gradient;
    const Window row = window_of(phase.axes[2]);
    const int run = best_tap_run(row);
    const IndexAxes strips = strips_of(phase);
    const std::int64_t filter_rows = phase.taps() / row.taps, runs = ceil_div(row.taps, tap_runs[run].taps);

    // Enough slices to fill the GPU with threads, if each then has a few strips.
    constexpr std::int64_t threads_per_sm = 2 * depthwise_threads, least_strips = 4;
    const std::int64_t wanted = queue.sms() * threads_per_sm / (pair_runs(phase) * filter_rows * runs * pairs_together);
    const std::int64_t slice_strips = max(ceil_div(strips.count(), max(wanted, 1)), least_strips);
    const auto slices = static_cast<int>(ceil_div(strips.count(), slice_strips));
    const IndexAxes tasks =
        of_weights
            ? IndexAxes{{slices, pair_runs(phase), filter_rows, runs}}
            : IndexAxes{{phase.images * strips.extents[1], strips.extents[2], pair_runs(phase), strips.extents[3]}};
    DepthwiseParams params = params_of(phase, strips, tasks);
    params.slice_strips = static_cast<int>(slice_strips);
    params.output = of_weights ? queue.partial_sums(phase, slices) : output_of(phase);
    // An SM issues an instruction for 128 threads in a clock, but these wait for their loads half of the time.
    const auto threads = static_cast<double>(strips.count() * pair_runs(phase) * pairs_together);
    const double clocks =
        threads * static_cast<double>(filter_rows) * row_instructions(tap_runs[run], row) / 64 / queue.sms();
    queue.launch(
        depthwise_kernel(of_weights, run), params,
        {.grid = queue.grid_for(tasks.count() * pairs_together, depthwise_threads), .block = {depthwise_threads}},
        clocks, phase.bytes());
    if (of_weights) queue.add_slices(phase, params.output, slices);
  }

  static IndexAxes strips_of(const ConvProblem& phase) {
    return {{phase.images, phase.axes[0].output, ceil_div(phase.axes[2].output, strip_outputs), phase.axes[1].output}};
  }
  static std::int64_t pair_runs(const ConvProblem& phase) { return ceil_div(phase.groups, 2 * pairs_together); }
};

class SlidingDepthwise final : public DepthwiseConv {
 public:
  explicit SlidingDepthwise(DType type) : DepthwiseConv(type, "sliding", "square depthwise filter of 3, 5 or 7") {}

 private:
  static constexpr int warps = sliding_threads / 32, ctas_per_sm = 3;

  [[nodiscard]] std::string phase_refusal(const ConvProblem& phase) const override {
    const auto& [depth, rows, columns] = phase.axes;
    const bool is_dense = rows.stride == 1 && columns.stride == 1 && rows.dilation == 1 && columns.dilation == 1;
    if (!is_trivial(depth) || !is_dense || rows.filter != columns.filter ||
        (rows.filter != 3 && rows.filter != 5 && rows.filter != 7)) {
      return "the filter must be 3x3, 5x5 or 7x7, with no stride or dilation";
    }
    if (columns.output < sliding_outputs)
      return message("a row has ", columns.output, " outputs, but it must have at least ", sliding_outputs);
    if (phase.pass == ConvPass::forward &&
        (phase.c.present() || phase.activation != Activation::none || phase.y.type != type()))
      return "it takes no c and no activation, and the output must have the input's type";
    return size_refusal(phase, strips_of(phase, 1).count() * channel_runs(phase));
  }

  void queue_phase(const ConvProblem& phase, const Schedule& /*schedule*/, ConvQueue& queue) const override {
    const bool of_weights = phase.pass == ConvPass::weight_gradient;
    const auto taps = static_cast<int>(phase.axes[2].filter);
    const std::int64_t resident = std::int64_t{queue.sms()} * ctas_per_sm * warps, height = phase.axes[1].output;
    // Bands are as high as they can be while the GPU is full, since each loads its halo and its weights.
    const std::int64_t bands = ceil_div(resident, strips_of(phase, height).count() * channel_runs(phase));
    const std::int64_t band_rows = ceil_div(height, min(bands, ceil_div(height, 2)));
    const IndexAxes strips = strips_of(phase, band_rows);
    const std::int64_t slice_strips =
        round_up(ceil_div(strips.count(), max(resident / warps / channel_runs(phase), 1)), warps);
    const auto slices = static_cast<int>(ceil_div(strips.count(), slice_strips));
    const IndexAxes tasks{{of_weights ? slices : strips.count(), 1, 1, channel_runs(phase)}};
    DepthwiseParams params = params_of(phase, strips, tasks);
    params.slice_strips = static_cast<int>(slice_strips);
    params.band_rows = static_cast<int>(band_rows);
    params.output = of_weights ? queue.partial_sums(phase, slices) : output_of(phase);

    constexpr double per_row = 130, load_latency = 700;
    const auto input_rows = static_cast<double>(band_rows + taps - 1);
    const double band = static_cast<double>(band_rows * sliding_outputs * taps * taps) + per_row * input_rows;
    const auto rounds = static_cast<double>(ceil_div(strips.count() * channel_runs(phase), resident));
    queue.launch(sliding_kernel(type(), of_weights, taps), params,
                 {.grid = queue.grid_for(tasks.count(), of_weights ? 1 : warps),
                  .block = {sliding_threads},
                  .shared_bytes = of_weights ? sliding_threads * taps * taps * static_cast<int>(sizeof(float)) : 0},
                 rounds * max(ctas_per_sm * band, load_latency * input_rows), phase.bytes());
    if (of_weights) queue.add_slices(phase, params.output, slices);
  }

  static IndexAxes strips_of(const ConvProblem& phase, std::int64_t band_rows) {
    return {
        {phase.images, 1, ceil_div(phase.axes[1].output, band_rows), ceil_div(phase.axes[2].output, sliding_outputs)}};
  }
  static std::int64_t channel_runs(const ConvProblem& phase) { return ceil_div(phase.groups, 32); }
};

}  // namespace

void add_depthwise_conv(Manifest& manifest) {
  for (const DType type : {DType::bf16, DType::f16, DType::f32}) manifest.add<DirectDepthwise>(type);
  for (const DType type : {DType::bf16, DType::f16}) manifest.add<SlidingDepthwise>(type);
}

}  // namespace estoc::detail
