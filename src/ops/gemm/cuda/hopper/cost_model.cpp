// Each term is a mechanism seen in profiles. The coefficients are fitted to sweeps of every candidate over random
// shapes on an H100 (docs/planner.md), and the device's own figures scale them.
#include "ops/gemm/cuda/hopper/cost_model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/gemm/cuda/hopper/memory_plan.hpp"

namespace estoc::detail {
namespace {

double ramp(double value, double width) { return std::clamp(value / width, 0.0, 1.0); }

class Estimate {
 public:
  Estimate(const GemmProblem& problem, const HopperInstance& instance, const WorkDivision& work, const Pricing& pricing)
      : problem_(problem),
        config_(instance.config),
        stages_(instance.stages),
        work_(work),
        gpu_(pricing.gpu),
        c_(pricing.coefficients) {}

  [[nodiscard]] double microseconds() const {
    const double clocks_per_microsecond = c_.clock_under_load * 1e-6 * gpu_.clock_hertz;
    const double memory = memory_microseconds();
    const double body = bottleneck(
        c_.body_sharpness, {compute() / clocks_per_microsecond, l2() / clocks_per_microsecond,
                            hot_lines() / clocks_per_microsecond, partial_stores() / clocks_per_microsecond, memory});
    return start_microseconds(memory) + body + tail() / clocks_per_microsecond;
  }

 private:
  [[nodiscard]] double area() const { return config_.tile_m * config_.tile_n; }
  [[nodiscard]] double depth() const { return config_.depth_bytes / 128.0; }
  /// A row of A's stage, as a share of one of B's.
  [[nodiscard]] double a_share() const { return static_cast<double>(config_.a_depth_bytes()) / config_.depth_bytes; }
  [[nodiscard]] double rows_inside() const { return static_cast<double>(min(config_.tile_m, problem_.m)); }
  [[nodiscard]] double columns_inside() const { return static_cast<double>(min(config_.tile_n, problem_.n)); }
  [[nodiscard]] double ctas_per_sm() const { return work_.fill * config_.ctas_per_sm; }
  /// CTAs on the busiest SM.
  [[nodiscard]] double resident() const { return std::ceil(ctas_per_sm() - 1e-9); }
  [[nodiscard]] bool in_step() const { return starts_alone(config_, work_); }

  /// K tiles that the busiest CTA multiplies, and that all of them do.
  [[nodiscard]] double steps() const {
    const std::int64_t part = work_.whole_tiles < work_.tiles ? ceil_div(work_.k_tiles, work_.parts) : 0;
    const std::int64_t parts = work_.slices > 1 ? ceil_div(work_.work_tiles, work_.clusters) : 1;
    return static_cast<double>(ceil_div(work_.whole_tiles, work_.clusters) * work_.k_tiles + parts * part);
  }
  [[nodiscard]] double all_steps() const {
    return static_cast<double>(work_.tiles) * static_cast<double>(work_.k_tiles) * config_.cluster_ctas();
  }

  /// One consumer's wgmmas for one K tile. Narrow ones wait for shared memory.
  [[nodiscard]] double product() const {
    return depth() * config_.halves() * (config_.sparse ? c_.sparse_product_share : 1) *
           std::max(2.0 * config_.mma_n(), c_.narrow_wgmma_per_row * ((config_.widens() ? 0 : 64) + config_.mma_n()));
  }

  /// Promotion takes register bandwidth from the tensor core.
  [[nodiscard]] double promotion() const {
    if (!config_.scaled()) return config_.promotes() ? c_.widened_promotion_per_column * depth() * config_.tile_n : 0;
    const int groups = config_.tile_n / config_.b_scale_group();
    const double per_tile = config_.b_scale_group() == 1
                                ? c_.column_scales_per_column * config_.tile_n
                                : c_.block_scales_per_column * config_.tile_n + c_.block_scales_per_block * groups;
    return per_tile + (config_.mma_n() % 64 == 0 ? 0 : c_.odd_width_promotion * config_.halves() * config_.halves());
  }

  /// An MN-major operand has no map for its edge, and TMA is slow to fill with zeros.
  [[nodiscard]] double rows_loaded(arch::Major major, double inside, int tile) const {
    return inside + (major == arch::Major::mn ? c_.zero_fill_per_row * (tile - inside) : 0);
  }

