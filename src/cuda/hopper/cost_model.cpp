// Each term is a mechanism seen in profiles. The constants are in SM clocks unless they say otherwise, and are fitted
// to sweeps of every candidate over random shapes on an H100 (docs/planner.md); the device's figures scale them.
#include "cuda/hopper/cost_model.hpp"

#include <algorithm>
#include <cmath>
#include <initializer_list>

#include "cuda/hopper/memory_plan.hpp"

namespace estoc::detail {
namespace {

/// A little above the largest: limits that are close to one another get in each other's way.
double bottleneck(double sharpness, std::initializer_list<double> limits) {
  double sum = 0;
  for (const double limit : limits) sum += std::pow(limit, sharpness);
  return std::pow(sum, 1 / sharpness);
}

double ramp(double value, double width) { return std::clamp(value / width, 0.0, 1.0); }

class Estimate {
 public:
  Estimate(const GemmProblem& problem, const HopperGemmConfig& config, int stages, const WorkDivision& work,
           const GpuInfo& gpu)
      : problem_(problem), config_(config), stages_(stages), work_(work), gpu_(gpu) {}

  [[nodiscard]] double microseconds() const {
    const double clocks_per_microsecond = 0.9e-6 * gpu_.clock_hertz;  // Under load.
    const double memory = memory_microseconds();
    const double body = bottleneck(4, {compute() / clocks_per_microsecond, l2() / clocks_per_microsecond, memory});
    return start_microseconds(memory) + body + tail() / clocks_per_microsecond;
  }

 private:
  [[nodiscard]] double area() const { return config_.tile_m * config_.tile_n; }
  [[nodiscard]] double depth() const { return config_.depth_bytes / 128.0; }
  [[nodiscard]] double rows_inside() const { return static_cast<double>(min(config_.tile_m, problem_.m)); }
  [[nodiscard]] double columns_inside() const { return static_cast<double>(min(config_.tile_n, problem_.n)); }
  [[nodiscard]] double blocks_per_sm() const { return work_.fill * config_.blocks_per_sm; }
  /// Blocks on the busiest SM.
  [[nodiscard]] double resident() const { return std::ceil(blocks_per_sm() - 1e-9); }
  [[nodiscard]] bool in_step() const { return starts_alone(config_, work_); }

  /// K blocks that the busiest block multiplies, and that all of them do.
  [[nodiscard]] double steps() const {
    const std::int64_t part = work_.whole_tiles < work_.tiles ? ceil_div(work_.blocks, work_.parts) : 0;
    return static_cast<double>(ceil_div(work_.whole_tiles, work_.clusters) * work_.blocks + part);
  }
  [[nodiscard]] double all_steps() const {
    return static_cast<double>(work_.tiles) * static_cast<double>(work_.blocks) * config_.cluster_blocks();
  }

  /// One consumer's wgmmas for one K block. Narrow ones wait for shared memory.
  [[nodiscard]] double product() const {
    return depth() * config_.passes * std::max(2.0 * config_.mma_n(), 1.22 * (64 + config_.mma_n()));
  }

  /// Scaling takes register bandwidth from the tensor core.
  [[nodiscard]] double scaling() const {
    if (!config_.scaled()) return 0;
    const int groups = config_.tile_n / config_.b_scale_group();
    const double per_sum =
        config_.b_scale_group() == 1 ? 2.75 * config_.tile_n : 0.245 * config_.tile_n + 3.97 * groups;
    return per_sum + (config_.mma_n() % 64 == 0 ? 0 : 12.4 * config_.passes * config_.passes);
  }

  [[nodiscard]] double step() const {
    const double tensor_core = config_.consumers() * (product() + scaling()) + (config_.consumers() == 3 ? 51.8 : 0);
    // Each row of a stage is written to shared memory, and then read from it.
    const double intake = depth() * (in_step() ? 1.09 : 1.62) * (rows_inside() + columns_inside());
    // Where an SM has room to spare, some SMs get more than their share.
    const double sharers = resident() + (resident() < config_.blocks_per_sm ? 0.923 * min(blocks_per_sm(), 1) : 0);
    const bool waits_for_products = config_.scaled() && config_.partials == 1;
    const double one_consumer = product() + (waits_for_products ? 171 * config_.passes : 43.9);
    const double load_latency = 2030.0 / stages_;
    return bottleneck(6, {sharers * std::max(tensor_core, intake), one_consumer, load_latency});
  }

