// The coefficients of the Hopper GEMM's cost model. scripts/fit_cost_model.py reads this struct, and rewrites its
// numbers, so each member is a `double` on a line of its own. Those marked "Fixed" are thresholds, or are not reached
// by a sweep, and are left as they are. Times are in SM clocks, unless their names say otherwise.
#pragma once

namespace estoc::detail {

struct CostCoefficients {
  // The device.
  double clock_under_load = 0.9;  // Fixed. As a share of the highest clock.
  double body_sharpness = 4;      // Fixed. The higher, the less that limits which are close get in each other's way.
  double step_sharpness = 6;      // Fixed. The same, for the limits on one K tile.

  // One K tile.
  double narrow_wgmma_per_row = 1.22;      // Of A and B, when a wgmma waits for shared memory.
  double column_scales_per_column = 2.75;  // Promotion, with a scale for each column.
  double block_scales_per_column = 0.245;  // Promotion, with a scale for each block of columns,
  double block_scales_per_block = 3.97;    // and for each such block.
  double odd_width_promotion = 12.4;       // For a wgmma whose width is no multiple of 64.
  double third_consumer = 51.8;            // Three warpgroups share the tensor core less smoothly than two.
  double intake_per_row = 1.62;            // Writing a row of a stage to shared memory, and reading it.
  double intake_per_row_in_step = 1.09;    // The same, in a grid that started together.
  double spare_room_crowding = 0.923;      // Where SMs have room to spare, some get this many more CTAs.
  double exposed_promotion = 171;          // One consumer's wait for a product that it must promote.
  double consumer_latency = 43.9;          // The same, for a consumer that need not wait.
  double load_latency = 2030;              // From memory, which the stages share between them.

  // Between one tile and the next.
  double store_per_element = 0.0587;
  double scaled_store_per_element = 0.0726;
  double gated_store_per_element = 0.08;       // Fixed. Added for SwiGLU or an FP8 output.
  double whole_width_store_per_column = 4.41;  // FP8 in one half, of which nothing is stored before the mainloop ends.

  // L2. Requests for one line from neighbouring SMs merge if they are close in time.
  double neighbours = 18.7;             // The SMs whose requests can merge.
  double merging_in_step = 0.885;       // The share that does: in a grid that started together,
  double merging_in_waves = 0.669;      // over several waves,
  double merging_with_split = 0.233;    // under split-K,
  double merging_otherwise = 0.703;     // and in one wave that started unevenly.
  double common_rows_unmerged = 0.283;  // The share that remains of rows that every CTA reads.
  double multicast_saving = 0.33;       // For each further CTA that shares a load.
  double l2_bytes_per_clock = 27.9;     // For each SM.

  // Memory.
  double memory_slowdown = 1.02;        // Over the time at its peak rate.
  double uneven_sms_slowdown = 0.0237;  // For each share by which the busiest SM exceeds the average.
  double crowded_slowdown = 0.0835;     // Where clusters of the smallest CTAs pile up on some SMs,
  double crowded_below_fill = 0.687;    // Fixed. which they do in a grid that fills less of the GPU than this.

  // The last tile.
  double last_store_per_element = 0.0894;
  double split_per_part = 70.3;
  double split_per_element = 0.306;  // That is sent through DSMEM.
  double stream_k_base = 6260;
  double stream_k_per_element = 0.104;  // Of each part.

  // The start.
  double launch_microseconds = 1.2;
  double multicast_launch_microseconds = 1.47;
  double lone_start_microseconds = 1.44;         // For a grid that waits for the GPU to empty.
  double late_start_microseconds = 0.343;        // For one that does not fit beside the previous grid:
  double late_from_fill = 0.5;                   // from this fill on,
  double large_clusters_late_from_fill = 0.435;  // or this one in clusters of over two,
  double late_ramp = 0.0408;                     // and fully so this much further on.
  double straggler_microseconds = 0.506;         // For one that nearly fits:
  double stragglers_below_fill = 0.878;          // below this fill,
  double straggler_ramp = 0.151;                 // fully so this much lower,
  double straggler_memory_microseconds = 3.17;   // and if its loads take at least this long.
  double doubling_up_microseconds = 0.0943;      // For small CTAs that double up on the SMs that were left empty,
  double doubling_up_from = 0.497;               // Fixed. from this many CTAs an SM
  double doubling_up_until = 0.75;               // Fixed. to this many.
};

}  // namespace estoc::detail
