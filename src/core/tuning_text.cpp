// The text form of a tuning table. Tables outlive releases: whatever version 1 spells must keep its meaning.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <vector>

#include "core/manifest.hpp"
#include "core/message.hpp"
#include "core/tuning.hpp"

namespace estoc::detail {
namespace {

constexpr std::string_view title = "estoc tuning table version";
constexpr std::int64_t version = 1;
constexpr std::array all_types{DType::f64, DType::f32, DType::f16, DType::bf16, DType::e4m3, DType::e5m2, DType::s8,
                               DType::u8,  DType::s32, DType::s64, DType::u4,   DType::s4,   DType::e2m1};
constexpr std::array<std::string_view, 5> all_orders{"rows", "columns", "strided", "prepacked", "sparse"};

using Words = std::vector<std::string_view>;

Words split(std::string_view text, std::string_view separators) {
  Words words;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find_first_of(separators), text.size());
    if (end > 0) words.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return words;
}

std::string joined(const Words& words, std::size_t begin, std::size_t end) {
  std::string text;
  for (std::size_t index = begin; index < end; ++index) text.append(index > begin ? " " : "").append(words[index]);
  return text;
}

Words words_of(std::string_view line) { return split(line.substr(0, line.find('#')), " \t"); }

/// Numbers have one spelling, because problems are compared as text.
bool is_count(std::string_view digits) {
  return !digits.empty() && digits.find_first_not_of("0123456789") == std::string_view::npos &&
         (digits.front() != '0' || digits.size() == 1);
}

bool are_counts(std::string_view text, std::size_t count) {
  const Words parts = split(text, "x");
  return parts.size() == count && std::count(text.begin(), text.end(), 'x') + 1 == std::ssize(parts) &&
         std::all_of(parts.begin(), parts.end(), is_count);
}

bool is_matrix_text(std::string_view text) {
  const Words parts = split(text, ":");
  return (parts.size() == 2 || (parts.size() == 3 && are_counts(parts[2], 2))) &&
         std::count(text.begin(), text.end(), ':') + 1 == std::ssize(parts) &&
         std::any_of(all_types.begin(), all_types.end(), [&](DType type) { return parts[0] == name_of(type); }) &&
         std::ranges::find(all_orders, parts[1]) != all_orders.end();
}

/// The rule of its field that a value breaks; empty if it breaks none.
std::string rule_broken(const TuningField& field, std::string_view value) {
  switch (field.kind) {
    case TuningField::Kind::matrix: return is_matrix_text(value) ? "" : "like f32:rows or e4m3:columns:128x128";
    case TuningField::Kind::count: return is_count(value) ? "" : "a whole number";
    case TuningField::Kind::volume: return are_counts(value, 3) ? "" : "three whole numbers, like 1x3x3";
    case TuningField::Kind::word: break;
  }
  const Words allowed = split(field.words, " ");
  if (std::ranges::find(allowed, value) != allowed.end()) return {};
  return message(allowed.size() > 1 ? "one of " : "", field.words, field.usual.empty() ? "" : " or be left out");
}

/// Problems are compared as text, so the fields take the operation's order, and usual values are left out.
template <class Fields>
std::string canonical_text(const Operation& operation, std::string_view shape, const Fields& fields) {
  std::string text = message(operation.name, ' ', shape);
  for (const TuningField& field : operation.tuning_fields) {
    const auto given = fields.find(field.name);
    if (given != fields.end() && given->second != field.usual) text += message(' ', field.name, '=', given->second);
  }
  return text;
}

const Operation* tunable_operation(std::string_view name) {
  const auto found = std::ranges::find(operations(), name, &Operation::name);
  return found == operations().end() || found->tuning_shape.empty() ? nullptr : &*found;
}

/// Empty for a line that is not the title.
std::string_view version_in(const Words& words) {
  return words.size() > 1 && joined(words, 0, words.size() - 1) == title ? words.back() : std::string_view();
}

class Parser {
 public:
  explicit Parser(std::string_view source) : source_(source) {}

  ChoicesByDevice parse(std::string_view text) {
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
      fail("tuning: ", source_, " is in UTF-16, but a table must be saved as UTF-8");
    }
    while (!text.empty()) {
      constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
      if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
      const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
      ++line_;
      if (const Words words = words_of(text.substr(0, end)); !words.empty()) parse_line(words);
      text.remove_prefix(std::min(end + (text.substr(end).starts_with("\r\n") ? 2 : 1), text.size()));
    }
    if (!has_title_) fail("tuning: ", source_, " is empty, but a table starts with \"", title, ' ', version, '"');
    return std::move(choices_);
  }

