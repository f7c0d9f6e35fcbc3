// Reading the text form of tuples and layouts, which `to_string` writes, and printing them to streams. Host only.
#pragma once

#include <cstddef>
#include <cstdint>
#include <ostream>
#include <string>
#include <string_view>

#include "estoc/error.hpp"
#include "estoc/layout/swizzle.hpp"

namespace estoc {

/// The longest text that is read.
inline constexpr std::size_t max_layout_text = 4096;

/// A fault at a place in a text. The message starts with the column.
class TextError : public Error {
 public:
  TextError(std::size_t column, const std::string& message)
      : Error(Kind::value, "column " + std::to_string(column) + ": " + message), column_(column) {}

  /// Counted in bytes, from 1.
  [[nodiscard]] std::size_t column() const noexcept { return column_; }

 private:
  std::size_t column_;
};

namespace detail {

/// Reads tokens, tuples and layouts from left to right. Blanks may stand between any two tokens.
class LayoutReader {
 public:
  explicit LayoutReader(std::string_view text) : text_(text) {
    if (text.size() > max_layout_text) {
      throw TextError(max_layout_text + 1,
                      "the text must have at most " + std::to_string(max_layout_text) + " characters");
    }
  }

  /// The column of the next token.
  std::size_t column() {
    while (current() == ' ' || (current() >= '\t' && current() <= '\r')) ++position_;
    return position_ + 1;
  }

  bool accept(char symbol) {
    column();
    if (current() != symbol) return false;
    ++position_;
    return true;
  }

  void expect(char symbol, const char* expectation) {
    if (!accept(symbol)) fail_expecting(expectation);
  }

  void expect_end() {
    if (column() <= text_.size()) fail_expecting("the end of the text");
  }

  [[noreturn]] void fail_expecting(const char* expectation) {
    const std::size_t place = column();
    std::string found = "the end of the text";
    if (place <= text_.size()) {
      const bool is_printable = current() > ' ' && current() <= '~';
      found = is_printable ? std::string{'\'', current(), '\''}
                           : "byte " + std::to_string(static_cast<unsigned char>(current()));
    }
    throw TextError(place, std::string("expected ") + expectation + ", but found " + found);
  }

  /// Empty if the next token is not a name.
  std::string_view read_name() {
    const std::size_t first = column() - 1;
    while (is_letter() || (position_ > first && (is_digit() || current() == '_'))) ++position_;
    return text_.substr(first, position_ - first);
  }

  Tuple read_tuple() {
    Tuple tuple;
    read_part(tuple, 0);
    return tuple;
  }

  /// Reads the stride that follows `shape` and its colon. `start` is the column of the shape.
  Layout read_stride_of(const Tuple& shape, std::size_t start) {
    const Tuple stride = read_tuple();
    try {
      return {shape, stride};
    } catch (const Error& error) {
      throw TextError(start, error.what());
    }
  }

 private:
  [[nodiscard]] char current() const { return position_ < text_.size() ? text_[position_] : '\0'; }
  [[nodiscard]] bool is_digit() const { return current() >= '0' && current() <= '9'; }
  [[nodiscard]] bool is_letter() const { return (current() | ' ') >= 'a' && (current() | ' ') <= 'z'; }

  void read_part(Tuple& tuple, int depth) {
    const std::size_t start = column();
    if (!accept('(')) {
      tuple.push(read_leaf());
      if (tuple.is_malformed) {
        throw TextError(start, "a tuple holds at most " + std::to_string(Tuple::max_leaves) + " integers");
      }
      return;
    }
    if (depth == Tuple::max_depth) {
      throw TextError(start, "tuples nest at most " + std::to_string(Tuple::max_depth) + " deep");
    }
    const int first = tuple.leaf_count;
    do {
      read_part(tuple, depth + 1);
    } while (accept(','));
    expect(')', "',' or ')'");
    tuple.enclose(first);
  }

  std::int64_t read_leaf() {
    const std::size_t start = column();
    // CuTe prints its constants as _8, so those can be pasted in.
    if (accept('_') && !is_digit()) return whole;
    const bool is_negative = accept('-');
    column();
    if (!is_digit()) fail_expecting(is_negative ? "a digit" : "an integer or '('");
    std::int64_t value = 0;
    for (; is_digit(); ++position_) {
      const int digit = current() - '0';
      if (value > (INT64_MAX - digit) / 10) throw TextError(start, "an integer must fit in 63 bits");
      value = value * 10 + digit;
    }
    return is_negative ? -value : value;
  }

  std::string_view text_;
  std::size_t position_ = 0;
};

}  // namespace detail

/// Reads `8` or `(4,(2,3))`. Throws TextError.
inline Tuple parse_tuple(std::string_view text) {
  detail::LayoutReader reader(text);
  const Tuple tuple = reader.read_tuple();
  reader.expect_end();
  return tuple;
}

/// Reads `8:2` or `(4,(2,3)):(2,(1,8))`. Throws TextError.
inline Layout parse_layout(std::string_view text) {
  detail::LayoutReader reader(text);
  const std::size_t start = reader.column();
  const Tuple shape = reader.read_tuple();
  reader.expect(':', "':' and a stride");
  const Layout layout = reader.read_stride_of(shape, start);
  reader.expect_end();
  return layout;
}

inline std::ostream& operator<<(std::ostream& stream, const Tuple& tuple) { return stream << to_string(tuple); }
inline std::ostream& operator<<(std::ostream& stream, const Layout& layout) { return stream << to_string(layout); }
inline std::ostream& operator<<(std::ostream& stream, const Tiler& tiler) { return stream << to_string(tiler); }
inline std::ostream& operator<<(std::ostream& stream, const Swizzle& swizzle) { return stream << to_string(swizzle); }
inline std::ostream& operator<<(std::ostream& stream, const SwizzledLayout& swizzled) {
  return stream << to_string(swizzled);
}

}  // namespace estoc
