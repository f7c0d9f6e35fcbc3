// The values that options take. Each parser throws `UsageError` for text that it does not know.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <estoc/device.hpp>
#include <estoc/dtype.hpp>

namespace estoc::cli {

/// Decimal digits and nothing else.
std::optional<std::int64_t> whole_number(std::string_view digits);

/// The numbers in "16x4096x7168"; none if the text is not of that form.
std::vector<std::int64_t> extents_in(std::string_view shape);

/// What lies between the separators: at least one part, which may be empty.
std::vector<std::string> lower_case_parts(std::string_view words, char separator);

/// A floating-point type by its name or a common alias, in either case.
std::optional<DType> float_type_named(std::string_view name);

/// The type of a product's operands, and how they are multiplied.
struct OperandType {
  DType type = DType::f32;
  Math math = Math::ieee;

  [[nodiscard]] std::string name() const { return math == Math::tf32 ? "tf32" : name_of(type); }
};

/// A floating-point type, tf32, s8 or u8.
OperandType parse_operand_type(std::string_view option, std::string_view name);

/// "cpu", "cuda" or "cuda:N"; with no text, the first GPU if there is one. A GPU that is missing is an error.
Device parse_device(std::string_view name);

using Pattern = std::function<bool(const std::string&)>;

/// A POSIX extended regular expression, matched anywhere in a string and in either case.
Pattern parse_pattern(std::string_view option, const std::string& expression);

/// The same, for an expression in the program's own text.
inline Pattern pattern(const std::string& expression) { return parse_pattern("a pattern", expression); }

}  // namespace estoc::cli
