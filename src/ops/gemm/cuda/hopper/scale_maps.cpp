#include "ops/gemm/cuda/hopper/scale_maps.hpp"

#include "ops/gemm/cuda/kernel_arguments.hpp"

namespace estoc::detail {
namespace {

/// Fills `map` and returns true, if the operand's scales can come by TMA.
bool map_block_scales(const GemmOperand& operand, int tile_k, const Box& box, arch::TensorMap& map) {
  const ScaledMatrix& matrix = operand.matrix;
  const Matrix by_k_tile = matrix.scales.transposed();
  const bool constant = matrix.columns.count(operand.depth) == 1;
  if (!by_k_tile.present() || box.rows == 0 || matrix.rows.block != 1) return false;
  if (!constant && matrix.columns.block != tile_k) return false;
  TmaSource source = source_of(by_k_tile, ceil_div(operand.depth, tile_k), operand.extent, operand.batches);
  if (constant) source.row_stride = 0;
  if (by_k_tile.column_stride != 1 && operand.extent > 1) return false;
  if (tma_rule_broken(source, sizeof(float)) != nullptr) return false;
  map = make_tensor_map(source, box);
  return true;
}

/// Fills the maps of a prepacked weight's scales and zero points, or of its metadata.
WeightGroups map_groups(const GemmOperand& weight, const HopperGemmConfig& config, HopperGemmParams& params) {
  const ScaledMatrix& matrix = weight.matrix;
  const Blocking& groups = matrix.columns;
  const std::int64_t count = groups.count(weight.depth);
  // Past K, a kernel still reads each line of metadata or of FP4's scales, which TMA fills with zeros.
  const bool single = count == 1 && !config.sparse && matrix.values.type != DType::e2m1;
  const bool is_signed = is_signed_integer(matrix.values.type);
  WeightGroups result{.format = code_format(matrix.values.type, matrix.scales.type, groups, weight.depth),
                      .scale_type = matrix.scales.type,
                      .has_zeros = matrix.zeros.present(),
                      .is_signed = is_signed,
                      .nibble_flips = is_signed ? 0x88888888 : 0,
                      .origin = single ? 0 : static_cast<int>(groups.origin),
                      .shift = single ? 31 : floor_log2(groups.block),
                      .paired_zeros = is_sub_byte(matrix.zeros.type)};
  // A K tile that starts inside a group touches one more.
  const auto depth = static_cast<int>(single ? config.tile_k() : min(groups.block, config.tile_k()));
  const int lines = config.tile_k() / depth + (result.origin % depth == 0 ? 0 : 1);
  const auto map = [&](const Matrix& part) {
    // A line for each group. TMA takes 4-bit zero points as the bytes that hold them. If the gate is half of the rows,
    // each half is a line of its own, which a prepacked line then has no padding to prevent.
    const int halves = params.epilogue.gated_in_halves() ? 2 : 1;
    GemmOperand given{{part.transposed()}, halves * count, weight.extent / halves, weight.batches};
    if (halves == 2) given.matrix.values.row_stride = given.depth;
    const bool paired = is_sub_byte(part.type);
    const Box box{halves * lines, config.tile_m / halves / (paired ? 2 : 1), paired ? 1 : size_of(part.type)};
    result.bytes += box.rows * box.columns * box.element_bytes;
    return make_tensor_map((paired ? given.as_stored() : given).source(), box);
  };
  params.a_scale_map = map(config.sparse ? matrix.metadata : matrix.scales);
  if (result.has_zeros) params.b_scale_map = map(matrix.zeros);
  return result;
}

}  // namespace

void map_scales(const GemmOperand& a, const GemmOperand& b, const HopperInstance& instance, HopperGemmParams& params) {
  const HopperGemmConfig& config = instance.config;
  if (config.prepacked()) {
    params.weight_groups = map_groups(a, config, params);
  } else {
    params.a_scales = scale_source(a, config.tile_k());
  }
  params.b_scales = scale_source(b, config.tile_k());
  if (!config.scaled()) return;
  params.a_scales_by_tma =
      !params.token_rows.present() && map_block_scales(a, config.tile_k(), instance.a_scale_box, params.a_scale_map);
  params.b_scales_by_tma = map_block_scales(b, config.tile_k(), instance.b_scale_box, params.b_scale_map);
  const int gathered = max(params.a_scales_by_tma ? 0 : config.tile_m / config.a_scale_group(),
                           params.b_scales_by_tma || config.quantizes ? 0 : config.tile_n / config.b_scale_group());
  params.gatherers = static_cast<std::uint8_t>(min(gathered, 32));
}

}  // namespace estoc::detail
