// Evaluating expressions of the layout algebra from text, such as `compose((10,2):(16,4), (3,4):(1,5))`. Host only.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "estoc/layout/algebra.hpp"
#include "estoc/layout/swizzle.hpp"
#include "estoc/layout/text.hpp"

namespace estoc {

/// What an expression evaluates to.
using LayoutValue = std::variant<std::int64_t, Tuple, Layout, Tiler, Swizzle, SwizzledLayout>;

/// The deepest that calls and tilers nest in an expression.
inline constexpr int max_expression_depth = 32;

namespace detail {

struct ExpressionArgument {
  LayoutValue value;
  std::size_t column;
};

/// The arguments of one call. Each accessor checks the kind, and points at the argument if it is wrong.
struct ExpressionArguments {
  std::vector<ExpressionArgument> list;

  template <class T>
  [[nodiscard]] const T* maybe(std::size_t index) const {
    return std::get_if<T>(&list[index].value);
  }

  template <class T>
  [[nodiscard]] const T& get(std::size_t index, const char* kind) const {
    if (const T* value = maybe<T>(index)) return *value;
    constexpr const char* kinds[] = {"an integer", "a tuple", "a layout", "a tiler", "a swizzle", "a swizzled layout"};
    throw TextError(list[index].column,
                    std::string("expected ") + kind + ", but found " + kinds[list[index].value.index()]);
  }

  [[nodiscard]] std::int64_t integer(std::size_t index) const { return get<std::int64_t>(index, "an integer"); }
  [[nodiscard]] const Layout& layout(std::size_t index) const { return get<Layout>(index, "a layout, shape:stride"); }

  [[nodiscard]] Tuple tuple(std::size_t index) const {
    return maybe<std::int64_t>(index) != nullptr ? Tuple(integer(index)) : get<Tuple>(index, "a tuple");
  }

  /// The one argument as a tuple, or the tuple of all the arguments.
  [[nodiscard]] Tuple shape() const {
    Tuple modes;
    for (std::size_t index = 0; index < list.size(); ++index) modes.push(tuple(index));
    if (list.size() > 1) modes.enclose(0);
    return modes;
  }

  /// The layout whose modes are the arguments. In a tiler, an integer n means `n:1`.
  [[nodiscard]] Layout modes(bool is_tiler) const {
    Draft draft;
    for (std::size_t index = 0; index < list.size(); ++index) {
      draft.add(is_tiler && maybe<std::int64_t>(index) != nullptr ? as_tile(integer(index)) : layout(index));
    }
    Verdict verdict;
    const Layout result = draft.finish_modes(verdict);
    if (verdict.failed) verdict.broken({is_tiler ? "tiler" : "concat", {}});
    return result;
  }

  /// Calls `function` with the first argument, a layout that may be swizzled.
  template <class Function>
  [[nodiscard]] LayoutValue with_layout(Function function) const {
    if (const auto* swizzled = maybe<SwizzledLayout>(0)) return function(*swizzled);
    return function(layout(0));
  }

  /// Calls `function` with the first argument's layout and the second argument, a layout or a tiler. A swizzle on the
  /// first stays on the result.
  template <class Function>
  [[nodiscard]] LayoutValue with_tile(Function function) const {
    const auto* swizzled = maybe<SwizzledLayout>(0);
    const Layout& outer = swizzled != nullptr ? swizzled->layout : layout(0);
    const auto* tiles = maybe<Tiler>(1);
    const Layout result =
        tiles != nullptr ? function(outer, *tiles) : function(outer, get<Layout>(1, "a layout or a tiler"));
    if (swizzled != nullptr) return SwizzledLayout{swizzled->swizzle, result};
    return result;
  }
};

inline LayoutValue evaluate_compose(const ExpressionArguments& in) {
  if (const auto* swizzle = in.maybe<Swizzle>(0)) return SwizzledLayout{*swizzle, in.layout(1)};
  return in.with_tile([](const Layout& outer, const auto& inner) { return estoc::compose(outer, inner); });
}

inline LayoutValue evaluate_swizzle(const ExpressionArguments& in) {
  const Swizzle swizzle{in.integer(0), in.integer(1), in.integer(2)};
  if (in.list.size() == 3) return swizzle;
  if (in.integer(3) < 0) throw TextError(in.list[3].column, "an offset must not be negative");
  return swizzle(in.integer(3));
}

inline LayoutValue evaluate_recast(const ExpressionArguments& in) {
  const auto function = [&](const auto& layout) { return estoc::recast(layout, in.integer(1), in.integer(2)); };
  if (const auto* swizzle = in.maybe<Swizzle>(0)) return function(*swizzle);
  return in.with_layout(function);
}

struct LayoutFunction {
  std::size_t fewest_arguments;
  std::size_t most_arguments;
  LayoutValue (*evaluate)(const ExpressionArguments&);
};

inline const std::map<std::string_view, LayoutFunction>& layout_functions() {
  using In = const ExpressionArguments&;
  using Out = LayoutValue;
  constexpr std::size_t many = Tuple::max_leaves;
  // clang-format off
  static const std::map<std::string_view, LayoutFunction> functions = {
      {"at", {2, 2, [](In in) { return in.with_layout([&](const auto& layout) { return layout(in.tuple(1)); }); }}},
      {"size", {1, 1, [](In in) { return in.with_layout([](const auto& layout) { return size(layout); }); }}},
      {"cosize", {1, 1, [](In in) { return in.with_layout([](const auto& layout) { return cosize(layout); }); }}},
      {"rank", {1, 1, [](In in) {
        return in.with_layout([](const auto& layout) { return std::int64_t{layout.rank()}; }); }}},
      {"row_major", {1, many, [](In in) -> Out { return row_major(in.shape()); }}},
      {"column_major", {1, many, [](In in) -> Out { return column_major(in.shape()); }}},
      {"concat", {1, many, [](In in) -> Out { return in.modes(false); }}},
      {"mode", {2, 2, [](In in) -> Out { return in.layout(0).mode(in.integer(1)); }}},
      {"flatten", {1, 1, [](In in) -> Out { return flatten(in.layout(0)); }}},
      {"group", {3, 3, [](In in) -> Out { return group(in.layout(0), in.integer(1), in.integer(2)); }}},
      {"select", {2, 2, [](In in) -> Out { return select(in.layout(0), in.tuple(1)); }}},
      {"slice", {2, 2, [](In in) -> Out { return slice(in.layout(0), in.tuple(1)).layout; }}},
      {"slice_offset", {2, 2, [](In in) -> Out { return slice(in.layout(0), in.tuple(1)).offset; }}},
      {"coalesce", {1, 1, [](In in) -> Out { return estoc::coalesce(in.layout(0)); }}},
      {"coalesce_modes", {1, 1, [](In in) -> Out { return estoc::coalesce_modes(in.layout(0)); }}},
      {"compose", {2, 2, evaluate_compose}},
      {"complement", {2, 2, [](In in) -> Out { return estoc::complement(in.layout(0), in.integer(1)); }}},
      {"right_inverse", {1, 1, [](In in) -> Out { return estoc::right_inverse(in.layout(0)); }}},
      {"left_inverse", {1, 1, [](In in) -> Out { return estoc::left_inverse(in.layout(0)); }}},
      {"logical_divide", {2, 2, [](In in) {
        return in.with_tile([](const Layout& all, const auto& tile) { return estoc::logical_divide(all, tile); }); }}},
      {"zipped_divide", {2, 2, [](In in) {
        return in.with_tile([](const Layout& all, const auto& tile) { return estoc::zipped_divide(all, tile); }); }}},
      {"tiled_divide", {2, 2, [](In in) {
        return in.with_tile([](const Layout& all, const auto& tile) { return estoc::tiled_divide(all, tile); }); }}},
      {"logical_product", {2, 2, [](In in) -> Out { return logical_product(in.layout(0), in.layout(1)); }}},
      {"blocked_product", {2, 2, [](In in) -> Out { return blocked_product(in.layout(0), in.layout(1)); }}},
      {"raked_product", {2, 2, [](In in) -> Out { return raked_product(in.layout(0), in.layout(1)); }}},
      {"recast", {3, 3, evaluate_recast}},
      {"swizzle", {3, 4, evaluate_swizzle}},
  };
  // clang-format on
  return functions;
}

/// Reads and evaluates in one pass.
class ExpressionReader {
 public:
  explicit ExpressionReader(std::string_view text) : reader_(text) {}

