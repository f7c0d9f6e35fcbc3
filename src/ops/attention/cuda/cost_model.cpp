#include "ops/attention/cuda/cost_model.hpp"

#include <cmath>

#include "ops/attention/cuda/tiling.hpp"

namespace estoc::detail {
namespace {

constexpr double launch_microseconds = 2.5;
constexpr double cluster_merge_microseconds = 0.8;
constexpr double cluster_wave_microseconds = 3;  // A cluster starts only when a whole one has room.
constexpr double cluster_unevenness = 0.015;     // For each further CTA, where no later wave evens the SMs out.
constexpr double second_kernel_microseconds = 3.2;
constexpr double slice_microseconds = 0.008;  // That kernel's, for each slice of 128 values.
constexpr double stream_k_search_microseconds = 1.5;
/// The chance that one sequence is as long as its array allows, and the others are short.
constexpr double chance_of_straggler = 0.1;

double mean_length(const Sequences& tokens) {
  const bool packed = tokens.form == Sequences::Form::packed;
  return static_cast<double>(tokens.capacity) / static_cast<double>(packed ? max(tokens.count, 1) : 1);
}

/// How many of the two sides, queries and keys, may differ in length between sequences.
int unknown_lengths(const AttentionProblem& problem) {
  if (!problem.has_lengths_on_device() || problem.queries.count <= 1) return 0;
  return problem.queries.form == Sequences::Form::packed ? 2 : 1;
}

/// Of an SM, for one step of one CTA.
double step_clocks(const AttentionShape& shape, TensorCore core, int compute_capability, double bytes) {
  constexpr double exponentials_per_clock = 16;
  const double multiplications_per_clock = compute_capability == 90 ? 2048 : compute_capability == 80 ? 1024 : 512;
  const double scores = shape.tile_rows * shape.step_tokens;
  const double products = scores * (shape.head_size + shape.value_size) / multiplications_per_clock;
  const double softmax = scores / exponentials_per_clock;
  // mma.sync has about half of wgmma's rate once its operands have come through ldmatrix. A latent head's warps repeat
  // one another's scores.
  if (core == TensorCore::mma_sync)
    return max(products / (shape.is_latent() ? 0.1 : 0.45) + 0.3 * softmax + 200, bytes / 27);
  if (shape.is_latent()) return 1.4 * products;
  // The softmax overlaps the products, and the more so the more warpgroups there are.
  const double exposed = products > softmax ? 0.2 : 0.1 + 38.0 / (shape.tile_rows - 64);
  return max(products + exposed * softmax + 200, bytes / 34);
}

}  // namespace

AttentionCost::AttentionCost(const AttentionProblem& problem, const AttentionShape& shape, const Tiling& tiling,
                             TensorCore core, int ctas_per_sm)
    : sms_(usable_sms(problem)),
      ctas_per_sm_(ctas_per_sm),
      decodes_(shape.tile_rows == decode_rows && !shape.is_latent()),
      unknown_lengths_(unknown_lengths(problem)) {
  const auto queries = static_cast<std::int64_t>(std::ceil(mean_length(problem.queries)));
  const Band band = problem.band_between(queries, static_cast<std::int64_t>(mean_length(problem.keys)));
  const auto steps_of = [&](TokenRange own) {
    const TokenRange keys = band.keys_of(own);
    return static_cast<double>(
        keys.begin < keys.end ? ceil_div(keys.end, shape.step_tokens) - keys.begin / shape.step_tokens : 0);
  };
  const std::int64_t tokens = tiling.tokens.divisor();
  const std::int64_t sequence_tiles = ceil_div(queries, tokens);
  const std::int64_t samples = min(sequence_tiles, 16);
  for (std::int64_t sample = 0; sample < samples; ++sample) {
    const std::int64_t first = (sequence_tiles - 1) * sample / max(samples - 1, 1) * tokens;
    // On Hopper, warpgroups skip the steps that only later ones see.
    const std::int64_t typical = core == TensorCore::wgmma && shape.tile_rows > 128 ? tokens * 3 / 4 : tokens;
    mean_steps_ += steps_of({first, first + typical}) / static_cast<double>(samples);
    longest_steps_ = max(longest_steps_, steps_of({first, first + tokens}));
  }
  sequence_steps_ = steps_of({0, queries});
  has_short_tiles_ = steps_of({0, tokens}) < longest_steps_;
  const auto sequences = static_cast<double>(max(problem.queries.count, 1));
  tiles_ = sequences * static_cast<double>(sequence_tiles * tiling.head_tiles.divisor());

  const GpuInfo& gpu = gpu_info(problem.device.index);
  const double microseconds_per_clock = 1e6 / (0.87 * gpu.clock_hertz);  // Tensor cores hold it below the highest.
  const double microseconds_per_byte = 1e6 / ((core == TensorCore::wgmma ? 0.92 : 0.90) * gpu.memory_bytes_per_second);
  const auto bytes = static_cast<double>(
      shape.step_tokens * (problem.head_size * size_of(problem.k.first.type) +
                           (shape.is_latent() ? 0 : problem.value_size * size_of(problem.v.first.type))));
  const double padded_bytes = bytes * shape.head_size / static_cast<double>(problem.head_size);
  step_microseconds_ = step_clocks(shape, core, gpu.compute_capability, padded_bytes) * microseconds_per_clock;
  slice_microseconds_ = slice_microseconds * shape.value_size / 128;
  start_microseconds_ = (core == TensorCore::wgmma ? 2200 : 3000.0 / ctas_per_sm) * microseconds_per_clock;
  memory_microseconds_ = bytes * microseconds_per_byte;
  const double distinct_steps = sequences * static_cast<double>(problem.kv_heads) * sequence_steps_;
  reads_from_memory_ = distinct_steps / max(tiles_ * mean_steps_, 1);
  const bool fits_l2 = 2 * distinct_steps * bytes < static_cast<double>(gpu.l2_bytes);
  stream_k_reads_ = reads_from_memory_ * (fits_l2 ? 1 : static_cast<double>(sequence_tiles));
  const auto rows = static_cast<double>(min(tokens, queries) * tiling.heads.divisor());
  piece_microseconds_ = 2 * rows * static_cast<double>(problem.value_size) * sizeof(float) * microseconds_per_byte;
}

double AttentionCost::wave_microseconds(double ctas, double steps) const {
  return max(std::ceil(ctas / sms_) * (steps * step_microseconds_ + start_microseconds_),
             ctas * steps * reads_from_memory_ * memory_microseconds_);
}

double AttentionCost::ordered_microseconds(const Schedule& schedule) const {
  const int pieces = schedule.split * schedule.slices;
  const double ctas = tiles_ * pieces, resident = sms_ * ctas_per_sm_;
  const auto share_of = [&](double steps) { return std::ceil(steps * parts_of_step() / pieces) / parts_of_step(); };
  const double steps = pieces == 1 ? mean_steps_ : share_of(mean_steps_);
  const double whole_waves = std::floor(ctas / resident), longest = wave_microseconds(1, share_of(longest_steps_));
  double time =
      whole_waves * wave_microseconds(resident, steps) + wave_microseconds(ctas - whole_waves * resident, steps);
  // The longest tiles go first, so the short ones fill the last wave.
  if (has_short_tiles_) time = max(ctas / resident * wave_microseconds(resident, steps), longest);
  // Large clusters put two CTAs on some SMs long before every SM has one.
  if (schedule.split > 2) time = max(time, longest * min(ctas / (0.55 * sms_), 2));
  if (ctas <= resident) time *= 1 + cluster_unevenness * (schedule.split - 1);
  time += chance_of_straggler * unknown_lengths_ * longest;
  if (schedule.split > 1)
    time += cluster_merge_microseconds + cluster_wave_microseconds * (std::ceil(ctas / resident) - 1);
  if (schedule.slices > 1)
    time += second_kernel_microseconds + schedule.slices * slice_microseconds_ + ctas * piece_microseconds_;
  return launch_microseconds + time;
}

double AttentionCost::stream_k_microseconds(int ctas) const {
  const double tiles_per_cta = tiles_ / ctas;
  const double per_cta =
      std::ceil(tiles_per_cta * sequence_steps_) * step_microseconds_ + (tiles_per_cta + 1) * start_microseconds_;
  const double time =
      max(ceil_div(ctas, sms_) * per_cta, tiles_ * mean_steps_ * stream_k_reads_ * memory_microseconds_);
  return launch_microseconds + stream_k_search_microseconds + time + second_kernel_microseconds +
         (ctas + min(tiles_, ctas)) * piece_microseconds_ + ctas / max(tiles_, 1) * slice_microseconds_;
}

}  // namespace estoc::detail
