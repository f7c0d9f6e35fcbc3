// How a line of a tuning table spells a problem: `OPERATION SHAPE NAME=VALUE...`.
// Tables outlive releases, so whatever a release spells must keep its meaning.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include <estoc/detail/matrix.hpp>
#include <estoc/view.hpp>

namespace estoc::detail {

struct TuningField {
  enum class Kind : std::uint8_t { matrix, count, word, volume };

  std::string_view name;
  Kind kind;
  std::string_view words{};  // Those that a `word` may be, with spaces between them.
  /// A field that has this value, or none, is left out of the line. Without one, the field is required.
  std::string_view usual{};
};

struct TuningLine {
  Dims shape;
  std::map<std::string_view, std::string> fields;  // The limits on threads and SMs are added from `CallLimits`.
};

/// TYPE:ORDER, then :ROWSxCOLUMNS if it has scales.
std::string matrix_text(const ScaledMatrix& matrix, std::int64_t rows, std::int64_t columns);

inline constexpr TuningField batches_field{"batches", TuningField::Kind::count, {}, "1"};
inline constexpr TuningField threads_field{"threads", TuningField::Kind::count, {}, "0"};
inline constexpr TuningField sms_field{"sms", TuningField::Kind::count, {}, "0"};
inline constexpr TuningField swiglu_field{"activation", TuningField::Kind::word, "swiglu", "none"};

}  // namespace estoc::detail
