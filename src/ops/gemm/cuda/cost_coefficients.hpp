// The coefficients of the cost models of the GPU's GEMMs. scripts/fit_cost_model.py reads this struct, and rewrites its
// numbers, so each member is a `double` on a line of its own. Those marked "Fixed" are thresholds, or are not reached
// by a sweep, and are left as they are. Times are in SM clocks, unless their names say otherwise.
// The terms of a model overlap and are fitted together, so one alone may be less than its unit could ever take.
#pragma once

namespace estoc::detail {

struct CostCoefficients {
  // The device.
  double clock_under_load = 0.9;  // Fixed. As a share of the highest clock.
  double body_sharpness = 4;      // Fixed. The higher, the less that limits which are close get in each other's way.
  double step_sharpness = 6;      // Fixed. The same, for the limits on one K tile.

  // Hopper: one K tile.
  double narrow_wgmma_per_row = 1.22;      // Of A and B, when a wgmma waits for shared memory.
  double column_scales_per_column = 2.75;  // Promotion, with a scale for each column.
  double block_scales_per_column = 0.245;  // Promotion, with a scale for each block of columns,
  double block_scales_per_block = 3.97;    // and for each such block.
  double odd_width_promotion = 12.4;       // For a wgmma whose width is no multiple of 64.
  double gathered_scale_per_row = 1.2;     // Fixed. For scales of A that TMA cannot load.
  double quantizing_per_row = 70;          // Fixed. It was measured on few shapes.
  double third_consumer = 51.8;            // Three warpgroups share the tensor core less smoothly than two.
  double intake_per_row = 1.62;            // Writing a row of a stage to shared memory, and reading it.
  double intake_per_row_in_step = 1.09;    // The same, in a grid that started together.
  double zero_fill_per_row = 2.97;         // In rows that are loaded, for one past the edge of an MN-major operand.
  double spare_room_crowding = 0.923;      // Where SMs have room to spare, some get this many more CTAs.
  double exposed_promotion = 171;          // One consumer's wait for a product that it must promote.
  double consumer_latency = 43.9;          // The same, for a consumer that need not wait.
  double load_latency = 2030;              // From memory, which the stages share between them.

  // Hopper: prepacked weights.
  double widening_per_code = 0.0391;         // Of 4-bit integers,
  double fp4_widening_share = 1.13;          // times this for FP4, or for groups of under 128,
  double sliced_widening_share = 0.814;      // this if the product is scaled instead,
  double byte_widening_share = 1.18;         // this for 8 bits,
  double fp8_widening_share = 0.573;         // and this to FP8.
  double lone_widening_slowdown = 1.52;      // In a warpgroup with no other to fill its gaps.
  double widening_beside_products = 0.0168;  // The share of it that the tensor core waits for.
  double widened_promotion_per_column = 0.571;
  double exposed_widened_promotion_per_column = 0.903;
  double sparse_product_share = 0.601;  // Of a dense product's time.
  double prepacked_crowding = 0.205;    // In the place of `spare_room_crowding`.
  double prepacked_k_tile_latency = 40.5;
  double prepacked_intake_share = 1.38;   // Of a row of weights, against one that wgmma reads whole.
  double short_row_slowdown = 0.0817;     // Added to the memory's time, if a K tile takes under 128 bytes of each row.
  double prepacked_slice_latency = 1910;  // For K slices, beyond what those of a dense kernel take.
  double prepacked_launch_microseconds = 0.329;
  double prepacked_late_start_microseconds = 0.201;  // For a grid that fills the GPU.

  // Hopper: between one tile and the next.
  double tile_latency = 572;
  double store_per_element = 0.0587;
  double scaled_store_per_element = 0.0726;
  double gated_store_per_element = 0.08;       // Fixed. Added for SwiGLU or an FP8 output.
  double wide_store_per_element = 0.233;       // Added for 32-bit elements,
  double paired_store_per_element = 0.452;     // for pairs that leave from registers,
  double single_store_per_element = 0.599;     // for single elements that do,
  double swapped_store_per_element = 0.184;    // or for those of swap-AB.
  double whole_width_store_per_column = 4.41;  // FP8 in one half, of which nothing is stored before the mainloop ends.

