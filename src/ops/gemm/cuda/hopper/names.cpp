// Kernel names are saved in programs and in tuning tables, so a kernel's name may change in nothing but its stage
// count.
#include "ops/gemm/cuda/hopper/entry.hpp"

namespace estoc::detail {

std::pair<std::string, std::string> name_and_description(const HopperInstance& instance) {
  const HopperGemmConfig& config = instance.config;
  Arithmetic types = arithmetic_of(config);
  if (config.swapped) std::swap(types.a, types.b);
  const bool listed = config.scheduler == Scheduler::list;
  const std::string codes = config.widens() ? message("_w", config.code_bits) : "";
  const std::string operands = config.widens()   ? message(" by prepacked ", config.code_bits, "-bit weights")
                               : config.scaled() ? " with block scales"
                                                 : "";
  std::string name = message("sm90_", types.name("_"), codes, "_", config.tile_m, "x", config.tile_n);
  std::string description = message("Hopper wgmma on ", types.name(), operands, ": ", config.tile_m, "x", config.tile_n,
                                    "x", config.tile_k(), " tiles");
  const auto add = [&](bool applies, const std::string& suffix, const std::string& words) {
    if (!applies) return;
    name += suffix;
    description += ", " + words;
  };
  const std::string cluster = message(config.cluster_m, "x", config.cluster_n);
  add(config.cluster_ctas() > 1, "_c" + cluster, "multicast over " + cluster + " CTAs");
  add(true, message("_s", instance.stages),
      message(instance.stages, " stages in ", ceil_div(instance.shared_bytes, 1024), " KiB"));
  add(config.swapped, "_swap", "swap-AB");
  add((config.swapped ? config.b_major : config.a_major) == arch::Major::mn, "_am", "column-major A");
  add((config.swapped ? config.a_major : config.b_major) == arch::Major::mn, "_bn", "row-major B");
  add(config.depth_bytes < 128, message("_k", config.tile_k()), message("scales every ", config.tile_k(), " of K"));
  add(config.scale_columns < 128, message("_n", config.scale_columns),
      message("scales every ", config.scale_columns, " of N"));
  add(config.scale_rows > 1, message("_m", config.scale_rows), message("scales every ", config.scale_rows, " of M"));
  add(config.sparse, "_sparse", "2:4-sparse weights");
  add(config.quantizes, "_quant", "A quantised as it is loaded");
  add(config.fast && is_fp8(config.a), "_fast", "summed in the tensor core");
  add(config.fast && is_integer(config.a), "_scaled", "with scales for rows and columns");
  add(config.k_warpgroups > 1, "", message(config.k_warpgroups, " warpgroups along K"));
  add(config.gated_or_quantized, "_mix", "SwiGLU or FP8 output");
  add(config.grouped(), "_grouped", config.ragged_k() ? "groups along K" : "groups");
  add(listed, "_list", message("up to ", most_listed_problems, " problems a launch"));
  add(config.can_split(), "", "split-K");
  add(config.stream_k, "", "stream-K");
  return {name, description};
}

}  // namespace estoc::detail
