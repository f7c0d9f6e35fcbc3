#include "ops/attention/cuda/tiling.hpp"

#include <estoc/numeric/fast_divisor.hpp>

#include "core/message.hpp"
#include "cuda/backend.hpp"

namespace estoc::detail {
namespace {

FastDivisor<std::uint32_t> divisor(std::int64_t number) {
  return FastDivisor(static_cast<std::uint32_t>(max(number, 1)));
}

std::int64_t token_tiles(const Sequences& tokens, std::int64_t tile_tokens) {
  return tokens.form == Sequences::Form::packed ? tokens.rows / tile_tokens + tokens.count_with_tail()
                                                : tokens.count * ceil_div(tokens.rows, tile_tokens);
}

}  // namespace

std::string attention_name(std::string_view family, DType type, const AttentionShape& shape) {
  const std::string values = shape.value_size == shape.head_size ? "" : message('v', shape.value_size);
  return message(family, '_', type, "_d", shape.head_size, values, '_', shape.tile_rows, 'x', shape.step_tokens);
}

std::string shape_refusal(const AttentionProblem& problem, const AttentionShape& shape, int shared_bytes) {
  if (problem.head_size > shape.head_size || problem.value_size > shape.value_size) {
    return message("the head sizes are ", problem.head_size, " and ", problem.value_size, ", but they must be at most ",
                   shape.head_size, " and ", shape.value_size);
  }
  if (shape.is_latent() && !problem.is_v_in_k()) return "v must be a view of k's first columns";
  for (const Sequences* tokens : {&problem.queries, &problem.keys}) {
    const bool is_paged = tokens->form == Sequences::Form::paged;
    // Any tile has a row, so this also bounds the number of tiles.
    const double tiles = is_paged ? 0
                                  : static_cast<double>(token_tiles(*tokens, tokens == &problem.keys ? 16 : 1)) *
                                        static_cast<double>(tokens == &problem.keys ? problem.kv_heads : problem.heads);
    if (max(max(tokens->batches, tokens->rows), tokens->capacity) > most_tokens || tiles > most_tokens) {
      return message("the lengths, the pages and the rows of all heads must each number at most ", most_tokens);
    }
  }
  const GpuInfo& gpu = gpu_info(problem.device.index);
  if (shared_bytes <= gpu.shared_bytes_per_block) return {};
  return message("it needs ", shared_bytes, " bytes of shared memory, but the GPU has ", gpu.shared_bytes_per_block);
}

bool has_unequal_tiles(const AttentionProblem& problem) {
  return problem.left != unbounded_side || problem.right != unbounded_side || problem.has_lengths_on_device();
}

std::uint32_t section_tokens(const AttentionProblem& problem, double token_bytes) {
  constexpr double share = 0.625;  // The rest is for the tiles' own tokens and results.
  return static_cast<std::uint32_t>(
      min(share * static_cast<double>(gpu_info(problem.device.index).l2_bytes) / token_bytes, most_tokens));
}

Tiling make_tiling(const AttentionProblem& problem, const AttentionShape& shape, Side side, bool packs_heads) {
  std::int64_t heads = packs_heads ? min(problem.group(), shape.tile_rows) : 1;
  while (problem.group() % heads != 0) --heads;
  const std::int64_t head_tiles = side == Side::queries ? problem.heads / heads : problem.kv_heads;
  const std::int64_t tokens = shape.tile_rows / heads;
  const auto token_bytes =
      static_cast<double>((problem.head_size + problem.value_size) * size_of(problem.q.first.type));
  const Sequences& own = sequences_of(problem, side);
  const auto group = static_cast<double>(problem.group());
  const double column_bytes =
      side == Side::queries ? token_bytes * static_cast<double>(heads) / group : token_bytes * group;
  return {.heads = divisor(heads),
          .tokens = divisor(tokens),
          .head_tiles = divisor(head_tiles),
          .group = divisor(problem.group()),
          .page = divisor(problem.keys.rows),
          .sequence_tiles = divisor(own.form == Sequences::Form::packed ? 1 : ceil_div(own.rows, tokens)),
          .tiles = static_cast<std::uint32_t>(token_tiles(own, tokens) * head_tiles),
          .section_tokens = has_unequal_tiles(problem) ? section_tokens(problem, column_bytes) : 0,
          .descends = side == Side::queries};
}

std::string hopper_refusal(const AttentionProblem& problem) {
  const int capability = gpu_info(problem.device.index).compute_capability;
  if (capability != 90) return message("the GPU is sm_", capability, ", but it must be sm_90");
  if (problem.mask.present()) return "it takes no mask";
  if (problem.k.first.type != problem.q.first.type || problem.v.first.type != problem.q.first.type)
    return "k and v must have q's type";
  if (problem.softcap > largest_quick_cap) {
    return message("softcap is ", problem.softcap, ", but it must be at most ", largest_quick_cap);
  }
  return problem.has_ordinary_scale() ? "" : "scale must be positive, and well within the range of f32";
}

std::string first_reason(std::initializer_list<std::string> reasons) {
  for (const std::string& reason : reasons) {
    if (!reason.empty()) return reason;
  }
  return {};
}

int usable_sms(const AttentionProblem& problem) {
  const int sms = gpu::usable(problem.device).sm_count;
  return problem.limits.max_sms > 0 ? min(sms, problem.limits.max_sms) : sms;
}

}  // namespace estoc::detail