  /// One consumer's, for one K tile.
  [[nodiscard]] double widening() const {
    if (!config_.widens()) return 0;
    const double whole_groups = config_.k_warpgroups > 1 ? c_.sliced_widening_share : 1;
    const double share = config_.promotes()                                          ? c_.fp8_widening_share
                         : config_.code_bits == 8                                    ? c_.byte_widening_share
                         : problem_.a.columns.uniform_over(coarse_group, problem_.k) ? whole_groups
                                                                                     : c_.fp4_widening_share;
    return c_.widening_per_code * share * 64 * config_.tile_k();
  }

  /// What a consumer of prepacked weights does between its products.
  [[nodiscard]] double preparation() const {
    if (!config_.prepacked()) return 0;
    return c_.prepacked_k_tile_latency + c_.lone_widening_slowdown * widening() / config_.k_warpgroups +
           (config_.promotes() ? c_.exposed_widened_promotion_per_column * depth() * config_.tile_n : 0);
  }

  /// What the ordinary units spend on one K tile's operands.
  [[nodiscard]] double conversion() const {
    if (config_.widens()) return config_.consumers() * widening();
    return config_.quantizes ? c_.quantizing_per_row * round_up(min(config_.tile_n, problem_.n), 4) : 0;
  }

  [[nodiscard]] double step() const {
    const double tensor_core =
        config_.consumers() * (product() + promotion() + c_.widening_beside_products * widening()) +
        (config_.consumers() == 3 ? c_.third_consumer : 0);
    // Each row of a stage is written to shared memory, and then read from it.
    const double intake = depth() * (in_step() ? c_.intake_per_row_in_step : c_.intake_per_row) *
                          ((config_.prepacked() ? c_.prepacked_intake_share : 1) * a_share() *
                               rows_loaded(config_.a_major, rows_inside(), config_.tile_m) +
                           rows_loaded(config_.b_major, columns_inside(), config_.tile_n));
    // Where an SM has room to spare, some SMs get more than their share.
    const double crowding = config_.prepacked() ? c_.prepacked_crowding : c_.spare_room_crowding;
    const double sharers = resident() + (resident() < config_.ctas_per_sm ? crowding * min(ctas_per_sm(), 1) : 0);
    const bool waits_for_products = config_.scaled() && config_.mainloop != Fp8Mainloop::double_buffered;
    const double one_consumer = product() + preparation() +
                                (waits_for_products ? c_.exposed_promotion * config_.halves() : c_.consumer_latency);
    const double load_latency = c_.load_latency / stages_;
    const bool gathers =
        config_.scaled() && config_.a_scale_group() == 1 && problem_.a.scales.present() && problem_.a.rows.block != 1;
    return bottleneck(c_.step_sharpness,
                      {sharers * std::max({tensor_core, intake, conversion()}), one_consumer, load_latency}) +
           (gathers ? c_.gathered_scale_per_row * config_.tile_m : 0);
  }

  [[nodiscard]] double compute() const {
    const double store =
        area() * resident() *
            ((config_.scaled() ? c_.scaled_store_per_element : c_.store_per_element) +
             (config_.gated_or_quantized ? c_.gated_store_per_element : 0)) +
        (config_.scaled() && config_.halves() == 1 ? c_.whole_width_store_per_column * config_.tile_n : 0);
    return steps() * step() +
           static_cast<double>(ceil_div(work_.work_tiles, work_.clusters) - 1) * (store + c_.tile_latency) +
           static_cast<double>(ceil_div(work_.work_tiles, work_.clusters)) * slow_store();
  }

  [[nodiscard]] std::int64_t output_width() const { return config_.swapped ? problem_.m : problem_.n; }
  [[nodiscard]] bool stores_from_registers() const {
    const int bytes = size_of(problem_.d.type);
    return output_width() * bytes % 16 != 0 || (bytes > 2 && config_.swapped);
  }