 private:
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail("tuning: ", source_, ", line ", line_, ": ", parts...);
  }

  static std::string quoted(std::string_view word) {
    std::string shown(word.substr(0, 60));
    std::replace_if(
        shown.begin(), shown.end(), [](char letter) { return letter < ' ' || letter > '~'; }, '?');
    return '"' + shown + '"';
  }

  void parse_line(const Words& words) {
    // The title may come again, where tables were joined end to end.
    if (const std::string_view found = version_in(words); !found.empty()) {
      if (found != std::to_string(version))
        refuse("the version is ", quoted(found), ", but this estoc reads only ", version);
      has_title_ = true;
      device_.clear();
    } else if (!has_title_) {
      refuse("it is ", quoted(joined(words, 0, words.size())), ", but a table starts with \"", title, ' ', version,
             '"');
    } else if (words[0] == "device") {
      if (words.size() < 3 || (words[1] != "cpu" && words[1] != "cuda"))
        refuse("\"device\" needs cpu or cuda, then a name");
      device_ = joined(words, 1, words.size());
    } else if (const Operation* operation = tunable_operation(words[0])) {
      if (device_.empty()) refuse("a choice comes before any \"device\" line");
      parse_choice(*operation, words);
    } else {
      refuse("it starts with ", quoted(words[0]),
             ", but a line starts with \"device\", \"#\" or an operation, such as \"gemm\"");
    }
  }

  void parse_choice(const Operation& operation, const Words& words) {
    const std::string_view shape = words.size() > 1 ? words[1] : "";
    if (!are_counts(shape, split(operation.tuning_shape, "x").size())) {
      refuse("the shape is ", quoted(shape), ", but it must be ", operation.tuning_shape);
    }
    std::map<std::string_view, std::string_view> fields;
    for (std::size_t index = 2; index < words.size(); ++index) {
      const std::size_t equals = words[index].find('=');
      if (equals == std::string_view::npos) refuse(quoted(words[index]), " is not NAME=VALUE");
      const std::string_view name = words[index].substr(0, equals);
      if (!fields.emplace(name, words[index].substr(equals + 1)).second) refuse(quoted(name), " is given twice");
    }
    const std::string problem = canonical_text(operation, shape, fields);

    const auto take = [&](std::string_view name) {
      const auto field = fields.extract(name);
      if (field.empty() || field.mapped().empty()) refuse(name, "= is missing");
      return field.mapped();
    };
    for (const TuningField& field : operation.tuning_fields) {
      if (!field.usual.empty() && !fields.contains(field.name)) continue;
      const std::string_view value = take(field.name);
      const std::string rule = rule_broken(field, value);
      if (!rule.empty()) refuse(field.name, " is ", quoted(value), ", but it must be ", rule);
    }
    const TunedChoice choice{std::string(take("kernel")), parse_time(take("us"))};
    if (!fields.empty()) refuse(quoted(fields.begin()->first), " is not a field of version ", version);
    choices_[device_][problem] = choice;
  }

  [[nodiscard]] double parse_time(std::string_view text) const {
    double time = 0;
    const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), time);
    if (error != std::errc{} || stop != text.data() + text.size() || !std::isfinite(time) || time < 0) {
      refuse("us is ", quoted(text), ", but it must be a number such as 12.5");
    }
    return time;
  }

  std::string_view source_;
  int line_ = 0;
  bool has_title_ = false;
  std::string device_;
  ChoicesByDevice choices_;
};

}  // namespace

std::string device_text(Device device) {
  const std::string name =
      device.kind == Device::Kind::cpu
          ? message("cpu ", cpu_info().name, ", ", cpu_info().vector_unit)
          : message("cuda ", gpu_info(device.index).name, ", ", gpu_info(device.index).sm_count, " SMs");
  const Words words = words_of(name);
  return joined(words, 0, words.size());
}

std::string matrix_text(const ScaledMatrix& matrix, std::int64_t rows, std::int64_t columns) {
  const Matrix& values = matrix.values;
  // The stride of an axis of extent 1 is 0 here, and tells nothing.
  const bool by_rows = values.column_stride == 1 || (rows == 1 && columns == 1);
  const char* order = by_rows ? "rows" : values.row_stride == 1 ? "columns" : "strided";
  if (matrix.shuffled != MatrixAxis::none) order = "prepacked";
  if (matrix.sparse != MatrixAxis::none) order = "sparse";
  if (!matrix.scales.present()) return message(values.type, ':', order);
  return message(values.type, ':', order, ':', Dims{matrix.rows.block, matrix.columns.block});
}

std::string problem_text(const Operation& operation, Device device, const CallLimits& limits, TuningLine line) {
  const bool on_cpu = device.kind == Device::Kind::cpu;
  line.fields[on_cpu ? threads_field.name : sms_field.name] =
      std::to_string(on_cpu ? limits.max_threads : limits.max_sms);
  return canonical_text(operation, to_string(line.shape), line.fields);
}

ChoicesByDevice parse_choices(std::string_view text, std::string_view source) { return Parser(source).parse(text); }

std::string print_choices(const ChoicesByDevice& choices) {
  std::string text = message(title, ' ', version, '\n');
  for (const auto& [device, problems] : choices) {
    text += message("\ndevice ", device, '\n');
    for (const auto& [problem, choice] : problems) {
      text += message(problem, " kernel=", choice.kernel, " us=", choice.microseconds, '\n');
    }
  }
  return text;
}

}  // namespace estoc::detail
