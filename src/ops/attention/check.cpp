#include "ops/attention/check.hpp"

#include <cmath>

#include "core/message.hpp"
#include "ops/attention/sequence_check.hpp"

namespace estoc::detail {
namespace {

constexpr std::initializer_list<DType> wide_types{DType::f32, DType::f16, DType::bf16};

std::int64_t head_count(const View& tokens) { return tokens.shape()[tokens.rank() - 2]; }
std::int64_t feature_count(const View& tokens) { return tokens.shape()[tokens.rank() - 1]; }

Dims with_features(Dims shape, std::int64_t features) {
  shape[shape.size() - 1] = features;
  return shape;
}

/// The axes count from the end, and 0 is one that the view lacks.
Heads heads_of(const View& view, int batch_axis, int token_axis, int head_axis, int column_axis) {
  const auto stride = [&](int axis) { return axis == 0 ? 0 : stride_from_end(view, axis); };
  return {{view.data(), view.dtype(), stride(batch_axis), stride(token_axis), stride(column_axis)},
          stride(head_axis) * size_of(view.dtype())};
}

Heads checked_tokens(const Argument& tokens, const Dims& shape, const char* axes,
                     std::initializer_list<DType> types = wide_types) {
  require_shape(tokens, shape, axes);
  require_type(tokens, types);
  return heads_of(tokens.view, 4, 3, 2, 1);
}

Heads checked_lse(const Argument& lse, const View& o, std::initializer_list<DType> types = {DType::f32}) {
  const Dims& of_o = o.shape();
  o.rank() == 4 ? require_shape(lse, {of_o[0], of_o[2], of_o[1]}, "[B, H, Lq]")
                : require_shape(lse, {of_o[1], of_o[0]}, "[H, tokens]");
  require_type(lse, types);
  return heads_of(lse.view, 3, 1, 2, 0);
}

Matrix checked_sinks(const Argument& sinks, std::int64_t heads) {
  require_shape(sinks, {heads}, "[H]");
  require_type(sinks, wide_types);
  return matrix_of(sinks.view);
}

void require_head_size(const Argument& tokens) {
  const std::int64_t size = feature_count(tokens.view);
  if (size >= 1 && size <= most_head_size) return;
  fail(tokens.subject_and_shape(), ", but a head's size must be from 1 to ", most_head_size);
}

void require_broadcast(const Argument& argument, const Dims& shape, const char* axes) {
  if (argument.view.rank() <= shape.size() && broadcasts_to(argument.view.shape(), shape)) return;
  fail(argument.subject_and_shape(), ", but it must broadcast to ", axes, ", which is ", shape);
}

/// Collects a call's problem and its inputs.
class AttentionCheck {
 public:
  AttentionCheck(std::string_view call, const AttentionOperands& operands, const AttentionOptions& options)
      : call_(call),
        options_(options),
        inputs_{{call, "q", operands.q}, {call, "k", operands.k}, {call, "v", operands.v}} {
    problem_.device = operands.q.device();
    problem_.limits = checked_limits(call, options);
    add_tokens({call, "q", operands.q}, {call, "k", operands.k}, {call, "v", operands.v});
    problem_.o = checked_tokens({call, "o", operands.o}, with_features(operands.q.shape(), problem_.value_size),
                                "q's shape with v's head size");
    if (operands.lse != nullptr) problem_.lse = checked_lse({call, "lse", *operands.lse}, operands.o);
    add_scores();
    add_band();
    if (options.mask) add_mask(input("mask", *options.mask));
    if (options.sinks) problem_.sinks = checked_sinks(input("sinks", *options.sinks), problem_.heads);
    problem_.k_scale = checked_scale("k_scale", options.k_scale, operands.k.dtype());
    problem_.v_scale = checked_scale("v_scale", options.v_scale, operands.v.dtype());
  }

  Argument input(std::string_view name, const View& view) { return inputs_.emplace_back(Argument{call_, name, view}); }