  /// What a tile's store takes beyond one of 16-bit elements by TMA.
  [[nodiscard]] double slow_store() const {
    const bool wide = size_of(problem_.d.type) > 2;
    const double per_element = !stores_from_registers()  ? (wide ? c_.wide_store_per_element : 0)
                               : config_.swapped         ? c_.swapped_store_per_element
                               : output_width() % 2 == 0 ? c_.paired_store_per_element
                                                         : c_.single_store_per_element;
    return per_element * resident() * rows_inside() * columns_inside();
  }

  /// Requests for one line from neighbouring SMs merge if they are close in time, and multicast merges them for
  /// certain.
  [[nodiscard]] double l2() const {
    const auto parts = static_cast<double>(work_.first_wave_parts());
    const double neighbours = std::clamp(c_.neighbours * resident() / (config_.cluster_ctas() * parts), 1.0,
                                         static_cast<double>(work_.tiles));
    const double tile_rows =
        min(min(work_.tile_rows, neighbours),
            max(band_height(config_, work_), neighbours / static_cast<double>(work_.tile_columns)));
    const double tile_columns = min(work_.tile_columns, neighbours / tile_rows);
    const double merging = in_step()                           ? c_.merging_in_step
                           : work_.work_tiles > work_.capacity ? c_.merging_in_waves
                           : work_.split > 1                   ? c_.merging_with_split
                                                               : c_.merging_otherwise;
    const auto rows_fetched = [&](std::int64_t extent, std::int64_t tiles, double distinct, int ctas, int sharers) {
      // What every CTA reads merges best.
      const double unmerged = (1 - merging * (1 - distinct / neighbours)) * (tiles == 1 ? c_.common_rows_unmerged : 1);
      return static_cast<double>(extent) / static_cast<double>(tiles * ctas) * unmerged /
             (1 + (work_.slices > 1 ? c_.sliced_multicast_saving : c_.multicast_saving) * (sharers - 1));
    };
    const double rows =
        a_share() * rows_fetched(problem_.m, work_.tile_rows, tile_rows, config_.cluster_m, config_.cluster_n) +
        rows_fetched(problem_.n, work_.tile_columns, tile_columns, config_.cluster_n, config_.cluster_m);
    const bool mn_major = config_.a_major == arch::Major::mn || config_.b_major == arch::Major::mn;
    const double slowdown =
        1 + (mn_major ? c_.mn_major_l2_slowdown : 0) + (work_.slices > 1 ? c_.sliced_l2_slowdown : 0);
    return slowdown * all_steps() * rows * config_.depth_bytes / (c_.l2_bytes_per_clock * gpu_.sm_count);
  }

  /// L2 serves the reads of one line in turn, and each cluster down a column of tiles reads the same lines of B.
  /// Those of the first wave ask together, and their requests merge.
  [[nodiscard]] double hot_lines() const {
    return c_.hot_line_per_read *
           static_cast<double>(max(max(work_.tile_rows, work_.tile_columns) - work_.capacity, 0));
  }

  /// L2 is slow to write part of a sector. A store from registers covers 8 neighbouring elements of a row of D, or
  /// every second one of them where they cannot leave in pairs.
  [[nodiscard]] double partial_stores() const {
    constexpr std::int64_t sector = 32, run = 8;
    if (!stores_from_registers()) return 0;
    const std::int64_t bytes = size_of(problem_.d.type);
    const std::int64_t alignment = std::gcd(output_width() * bytes, sector);
    const bool single = !config_.swapped && output_width() % 2 != 0;
    const double sectors = 1 + max(static_cast<double>((single ? run - 1 : run) * bytes - alignment), 0.0) / sector;
    const double whole = !single && run * bytes >= sector ? static_cast<double>(alignment) / sector : 0;
    const double runs =
        static_cast<double>(problem_.batches) * static_cast<double>(problem_.m) * static_cast<double>(problem_.n) / run;
    return c_.partial_sector_store * runs * (single ? 2 : 1) * (sectors - whole) / gpu_.sm_count;
  }

  [[nodiscard]] double output_slowdown() const {
    const std::int64_t run = config_.swapped ? 16 : stores_from_registers() ? 8 : config_.mma_n();
    const double spills = ramp(least_traffic(problem_).d, c_.output_spills_from_bytes);
    return (config_.swapped ? c_.swapped_output_slowdown * spills : 0) +
           split_sectors(problem_.d, run) *
               (stores_from_registers() ? c_.register_split_sector_slowdown : c_.split_sector_slowdown);
  }

