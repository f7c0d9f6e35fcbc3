// The expert layer for one token, as an entry of the manifest.
#include <estoc/kernel/gemm/code_format.hpp>

#include "core/manifest.hpp"
#include "core/message.hpp"
#include "cuda/backend.hpp"
#include "cuda/pdl.hpp"
#include "ops/moe/cuda/one_token/params.hpp"

namespace estoc::detail {
namespace {

bool starts_on_16_bytes(const Matrix& matrix) {
  return matrix.column_stride == 1 && reinterpret_cast<std::uintptr_t>(matrix.data) % 16 == 0 &&
         (matrix.row_stride | matrix.batch_stride) * size_in_bits(matrix.type) % 128 == 0;
}

/// `weight` is N by K.
std::optional<TokenWeights> weights_of(const ScaledMatrix& weight, DType token_type, std::int64_t depth) {
  const DType codes = weight.values.type;
  const Blocking& groups = weight.columns;
  const std::int64_t count = groups.count(depth);
  const bool readable = starts_on_16_bytes(weight.values) && depth * size_in_bits(codes) % 128 == 0 &&
                        weight.sparse == MatrixAxis::none && weight.scattered == MatrixAxis::none && !weight.for_fp8;
  if (!readable) return std::nullopt;
  if (!weight.scales.present()) return codes == token_type ? std::optional(TokenWeights::wide) : std::nullopt;
  const bool simple_groups = (count == 1 || (is_power_of_two(groups.block) && groups.origin == 0)) &&
                             std::abs(weight.scales.column_stride) * count <= INT32_MAX &&
                             weight.tensor_scale.column_stride == 0;
  if (!simple_groups) return std::nullopt;
  if (weight.shuffled == MatrixAxis::none) {
    const bool suits = codes == DType::e4m3 && !weight.zeros.present() && weight.scales.type == DType::f32 &&
                       groups.uniform_over(16, depth) && weight.rows.origin == 0 && weight.rows.block <= INT32_MAX;
    return suits ? std::optional(TokenWeights::e4m3) : std::nullopt;
  }
  switch (code_format(codes, weight.scales.type, groups, depth)) {
    case CodeFormat::mxfp4: return TokenWeights::mxfp4;
    case CodeFormat::nvfp4: return TokenWeights::nvfp4;
    case CodeFormat::int4: return weight.scales.type == token_type ? std::optional(TokenWeights::int4) : std::nullopt;
    default: return std::nullopt;
  }
}

class OneToken final : public Kernel<MoeProblem> {
 public:
  OneToken()
      : Kernel("sm80_one_token_moe", Device::Kind::cuda,
               "Two launches with no sort, which stream the weights through registers into mma.sync; sm_80 and later") {
  }

  [[nodiscard]] std::string refusal(const MoeProblem& layer) const override {
    const Slots& slots = layer.slots;
    if (slots.tokens != 1) return message("x has ", slots.tokens, " rows, but it must have 1");
    if (layer.limits.batch_invariant)
      return "batch_invariant is set, and the kernels for more tokens would round differently";
    if (layer.limits.max_sms > 0) return "max_sms is set, but this kernel takes every SM";
    if (slots.k < 1 || slots.k > TokenParams::most_warps || slots.experts == 0 || layer.inner == 0) {
      return message("there must be experts, and from 1 to ", TokenParams::most_warps, " slots");
    }
    if (max(round_up(layer.width, output_block), slots.k * round_up(layer.inner, output_block)) >
        TokenParams::most_inputs) {
      return message("H and k times I must be at most ", TokenParams::most_inputs);
    }
    if (size_of(layer.x.type) != 2 || !starts_on_16_bytes(layer.x))
      return "x must be f16 or bf16, contiguous and aligned";
    for (const ExpertProduct* product : {&layer.gate_up, &layer.down}) {
      if (product->quantizes_input && !product->weight.scales.present())
        return "quantize_a is set, but a weight has no scales";
    }
    if (!weights_of(layer.gate_up.weight.transposed(), layer.x.type, layer.width) ||
        !weights_of(layer.down.weight.transposed(), layer.x.type, layer.inner)) {
      return "the weights must have x's type, or be e4m3 with f32 scales, or prepacked FP4 or 4-bit integers in groups "
             "of 128 or more, with contiguous rows that start and end on 16 bytes";
    }
    return {};
  }