  [[nodiscard]] const AttentionProblem& problem() const { return problem_; }
  [[nodiscard]] const std::vector<Argument>& inputs() const { return inputs_; }

 private:
  void add_tokens(const Argument& q, const Argument& k, const Argument& v) {
    problem_.queries = checked_queries(q, options_, inputs_);
    problem_.keys = checked_keys(k, problem_.queries.count, options_, inputs_);
    if (v.view.rank() != k.view.rank()) require_shape(v, k.view.shape(), "k's shape, with any head size");
    require_head_size(q);
    require_head_size(v);
    problem_.heads = head_count(q.view);
    problem_.kv_heads = head_count(k.view);
    problem_.head_size = feature_count(q.view);
    problem_.value_size = feature_count(v.view);
    if (problem_.heads == 0 || problem_.kv_heads == 0 || problem_.heads % problem_.kv_heads != 0) {
      fail(q.subject_and_shape(), " and k is ", k.view.shape(), ", but q's ", problem_.heads,
           " heads must be a positive multiple of k's ", problem_.kv_heads, "; the heads are the last axis but one");
    }
    problem_.q = checked_tokens(q, q.view.shape(), "");
    const std::initializer_list<DType> of_a_cache{q.view.dtype(), DType::e4m3, DType::e5m2};
    problem_.k = checked_tokens(k, with_features(k.view.shape(), problem_.head_size), "of q's head size", of_a_cache);
    problem_.v = checked_tokens(v, with_features(k.view.shape(), problem_.value_size), "k's shape, with any head size",
                                of_a_cache);
  }

  void add_scores() {
    problem_.scale = options_.scale.value_or(1 / std::sqrt(static_cast<double>(problem_.head_size)));
    problem_.softcap = options_.softcap;
    require_finite(call_, "scale", problem_.scale);
    require_finite(call_, "softcap", problem_.softcap);
    if (problem_.softcap < 0)
      fail(call_, ": softcap is ", problem_.softcap, ", but it must be positive, or 0 for none");
  }

  void add_band() {
    require_enumerator(call_, "causal", options_.causal, Causal::top_left, "estoc::Causal");
    const auto side = [&](const char* name, std::optional<std::int64_t> keys) {
      if (keys && *keys < 0) {
        fail(call_, ": the ", name, " of window is ", *keys, ", but it must be a number of keys, or none for no bound");
      }
      return min(keys.value_or(unbounded_side), unbounded_side);
    };
    problem_.left = side("left", options_.window.left);
    problem_.right = side("right", options_.window.right);
    if (options_.causal != Causal::none) problem_.right = 0;
    problem_.top_left = options_.causal == Causal::top_left;
  }

  void add_mask(const Argument& mask) {
    if (options_.q_ends || options_.k_ends) {
      fail(call_, ": mask is given with ", options_.q_ends ? "q_ends" : "k_ends", ", but packed sequences take none");
    }
    require_broadcast(mask, {problem_.queries.count, problem_.heads, problem_.queries.capacity, problem_.keys.capacity},
                      "[B, H, Lq, Lk]");
    require_type(mask, {DType::u8, DType::f32, DType::f16, DType::bf16});
    problem_.mask = heads_of(mask.view, 4, 2, 3, 1);
  }

  CacheFactors checked_scale(std::string_view name, const CacheScale& scale, DType codes) {
    if (!is_fp8(codes) && (scale.factor != 1 || scale.of_heads)) {
      fail<Error::Kind::type>(call_, ": ", name, " is given for ", codes, ", but only FP8 takes it");
    }
    require_finite(call_, name, scale.factor);
    if (!scale.of_heads) return {scale.factor, {}};
    const Argument of_heads = input(name, *scale.of_heads);
    require_broadcast(of_heads, {problem_.queries.count, problem_.kv_heads}, "[B, Hkv]");
    require_type(of_heads, {DType::f32});
    return {scale.factor, matrix_of(of_heads.view)};
  }