  [[nodiscard]] double memory_microseconds() const {
    const double unevenness = resident() * steps() / (all_steps() / gpu_.sm_count) - 1;
    // Clusters of the smallest CTAs pile up on some SMs, if the grid leaves most of the room empty.
    const bool crowded = config_.ctas_per_sm > 3 && work_.cluster_ctas > 1 && work_.fill < c_.crowded_below_fill;
    const Traffic traffic = least_traffic(problem_);
    const auto weighted = [&](double bytes, const Matrix& by_k, arch::Major major) {
      const std::int64_t pitch =
          (major == arch::Major::k ? by_k.row_stride : by_k.column_stride) * size_in_bits(by_k.type) / 8;
      return bytes * (1 + (major == arch::Major::mn ? c_.mn_major_slowdown : 0) +
                      (pitch % 128 != 0 ? c_.unaligned_line_slowdown : 0));
    };
    const double bytes = weighted(traffic.a, problem_.a.values, config_.a_major) +
                         weighted(traffic.b, problem_.b.values.transposed(), config_.b_major) +
                         traffic.d * (1 + output_slowdown()) +
                         (config_.prepacked() && config_.a_depth_bytes() < 128 ? c_.short_row_slowdown * traffic.a : 0);
    return c_.memory_slowdown * 1e6 * bytes / gpu_.memory_bytes_per_second *
           (1 + c_.uneven_sms_slowdown * max(unevenness, 0) + (crowded ? c_.crowded_slowdown : 0));
  }

  /// Adding up the parts of the last tile, and storing it.
  [[nodiscard]] double tail() const {
    const auto parts = static_cast<double>(work_.parts);
    double clocks = c_.last_store_per_element * rows_inside() * columns_inside();
    if (work_.split > 1)
      clocks += c_.split_per_part * parts + c_.split_per_element * resident() * area() * (1 - 1 / parts);
    if (config_.prepacked() && work_.slices > 1) clocks += c_.prepacked_slice_latency;
    if (work_.streamed_tiles() > 0) clocks += c_.stream_k_base + c_.stream_k_per_element * area() * parts;
    return clocks;
  }

  /// A grid that fits beside the previous one starts early. One that nearly fits fares worst: its last CTAs start
  /// late and cold, and their loads queue behind all the others'.
  [[nodiscard]] double start_microseconds(double memory) const {
    const double launch =
        (config_.cluster_ctas() > 1 ? c_.multicast_launch_microseconds : c_.launch_microseconds) +
        (config_.prepacked() ? c_.prepacked_launch_microseconds + c_.prepacked_late_start_microseconds * work_.fill
                             : 0);
    if (in_step()) return launch + c_.lone_start_microseconds;
    const double late = ramp(
        work_.fill - (work_.cluster_ctas > 2 ? c_.large_clusters_late_from_fill : c_.late_from_fill), c_.late_ramp);
    const double stragglers = std::min(late, ramp(c_.stragglers_below_fill - work_.fill, c_.straggler_ramp)) *
                              ramp(memory, c_.straggler_memory_microseconds);
    // Small CTAs on a little over half the SMs double up on those that the previous grid left empty.
    const bool doubles_up = config_.ctas_per_sm > 1 && work_.cluster_ctas == 1 && ctas_per_sm() > c_.doubling_up_from &&
                            ctas_per_sm() < c_.doubling_up_until;
    return launch + c_.late_start_microseconds * late + c_.straggler_microseconds * stragglers +
           (doubles_up ? c_.doubling_up_microseconds : 0) + c_.cold_cta_microseconds * max(ctas_per_sm() - 2, 0);
  }

  const GemmProblem& problem_;
  const HopperGemmConfig& config_;
  int stages_;
  const WorkDivision& work_;
  const GpuInfo& gpu_;
  const CostCoefficients& c_;
};

}  // namespace

double estimate_microseconds(const GemmProblem& problem, const HopperInstance& instance, const WorkDivision& work,
                             const Pricing& pricing) {
  return Estimate(problem, instance, work, pricing).microseconds();
}

}  // namespace estoc::detail