  // Hopper: L2. Requests for one line from neighbouring SMs merge if they are close in time.
  double neighbours = 18.7;               // The SMs whose requests can merge.
  double merging_in_step = 0.885;         // The share that does: in a grid that started together,
  double merging_in_waves = 0.669;        // over several waves,
  double merging_with_split = 0.233;      // under split-K,
  double merging_otherwise = 0.703;       // and in one wave that started unevenly.
  double common_rows_unmerged = 0.283;    // The share that remains of rows that every CTA reads.
  double multicast_saving = 0.33;         // For each further CTA that shares a load.
  double sliced_multicast_saving = 1.11;  // The same for slices, whose requests merge in no other way.
  double mn_major_l2_slowdown = 0.217;    // Added if an operand is MN-major,
  double sliced_l2_slowdown = 0.212;      // and for slices.
  double hot_line_per_read = 8.59;        // Where every tile reads the same few lines.
  double partial_sector_store = 4.3;      // In each SM's share of L2.
  double l2_bytes_per_clock = 27.9;       // For each SM.

  // Hopper: memory.
  double memory_slowdown = 1.02;                  // Over the time at its peak rate.
  double mn_major_slowdown = 0.17;                // Added for an operand that is MN-major,
  double unaligned_line_slowdown = 0.136;         // or whose rows do not start on lines of 128 bytes.
  double split_sector_slowdown = 1.88;            // For D, times the share of its sectors that two TMA stores write,
  double register_split_sector_slowdown = 0.502;  // or two stores from registers.
  double swapped_output_slowdown = 0.208;         // For the short runs of swap-AB, which L2 joins
  double output_spills_from_bytes = 2e+07;        // Fixed. in a D that is much smaller than this.
  double uneven_sms_slowdown = 0.0237;            // For each share by which the busiest SM exceeds the average.
  double crowded_slowdown = 0.0835;               // Where clusters of the smallest CTAs pile up on some SMs,
  double crowded_below_fill = 0.687;  // Fixed. which they do in a grid that fills less of the GPU than this.

  // Hopper: the last tile.
  double last_store_per_element = 0.0894;
  double split_per_part = 70.3;
  double split_per_element = 0.306;  // That is sent through DSMEM.
  double stream_k_base = 6260;
  double stream_k_per_element = 0.104;  // Of each part.

  // Hopper: the start.
  double launch_microseconds = 1.2;
  double multicast_launch_microseconds = 1.47;
  double cold_cta_microseconds = 0.1;      // Fixed. After an ordinary kernel, for each CTA on an SM past the second.
  double lone_start_microseconds = 1.44;   // For a grid that waits for the GPU to empty.
  double late_start_microseconds = 0.343;  // For one that does not fit beside the previous grid:
  double late_from_fill = 0.5;             // from this fill on,
  double large_clusters_late_from_fill = 0.435;  // or this one in clusters of over two,
  double late_ramp = 0.0408;                     // and fully so this much further on.
  double straggler_microseconds = 0.506;         // For one that nearly fits:
  double stragglers_below_fill = 0.878;          // below this fill,
  double straggler_ramp = 0.151;                 // fully so this much lower,
  double straggler_memory_microseconds = 3.17;   // and if its loads take at least this long.
  double doubling_up_microseconds = 0.0943;      // For small CTAs that double up on the SMs that were left empty,
  double doubling_up_from = 0.497;               // Fixed. from this many CTAs an SM
  double doubling_up_until = 0.75;               // Fixed. to this many.

  // Copying an operand first.
  double copy_launch_microseconds = 1.75;
  double copy_slowdown = 1.13;  // Over the time to read and write it at the memory's peak rate.
  double copy_per_element = 0.0297;
  double copy_per_tile = 1190;  // However little of a tile lies inside the operand.

  // Adding K slices.
  double slices_launch_microseconds = 1.51;
  double slices_per_round = 504;  // Of loads, in one thread.
  double slices_per_lane_doubling = 201;
  double slices_per_element = 0.552;
  double slices_per_byte = 0.104;  // Of the partial sums, which are written and then read.

  // The multistage kernel for sm_80.
  double sm80_launch_microseconds = 2.62;
  double sm80_fp32_slowdown = 0.567;        // Over the unit's peak rate, from MN-major tiles,
  double sm80_k_major_fp32_slowdown = 0.7;  // from K-major ones,
  double sm80_f64_slowdown = 0.94;          // in f64,
  double sm80_mma_slowdown = 1.86;          // in other types,
  double sm80_scaled_slowdown = 1.67;       // Fixed. and again with scales.
  double sm80_per_fragment_row = 0.267;
  double sm80_per_fp32_fragment_row = 4.88;
  double sm80_per_loaded_row = 2.41;
  double sm80_per_barrier = 22;
  double sm80_per_stored = 0.295;
  double sm80_per_single_stored = 0.403;  // Added where rows of odd length cannot be stored in pairs.
  double sm80_k_tile_latency = 306;       // In one CTA, which the others on its SM overlap.
  double sm80_l2_bytes_per_clock = 50.2;  // For each SM.
  double sm80_per_tile = 296;
  double sm80_per_batch = 3.29;  // Each CTA's tile scheduler walks through them all.
  double sm80_memory_slowdown = 1.17;
  double sm80_split_sector_slowdown = 2.74;