  /// The time of one pass over the weights. The sorted layer's is several launches more.
  [[nodiscard]] std::vector<Offer> offers(const MoeProblem& layer) const override {
    const auto bits = [](const ExpertProduct& product) { return size_in_bits(product.weight.values.type); };
    const double bytes = static_cast<double>(layer.slots.k * layer.inner * layer.width) *
                         ((is_gated(layer.activation) ? 2 : 1) * bits(layer.gate_up) + bits(layer.down)) / 8;
    return {{.microseconds = streaming_microseconds(layer.device, bytes),
             .workspace_bytes =
                 static_cast<std::size_t>(layer.slots.k * round_up(layer.inner, output_block)) * sizeof(float)}};
  }

  void run(const MoeProblem& layer, const Schedule& /*schedule*/, const Resources& resources) const override {
    const Matrix hidden{resources.workspace, DType::f32, 0, round_up(layer.inner, output_block), 1};
    const auto width = static_cast<int>(layer.width), inner = static_cast<int>(layer.inner);
    launch_product(layer, layer.gate_up,
                   {.input = layer.x,
                    .output = hidden,
                    .features = inner,
                    .depth = width,
                    .interleaved = layer.interleaved,
                    .activation = layer.activation},
                   resources.stream);
    launch_product(layer, layer.down,
                   {.input = hidden,
                    .output = layer.y,
                    .routing_weights = layer.weights,
                    .features = width,
                    .depth = inner,
                    .is_second = true},
                   resources.stream);
  }

 private:
  static void launch_product(const MoeProblem& layer, const ExpertProduct& product, TokenParams params, Stream stream) {
    params.slots = layer.slots;
    params.weight = product.weight.transposed();
    params.bias = product.bias;
    params.quantizes = product.quantizes_input;
    params.group_shift = params.weight.columns.count(params.depth) == 1 ? 31 : floor_log2(params.weight.columns.block);

    // Each SM gets an equal share of the units, in as few CTAs as can hold them. K is cut so that few warps are spare.
    const auto slots = static_cast<int>(layer.slots.k);
    const int blocks = ceil_div(params.features, TokenParams::rows / (is_gated(params.activation) ? 2 : 1));
    const int together = params.is_second ? slots : 1;
    params.units = blocks * slots;
    params.inner_units = FastDivisor(static_cast<std::uint32_t>(params.is_second ? slots : blocks));
    const int per_sm = ceil_div(params.units / together, gpu::usable(layer.device).sm_count);
    params.units_per_cta = together * ceil_div(per_sm, ceil_div(per_sm, TokenParams::most_warps / together));
    const int steps = ceil_div(params.depth * size_in_bits(params.weight.values.type) / 8, TokenParams::step_bytes);
    params.steps_per_part = ceil_div(steps, max(TokenParams::most_warps / params.units_per_cta, 1));
    const int parts = ceil_div(steps, params.steps_per_part);
    params.parts = FastDivisor(static_cast<std::uint32_t>(parts));
    const int ctas = ceil_div(params.units, params.units_per_cta);
    params.block_rows = FastDivisor(static_cast<std::uint32_t>(params.weight.rows.block));
    launch_token_product(params, layer.x.type,
                         weights_of(params.weight, layer.x.type, params.depth).value_or(TokenWeights::wide),
                         {.grid = {static_cast<unsigned>(ctas)},
                          .block = {static_cast<unsigned>(32 * params.units_per_cta * parts)},
                          .stream = static_cast<cudaStream_t>(stream),
                          .dependent = supports_pdl(layer.device)});
  }
};

}  // namespace

void add_one_token_moe(Manifest& manifest) { manifest.add<OneToken>(); }

}  // namespace estoc::detail
