// Bad input to an expert layer and to its steps.
#include <array>

#include "core/bad_input.hpp"

namespace estoc::test::bad_input {
namespace {

class BadLayer : public BadInput {
 protected:
  /// T is 3, E is 4, k is 2, H is 6 and I is 5.
  struct Layer {
    View x, gate_up, down, ids, weights, y;
  };

  void layer_refused(Kind kind, Parts parts, const Layer& given, const MoeOptions& options = {}) {
    refused(kind, parts, [&] { moe(given.x, given.gate_up, given.down, given.ids, given.weights, given.y, options); });
  }

  void argument_refused(Kind kind, Parts parts, View Layer::*argument, const View& instead) {
    Layer changed = layer;
    changed.*argument = instead;
    layer_refused(kind, parts, changed);
  }

  void sort_refused(Kind kind, Parts parts, View SortedSlots::*output, const View& instead) {
    SortedSlots changed = sorted;
    changed.*output = instead;
    refused(kind, parts, [&] { sort_by_expert(layer.ids, changed); });
  }

  void combine_refused(Kind kind, Parts parts, const View& rows, const View& positions, const View& y,
                       const CombineOptions& options = {}) {
    refused(kind, parts, [&] { combine(rows, positions, y, options); });
  }

  const Layer layer{fresh(f32, {3, 6}), fresh(f32, {4, 10, 6}), fresh(f32, {4, 6, 5}),
                    fresh(s32, {3, 2}), fresh(f32, {3, 2}),     fresh(f32, {3, 6})};
  const SortedSlots sorted{fresh(s32, {4}), fresh(s32, {6}), fresh(s32, {3, 2})};
};

TEST_F(BadLayer, Shapes) {
  const auto shape_refused = [&](std::string_view message, View Layer::*argument, const Dims& shape) {
    argument_refused(Kind::value, {message}, argument, fresh((layer.*argument).dtype(), shape));
  };
  shape_refused("moe: x is 1x3x6, but it must be [T, H]", &Layer::x, {1, 3, 6});
  shape_refused("moe: gate_up is 10x6, but it must be [E, 2I, H]", &Layer::gate_up, {10, 6});
  shape_refused("moe: x is 3x6, gate_up is 4x6x10 and down is 4x6x5, but they must be [T, H], [E, 2I, H] and [E, H, I]",
                &Layer::gate_up, {4, 6, 10});
  shape_refused("experts with no gate need another activation", &Layer::gate_up, {4, 5, 6});
  shape_refused("moe: x is 3x4, gate_up is", &Layer::x, {3, 4});
  shape_refused("down is 3x6x5, but they must be", &Layer::down, {3, 6, 5});
  shape_refused("down is 4x5x6, but they must be", &Layer::down, {4, 5, 6});
  shape_refused("moe: ids is a vector of 6, but it must be [T, k]", &Layer::ids, {6});
  shape_refused("moe: ids is 2x2, but it must be [T, k], which is 3x2", &Layer::ids, {2, 2});
  shape_refused("moe: weights is 3x1, but it must be [T, k], which is 3x2", &Layer::weights, {3, 1});
  shape_refused("moe: y is 3x5, but it must be [T, H], which is 3x6", &Layer::y, {3, 5});
  layer_refused(Kind::value, {"gate_up is 4x10x6", "[E, I, H]"}, layer, {.activation = Activation::relu});
  layer_refused(Kind::value,
                {"moe: gate_up_bias is a vector of 10, but it must be a row for each expert, which is 4x10"}, layer,
                {.gate_up_bias = fresh(f32, {10})});
  layer_refused(Kind::value, {"moe: down_bias is 4x5, but", "4x6"}, layer, {.down_bias = fresh(f32, {4, 5})});
}

TEST_F(BadLayer, Types) {
  const auto type_refused = [&](std::string_view message, View Layer::*argument, DType type) {
    argument_refused(Kind::type, {message}, argument, fresh(type, (layer.*argument).shape()));
  };
  type_refused("moe: x is e4m3, but it must be f32, f16 or bf16", &Layer::x, e4m3);
  type_refused("moe: gate_up is f64, but it must be", &Layer::gate_up, f64);
  type_refused("moe: down is s8, but such codes need scales", &Layer::down, s8);
  type_refused("moe: ids is f32, but it must be s32 or s64", &Layer::ids, f32);
  type_refused("moe: weights is s32, but it must be f32, f16 or bf16", &Layer::weights, s32);
  type_refused("moe: y is f64, but it must be f32, f16 or bf16", &Layer::y, f64);
  layer_refused(Kind::type, {"moe: down_bias is f64, but"}, layer, {.down_bias = fresh(f64, {4, 6})});
}

TEST_F(BadLayer, Scales) {
  const Scaled down{fresh(e4m3, {4, 6, 5}), fresh(f32, {4, 2, 1}), {128, 128}};
  refused(Kind::value, {"moe: down.scales is 2x1, but a 6x5 matrix"},
          [&] { moe(layer.x, layer.gate_up, down, layer.ids, layer.weights, layer.y); });
}

TEST_F(BadLayer, Limits) {
  const auto repeated = [](const View& view, const Dims& shape) {
    return View(view.data(), view.dtype(), shape, shape.size() == 3 ? Dims{0, 0, 0} : Dims{0, 0}, {});
  };
  argument_refused(Kind::value, {"moe: gate_up is 8193x10x6, but a call has at most 8192 experts"}, &Layer::gate_up,
                   repeated(layer.gate_up, {8193, 10, 6}));
  argument_refused(Kind::value, {"moe: ids is 3x400000000, but a call has at most 2^30 slots"}, &Layer::ids,
                   repeated(layer.ids, {3, 400'000'000}));
}

TEST_F(BadLayer, Options) {
  const auto options_refused = [&](Parts parts, const MoeOptions& options) {
    layer_refused(Kind::value, parts, layer, options);
  };
  options_refused({"moe: activation is 9, which is not"}, {.activation = static_cast<Activation>(9)});
  options_refused({"moe: interleaved is set and activation is gelu, but"},
                  {.activation = Activation::gelu, .interleaved = true});
  options_refused({"moe: first_expert is -1, but it must not be negative"}, {.first_expert = -1});
  options_refused({"moe: max_threads is -1, but"}, {.max_threads = -1});
  options_refused({"moe: max_sms is -2, but"}, {.max_sms = -2});
  options_refused({"moe: kernel", "reference_gemm_cpu", "is not an expert layer"}, {.kernel = "reference_gemm_cpu"});
  options_refused({"moe: workspace has 0 aligned bytes, but it needs "}, {.workspace = std::span<std::byte>()});
}

TEST_F(BadLayer, Placement) {
  argument_refused(Kind::value, {"moe: ids is on cuda:0, but x is on cpu"}, &Layer::ids,
                   fresh(s32, {3, 2}, Device::cuda()));
  argument_refused(Kind::value, {"moe: down is on cuda:0, but x is on cpu"}, &Layer::down,
                   fresh(f32, {4, 6, 5}, Device::cuda()));
  argument_refused(Kind::value, {"moe: weights is a null pointer"}, &Layer::weights,
                   View(static_cast<void*>(nullptr), f32, {3, 2}));
  argument_refused(Kind::value, {"moe: x starts at", "must be aligned"}, &Layer::x, moved(layer.x, 1));
  argument_refused(Kind::value, {"moe: y is read-only"}, &Layer::y, read_only(layer.y));
  argument_refused(Kind::value, {"moe: y is 3x6 with strides 0x1"}, &Layer::y,
                   View(layer.y.data(), f32, {3, 6}, {0, 1}, {}));
  argument_refused(Kind::value, {"moe: y at", "overlaps x"}, &Layer::y, layer.x);
  argument_refused(Kind::value, {"moe: y at", "overlaps down"}, &Layer::y, View(layer.down.data(), f32, {3, 6}));
  layer_refused(Kind::value, {"moe: workspace at", "overlaps y"}, layer,
                {.workspace = std::span(static_cast<std::byte*>(layer.y.data()), slot_bytes)});
}

TEST_F(BadLayer, SortByExpert) {
  sort_refused(Kind::value, {"sort_by_expert: ends is 2x2, but it must be [E]"}, &SortedSlots::ends,
               fresh(s32, {2, 2}));
  sort_refused(Kind::type, {"sort_by_expert: ends is s64, but it must be s32"}, &SortedSlots::ends, fresh(s64, {4}));
  sort_refused(Kind::value, {"sort_by_expert: ends is a vector of 8193, but a call has at most 8192"},
               &SortedSlots::ends, View(sorted.ends.data(), s32, {8193}));
  sort_refused(Kind::value, {"sort_by_expert: tokens is a vector of 5, but it must be [T * k], which is 6"},
               &SortedSlots::tokens, fresh(s32, {5}));
  sort_refused(Kind::type, {"sort_by_expert: tokens is s64, but"}, &SortedSlots::tokens, fresh(s64, {6}));
  sort_refused(Kind::value, {"sort_by_expert: positions is a vector of 6, but it must be [T, k]"},
               &SortedSlots::positions, fresh(s32, {6}));
  sort_refused(Kind::value, {"sort_by_expert: positions at", "overlaps ids"}, &SortedSlots::positions, layer.ids);
  sort_refused(Kind::value, {"sort_by_expert: tokens at", "overlaps ends"}, &SortedSlots::ends,
               sorted.tokens.slice(0, 1, 5));
  refused(Kind::value, {"sort_by_expert: first_expert is -4, but"},
          [&] { sort_by_expert(layer.ids, sorted, {.first_expert = -4}); });
}

TEST_F(BadLayer, Combine) {
  std::array<std::int32_t, 6> numbers{0, 3, -1, 1, 4, 2};
  const View positions(numbers.data(), s32, {3, 2});
  combine_refused(Kind::value, {"combine: positions[2, 0] is 4, but it must be -1, or one of the 4 rows"}, a, positions,
                  layer.y);
  combine_refused(Kind::value, {"combine: rows is 4x10x6, but it must be [R, H]"}, layer.gate_up, positions, layer.y);
  combine_refused(Kind::type, {"combine: rows is e4m3, but"}, codes.data, positions, layer.y);
  combine_refused(Kind::type, {"combine: positions is f32, but"}, a, layer.weights, layer.y);
  combine_refused(Kind::value, {"combine: y is 4x5, but it must be [T, H], which is 3x6"}, a, positions, d);
  combine_refused(Kind::value, {"combine: y at", "overlaps rows"}, a, positions, a.slice(0, 1, 4));
  combine_refused(Kind::value, {"combine: weights is 3x6, but it must be [T, k], which is 3x2"}, a, positions, layer.y,
                  {.weights = layer.x});
}

}  // namespace
}  // namespace estoc::test::bad_input