  std::string_view call_;
  const AttentionOptions& options_;
  std::vector<Argument> inputs_;
  AttentionProblem problem_;
};

}  // namespace

AttentionProblem checked_attention(const AttentionOperands& operands, const AttentionOptions& options) {
  constexpr std::string_view call = "attention";
  const AttentionCheck check(call, operands, options);
  std::vector<Argument> outputs{{call, "o", operands.o}};
  if (operands.lse != nullptr) outputs.push_back({call, "lse", *operands.lse});
  require_placement(check.inputs(), outputs);
  return check.problem();
}

AttentionBackwardProblem checked_attention_backward(const AttentionOperands& operands,
                                                    const AttentionGradients& gradients,
                                                    const AttentionOptions& options) {
  constexpr std::string_view call = "attention_backward";
  if (options.page_table) fail<Error::Kind::unsupported>(call, ": page_table is given, but a cache has no gradient");
  require_type({call, "k", operands.k}, wide_types);
  require_type({call, "v", operands.v}, wide_types);
  if (gradients.sinks && !options.sinks) fail(call, ": the gradient of sinks is asked for, but there are no sinks");
  AttentionCheck check(call, operands, options);
  check.input("o", operands.o);
  check.input("lse", *operands.lse);
  std::vector<Argument> outputs{{call, "dq", gradients.q}, {call, "dk", gradients.k}, {call, "dv", gradients.v}};
  AttentionBackwardProblem problem{check.problem(),
                                   {.o = checked_tokens(check.input("do", gradients.o), operands.o.shape(), "like o"),
                                    .q = checked_tokens(outputs[0], operands.q.shape(), "like q"),
                                    .k = checked_tokens(outputs[1], operands.k.shape(), "like k"),
                                    .v = checked_tokens(outputs[2], operands.v.shape(), "like v")}};
  if (gradients.lse) {
    problem.gradients.lse = checked_lse(check.input("lse_gradient", *gradients.lse), operands.o, wide_types);
  }
  if (gradients.sinks) {
    outputs.push_back({call, "sinks_gradient", *gradients.sinks});
    problem.gradients.sinks = checked_sinks(outputs.back(), problem.heads);
  }
  require_placement(check.inputs(), outputs);
  return problem;
}

MergeAttentionProblem checked_merge(const AttentionPart& first, const AttentionPart& second,
                                    const AttentionPart& merged, const MergeAttentionOptions& options) {
  constexpr std::string_view call = "merge_attention";
  const std::vector<Argument> inputs{
      {call, "o1", first.o}, {call, "lse1", first.lse}, {call, "o2", second.o}, {call, "lse2", second.lse}};
  const std::vector<Argument> outputs{{call, "o", merged.o}, {call, "lse", merged.lse}};
  const Dims& shape = first.o.shape();
  if (shape.size() != 3 && shape.size() != 4) {
    fail(inputs[0].subject_and_shape(), ", but it must be [B, Lq, H, dv] or [tokens, H, dv]");
  }
  require_head_size(inputs[0]);
  const auto part = [&](const Argument& o, const Argument& lse) {
    return MergeAttentionProblem::Part{checked_tokens(o, shape, "like o1"), checked_lse(lse, first.o)};
  };
  const MergeAttentionProblem problem{.device = first.o.device(),
                                      .batches = shape.size() == 4 ? shape[0] : 1,
                                      .rows = shape[shape.size() - 3],
                                      .heads = head_count(first.o),
                                      .value_size = feature_count(first.o),
                                      .first = part(inputs[0], inputs[1]),
                                      .second = part(inputs[2], inputs[3]),
                                      .merged = part(outputs[0], outputs[1]),
                                      .limits = checked_limits(call, options)};
  require_placement(inputs, outputs);
  return problem;
}

}  // namespace estoc::detail
