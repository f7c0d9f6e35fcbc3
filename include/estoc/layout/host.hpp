// What layouts need on the host only: their text form, and the Error for a broken rule. The headers in layout/device/
// leave this out so that kernels need not compile <string>. Their namesakes in layout/ add it.
#pragma once

#include <string>

#include "estoc/error.hpp"
#include "estoc/layout/device/swizzle.hpp"

namespace estoc {

/// As in `(4,(2,3))`.
inline std::string to_string(const Tuple& tuple) {
  std::string text;
  for (int leaf = 0; leaf < tuple.leaf_count; ++leaf) {
    if (leaf > 0) text += ',';
    text.append(tuple.opens[leaf], '(');
    text += tuple.leaves[leaf] == whole ? "_" : std::to_string(tuple.leaves[leaf]);
    text.append(tuple.closes[leaf], ')');
  }
  if (tuple.is_malformed) text += "...";
  return text;
}

namespace detail {

inline std::string to_string(const RuleArgument& argument) {
  if (argument.kind == RuleArgument::Kind::integer) return std::to_string(argument.integer);
  if (argument.kind == RuleArgument::Kind::tuple) return to_string(*argument.shape);
  if (argument.kind == RuleArgument::Kind::layout)
    return to_string(*argument.shape) + ':' + to_string(*argument.stride);
  std::string text = "[";
  for (int first = 0; first < argument.shape->leaf_count; first = argument.shape->end_of_mode(first)) {
    Tuple shape;
    Tuple stride;
    shape.push_mode(*argument.shape, first);
    stride.push_mode(*argument.stride, first);
    if (first > 0) text += ',';
    text += to_string(shape) + ':' + to_string(stride);
  }
  return text + ']';
}

template <class>
void throw_broken_rule(const Call& call, const char* rule) {
  std::string message = call.function;
  const char* separator = "(";
  for (const RuleArgument& argument : call.arguments) {
    if (argument.kind != RuleArgument::Kind::absent) message.append(separator).append(to_string(argument));
    separator = ", ";
  }
  message += "): ";
  for (; *rule != '\0'; ++rule) message += *rule == '_' ? ' ' : *rule;
  throw Error(Error::Kind::value, message);
}

}  // namespace detail

/// As in `(4,(2,3)):(2,(1,8))`.
inline std::string to_string(const Layout& layout) { return detail::to_string(detail::quote(layout)); }

/// As in `[4:1,8:2]`.
inline std::string to_string(const Tiler& tiler) { return detail::to_string(detail::quote(tiler)); }

/// As in `swizzle(3,4,3)`.
inline std::string to_string(const Swizzle& swizzle) {
  return "swizzle" + to_string(Tuple{swizzle.bits, swizzle.base, swizzle.shift});
}

/// As in `compose(swizzle(3,3,3),(8,64):(64,1))`.
inline std::string to_string(const SwizzledLayout& swizzled) {
  return "compose(" + to_string(swizzled.swizzle) + ',' + to_string(swizzled.layout) + ')';
}

}  // namespace estoc