  LayoutValue read_all() {
    const LayoutValue value = read(0);
    reader_.expect_end();
    return value;
  }

 private:
  LayoutValue read(int depth) {
    const std::size_t start = reader_.column();
    if (depth > max_expression_depth) {
      throw TextError(start, "calls and tilers nest at most " + std::to_string(max_expression_depth) + " deep");
    }
    try {
      if (reader_.accept('[')) return Tiler(read_operands(']', "',' or ']'", depth).modes(true));
      if (const std::string_view name = reader_.read_name(); !name.empty()) return read_call(name, start, depth);
    } catch (const TextError&) {
      throw;
    } catch (const Error& error) {
      throw TextError(start, error.what());
    }
    const Tuple tuple = reader_.read_tuple();
    if (reader_.accept(':')) return reader_.read_stride_of(tuple, start);
    // By itself, a tuple is a layout with its stride forgotten.
    if (depth == 0) reader_.fail_expecting("':' and a stride");
    if (tuple.is_integer() && tuple.leaves[0] != whole) return tuple.leaves[0];
    return tuple;
  }

  LayoutValue read_call(std::string_view name, std::size_t start, int depth) {
    const auto found = layout_functions().find(name);
    if (found == layout_functions().end()) {
      std::string message = "there is no function '" + std::string(name) + "'; there are";
      for (const auto& known : layout_functions()) message.append(" ").append(known.first);
      throw TextError(start, message);
    }
    const LayoutFunction& function = found->second;
    reader_.expect('(', "'('");
    const ExpressionArguments operands = read_operands(')', "',' or ')'", depth);
    const std::size_t count = operands.list.size();
    if (count < function.fewest_arguments || count > function.most_arguments) {
      std::string range = std::to_string(function.fewest_arguments);
      if (function.most_arguments > function.fewest_arguments)
        range += " to " + std::to_string(function.most_arguments);
      throw TextError(start, std::string(name) + " takes " + range + (range == "1" ? " argument" : " arguments") +
                                 ", but was given " + std::to_string(count));
    }
    return function.evaluate(operands);
  }

  ExpressionArguments read_operands(char closer, const char* expectation, int depth) {
    ExpressionArguments operands;
    do {
      const std::size_t column = reader_.column();
      operands.list.push_back({read(depth + 1), column});
    } while (reader_.accept(','));
    reader_.expect(closer, expectation);
    return operands;
  }

  LayoutReader reader_;
};

}  // namespace detail

/// Evaluates a layout, a tiler such as `[4:1,8:2]`, or a call of one of the algebra's functions on such expressions.
/// Bad syntax and broken rules both throw TextError.
inline LayoutValue evaluate_layout_expression(std::string_view text) {
  return detail::ExpressionReader(text).read_all();
}

/// A template, so that nothing merely convertible to a LayoutValue can choose it.
template <class... Kinds>
std::string to_string(const std::variant<std::int64_t, Kinds...>& value) {
  using std::to_string;
  return std::visit([](const auto& held) { return to_string(held); }, value);
}

}  // namespace estoc