  // The strided kernel.
  double strided_launch_microseconds = 1.48;
  double strided_sharpness = 1.81;
  double strided_fp32_slowdown = 0.839;       // Over the unit's peak rate.
  double strided_wide_fp32_slowdown = 0.741;  // With 8x8 sums in each thread.
  double strided_f64_slowdown = 0.464;
  double strided_mma_slowdown = 2.85;
  double strided_per_fp32_fragment = 0.0155;   // Reading an element from shared memory for a warp: for the FP32 units,
  double strided_per_half_fragment = 0.00352;  // by ldmatrix,
  double strided_per_fragment_byte = 0.00373;  // or for tf32 and f64.
  double strided_per_vector_byte = 0.0161;     // Loading: by vectors,
  double strided_per_element = 0.0399;         // by elements,
  double strided_per_transposed = 0.0642;      // by elements along K,
  double strided_per_half = 0.027;             // or through registers.
  double strided_idle_copy = 1.39;             // What filling a whole tile adds, for each of its elements.
  double strided_idle_vector = 0.0848;         // The same, for vectors.
  double strided_per_stored_in_fours = 0.0226;
  double strided_per_k_tile = 22.8;  // In each warp.
  double strided_per_stored = 0.15;
  double strided_per_stored_down = 0.285;
  double strided_per_stored_row = 1.08;
  double strided_per_warp = 4.34;                 // That has a part of a tile to store.
  double strided_per_tile = 47.9;                 // In each warp.
  double strided_lone_slowdown = 0.178;           // Of a CTA with no other to fill its gaps,
  double strided_lone_warp_slowdown = 3.01;       // and this, shared between its warps.
  double strided_last_wave_crowding = 0.229;      // The share of its spare room that the busiest SM fills,
  double strided_only_wave_crowding = 0.00752;    // or this in a single wave.
  double strided_load_latency = 1390;             // Which the stages share between them.
  double strided_blocking_latency = 902;          // Of an operand that goes through registers.
  double strided_l2_bytes_per_clock = 92.8;       // For each SM.
  double strided_memory_slowdown = 0.897;         // Over the time at its peak rate: for vectors,
  double strided_element_memory_slowdown = 1.14;  // for elements,
  double strided_half_memory_slowdown = 1.21;     // for those that go through registers,
  double strided_store_slowdown = 1.23;           // and for D,
  double strided_split_sector_slowdown = 0.466;   // to which this adds.

  // The kernel for sm_80 that widens weights.
  double sm80_widening_per_k_tile = 1800;

  // The direct kernel. Instructions are counted for one warp.
  double direct_launch_microseconds = 0.613;
  double direct_spread_microseconds = 0.596;  // Added for a grid that reaches every SM.
  double direct_sharpness = 2.08;
  double direct_per_product = 0.0416;  // Over the unit's peak rate.
  double direct_per_load = 1.29;
  double direct_per_widening = 0.259;
  double direct_per_patch = 34;
  double direct_per_stored = 4.42;
  double direct_per_shuffle = 0.81;
  double direct_per_line = 0.89;
  double direct_per_sector = 0.00343;
  double direct_per_stored_sector = 0.825;
  double direct_load_latency = 474;  // Of one round.
  double direct_patch_latency = 45.3;
  double direct_barrier_latency = 120;  // For lanes in different warps.
  double direct_lone_slowdown = 14.8;   // Of a warp with no other to fill its gaps.
  double direct_l2_bytes_per_clock = 1550;
  double direct_per_fetched_line = 1.82;       // However little of it is used.
  double direct_l1_lines = 3380;               // Beyond which a line is gone before the next step comes back to it,
  double direct_per_refetched_sector = 0.186;  // and is fetched again.
  double direct_split_sector_slowdown = 1.07;
  double direct_memory_slowdown = 1.08;
};

}  // namespace estoc::detail
