// attention, its backward pass and its merge. estoc/_ops/attention.py declares the keywords.
#include <estoc/attention.hpp>

#include "operation.hpp"
#include "parts.hpp"

namespace estoc::python {
namespace {

AttentionOptions attention_options(Arguments& arguments) {
  AttentionOptions options;
  std::optional<std::array<std::int64_t, 2>> window;
  arguments.read("scale", options.scale);
  arguments.read("causal", options.causal, {"none", "bottom_right", "top_left"});
  arguments.read("window", window);
  if (window) options.window = {(*window)[0], (*window)[1]};
  arguments.read("softcap", options.softcap);
  arguments.read("sinks", options.sinks);
  arguments.read("mask", options.mask);
  arguments.read("q_ends", options.q_ends);
  arguments.read("k_ends", options.k_ends);
  arguments.read("k_lengths", options.k_lengths);
  arguments.read("page_table", options.page_table);
  arguments.read("k_scale", options.k_scale.of_heads);
  arguments.read("v_scale", options.v_scale.of_heads);
  arguments.read("k_factor", options.k_scale.factor);
  arguments.read("v_factor", options.v_scale.factor);
  return options;
}

struct AttentionCall {
  static constexpr std::size_t arrays = 5;

  AttentionCall(Arguments& arguments, nb::handle queries, nb::handle keys, nb::handle values, nb::handle out,
                nb::handle logarithms)
      : q(arguments.view(queries, "q")),
        k(arguments.view(keys, "k")),
        v(arguments.view(values, "v")),
        o(arguments.view(out, "out")),
        lse(arguments.view(logarithms, "lse")),
        options(attention_options(arguments)) {
    arguments.finish_options(options, {"out_dtype"});
  }

  void run() const { attention(q, k, v, o, lse, options); }
  [[nodiscard]] auto candidates() const { return attention_candidates(q, k, v, o, options); }

  View q;
  View k;
  View v;
  View o;
  View lse;
  AttentionOptions options;
};

struct AttentionBackwardCall {
  static constexpr std::size_t arrays = 10;

  AttentionBackwardCall(Arguments& arguments, nb::handle d_o, nb::handle queries, nb::handle keys, nb::handle values,
                        nb::handle result, nb::handle logarithms, nb::handle d_q, nb::handle d_k, nb::handle d_v,
                        nb::handle d_sinks)
      : q(arguments.view(queries, "q")),
        k(arguments.view(keys, "k")),
        v(arguments.view(values, "v")),
        o(arguments.view(result, "o")),
        lse(arguments.view(logarithms, "lse")),
        gradients{arguments.view(d_o, "do"), arguments.view(d_q, "dq"), arguments.view(d_k, "dk"),
                  arguments.view(d_v, "dv")},
        options(attention_options(arguments)) {
    // An operation has a fixed number of results, so with no sinks this one is empty.
    const View of_sinks = arguments.view(d_sinks, "sinks_gradient");
    if (options.sinks || !of_sinks.empty()) gradients.sinks = of_sinks;
    arguments.read("lse_gradient", gradients.lse);
    arguments.finish_options(options);
  }

  void run() const { attention_backward(q, k, v, o, lse, gradients, options); }
  [[nodiscard]] auto candidates() const { return attention_backward_candidates(q, k, v, o, lse, gradients, options); }

  View q;
  View k;
  View v;
  View o;
  View lse;
  AttentionGradients gradients;
  AttentionOptions options;
};

struct MergeCall {
  static constexpr std::size_t arrays = 6;

  MergeCall(Arguments& arguments, nb::handle o1, nb::handle lse1, nb::handle o2, nb::handle lse2, nb::handle o,
            nb::handle lse)
      : first{arguments.view(o1, "o1"), arguments.view(lse1, "lse1")},
        second{arguments.view(o2, "o2"), arguments.view(lse2, "lse2")},
        merged{arguments.view(o, "out"), arguments.view(lse, "lse")} {
    arguments.finish_options(options, {"out_dtype"});
  }

  void run() const { merge_attention(first, second, merged, options); }
  [[nodiscard]] auto candidates() const { return merge_attention_candidates(first, second, merged, options); }

  AttentionPart first;
  AttentionPart second;
  AttentionPart merged;
  MergeAttentionOptions options;
};

/// [B, H, L, d] as [B, L, H, d]. A view with too few axes is left for the library to refuse.
View by_tokens(const View& by_heads) {
  if (by_heads.rank() < 3) return by_heads;
  Dims shape = by_heads.shape();
  Dims strides = by_heads.strides();
  std::swap(shape[1], shape[2]);
  std::swap(strides[1], strides[2]);
  return {static_cast<const void*>(by_heads.data()), by_heads.dtype(), shape, strides, by_heads.device()};
}

/// Attention as transformers calls it: the operands are [B, H, L, d], the result is [B, L, H, d], and there is no lse.
void run_attention_by_heads(nb::handle queries, nb::handle keys, nb::handle values, nb::handle out,
                            const nb::dict& given) {
  Arguments arguments("attention", given);
  const View q = by_tokens(arguments.view(queries, "q"));
  const View k = by_tokens(arguments.view(keys, "k"));
  const View v = by_tokens(arguments.view(values, "v"));
  const View o = arguments.view(out, "out");
  AttentionOptions options = attention_options(arguments);
  arguments.finish_options(options);
  const nb::gil_scoped_release released;
  arguments.memory().retrying([&] { attention(q, k, v, o, options); });
}

}  // namespace

void add_attention(nb::module_& native) {
  add_operation<AttentionCall>(native, "attention");
  add_operation<AttentionBackwardCall>(native, "attention_backward");
  add_operation<MergeCall>(native, "merge_attention");
  native.def("attention_by_heads", &run_attention_by_heads);
}

}  // namespace estoc::python