  [[nodiscard]] double compute() const {
    const double store =
        area() * resident() * ((config_.scaled() ? 0.0726 : 0.0587) + (config_.mixes_columns ? 0.08 : 0)) +
        (config_.scaled() && config_.passes == 1 ? 4.41 * config_.tile_n : 0);
    return steps() * step() + static_cast<double>(ceil_div(work_.jobs, work_.clusters) - 1) * store;
  }

  /// Requests for one line from neighbouring SMs merge if they are close in time, and multicast merges them for
  /// certain.
  [[nodiscard]] double l2() const {
    const auto parts = static_cast<double>(work_.first_wave_parts());
    const double neighbours =
        std::clamp(18.7 * resident() / (config_.cluster_blocks() * parts), 1.0, static_cast<double>(work_.tiles));
    const double tile_rows =
        min(min(work_.tile_rows, neighbours),
            max(band_height(config_, work_), neighbours / static_cast<double>(work_.tile_columns)));
    const double tile_columns = min(work_.tile_columns, neighbours / tile_rows);
    const double merging = in_step() ? 0.885 : work_.jobs > work_.capacity ? 0.669 : work_.split > 1 ? 0.233 : 0.703;
    const auto rows_fetched = [&](std::int64_t extent, std::int64_t tiles, double distinct, int blocks, int sharers) {
      // What every block reads merges best.
      const double unmerged = (1 - merging * (1 - distinct / neighbours)) * (tiles == 1 ? 0.283 : 1);
      return static_cast<double>(extent) / static_cast<double>(tiles * blocks) * unmerged / (1 + 0.33 * (sharers - 1));
    };
    const double rows =
        rows_fetched(problem_.m, work_.tile_rows, tile_rows, config_.cluster_m, config_.cluster_n) +
        rows_fetched(problem_.n, work_.tile_columns, tile_columns, config_.cluster_n, config_.cluster_m);
    return all_steps() * rows * config_.depth_bytes / (27.9 * gpu_.sm_count);
  }

  [[nodiscard]] double memory_microseconds() const {
    const double unevenness = resident() * steps() / (all_steps() / gpu_.sm_count) - 1;
    // Clusters of the smallest blocks pile up on some SMs, if the grid leaves most of the room empty.
    const bool crowded = config_.blocks_per_sm > 3 && work_.cluster_blocks > 1 && work_.fill < 0.687;
    return 1.02e6 * least_traffic(problem_).total() / gpu_.memory_bytes_per_second *
           (1 + 0.0237 * max(unevenness, 0) + (crowded ? 0.0835 : 0));
  }

  /// Adding up the parts of the last tile, and storing it.
  [[nodiscard]] double tail() const {
    const auto parts = static_cast<double>(work_.parts);
    double clocks = 0.0894 * rows_inside() * columns_inside();
    if (work_.split > 1) clocks += 70.3 * parts + 0.306 * resident() * area() * (1 - 1 / parts);
    if (work_.streamed_tiles() > 0) clocks += 6260 + 0.104 * area() * parts;
    return clocks;
  }

  /// A grid that fits beside the previous one starts early. One that nearly fits fares worst: its last blocks start
  /// late and cold, and their loads queue behind all the others'.
  [[nodiscard]] double start_microseconds(double memory) const {
    const double launch = config_.cluster_blocks() > 1 ? 1.47 : 1.2;
    if (in_step()) return launch + 1.44;
    const double late = ramp(work_.fill - (work_.cluster_blocks > 2 ? 0.435 : 0.5), 0.0408);
    const double stragglers = std::min(late, ramp(0.878 - work_.fill, 0.151)) * ramp(memory, 3.17);
    // Small blocks on a little over half the SMs double up on those that the previous grid left empty.
    const bool doubles_up =
        config_.blocks_per_sm > 1 && work_.cluster_blocks == 1 && blocks_per_sm() > 0.497 && blocks_per_sm() < 0.75;
    return launch + 0.343 * late + 0.506 * stragglers + (doubles_up ? 0.0943 : 0);
  }

  const GemmProblem& problem_;
  const HopperGemmConfig& config_;
  int stages_;
  const WorkDivision& work_;
  const GpuInfo& gpu_;
};

}  // namespace

double estimate_microseconds(const GemmProblem& problem, const HopperGemmConfig& config, int stages,
                             const WorkDivision& work, const GpuInfo& gpu) {
  return Estimate(problem, config, stages, work, gpu).microseconds();
}

}  // namespace estoc::detail
