#include "bench/shapes_file.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>

#include "files/file.hpp"
#include "files/spreadsheet.hpp"
#include "text.hpp"
#include "values.hpp"

namespace estoc::cli {
namespace {

constexpr std::string_view digits = "0123456789";
constexpr std::array<std::string_view, 3> extent_names{"M", "N", "K"};

using Column = std::optional<std::size_t>;

/// Where a header puts each field.
struct Columns {
  std::array<Column, 3> extents{};
  Column shape{};
  Column type{};
  std::size_t count = 0;
  bool repeats = false;  // Two columns mean the same.

  [[nodiscard]] bool has_extents() const { return extents[0] && extents[1] && extents[2]; }
  [[nodiscard]] bool complete() const { return has_extents() || shape; }
};

/// A heading may be followed by a remark in brackets, and the first by the "#" that NumPy writes.
Columns columns_of(const SheetRow& row) {
  Columns columns{.count = row.cells.size()};
  for (std::size_t index = 0; index < row.cells.size(); ++index) {
    std::string name = lower_case(row.cells[index].substr(0, row.cells[index].find_first_of("([")));
    std::erase_if(name, [](char letter) { return std::isalnum(static_cast<unsigned char>(letter)) == 0; });
    Column* column = nullptr;
    for (std::size_t axis = 0; axis < extent_names.size(); ++axis) {
      if (name == lower_case(extent_names[axis])) column = &columns.extents[axis];
    }
    if (name == "shape" || name == "mxnxk") column = &columns.shape;
    if (name == "dtype" || name == "datatype" || name == "type") column = &columns.type;
    if (column == nullptr) continue;
    columns.repeats |= column->has_value();
    *column = index;
  }
  return columns;
}

/// Digits in groups of three, with one kind of mark between the groups.
std::optional<std::int64_t> grouped_number(std::string_view cell) {
  const std::size_t first = cell.find_first_not_of(digits);
  if (first < 1 || first > 3 || cell.front() == '0' || (cell.size() - first) % 4 != 0) return std::nullopt;
  if (std::string_view(",. '_\xa0").find(cell[first]) == std::string_view::npos) return std::nullopt;
  std::string joined(cell.substr(0, first));
  for (std::size_t mark = first; mark < cell.size(); mark += 4) {
    if (cell[mark] != cell[first]) return std::nullopt;
    joined += cell.substr(mark + 1, 3);
  }
  return whole_number(joined);
}

/// A whole number followed by a decimal mark and zeros.
std::optional<std::int64_t> number_with_zeros(std::string_view cell) {
  const std::size_t mark = cell.find_last_of(".,");
  if (mark == std::string_view::npos || cell.find_first_not_of('0', mark + 1) != std::string_view::npos)
    return std::nullopt;
  const std::string_view whole = cell.substr(0, mark);
  if (whole.find(cell[mark]) != std::string_view::npos) return std::nullopt;
  const auto plain = whole_number(whole);
  return plain ? plain : grouped_number(whole);
}

/// "4.096e+03", as NumPy saves it. A form with too few digits to reach the units may have been rounded.
std::optional<std::int64_t> scientific_number(std::string_view name, std::string_view cell) {
  const std::string lowered = lower_case(cell);
  const std::size_t mark = lowered.find("e+");
  if (mark == std::string::npos) return std::nullopt;
  std::string figures = lowered.substr(0, mark);
  if (figures.size() > 1 && figures[1] != '.' && figures[1] != ',') return std::nullopt;
  if (figures.size() > 1) figures.erase(1, 1);
  const std::optional<std::int64_t> exponent = whole_number(lowered.substr(mark + 2));
  if (!exponent) return std::nullopt;
  if (*exponent >= std::ssize(figures)) {
    fail("{} is \"{}\", which may have been rounded; write all its digits", name, excerpt(cell));
  }
  return number_with_zeros(figures.insert(static_cast<std::size_t>(*exponent) + 1, "."));
}

std::int64_t parse_extent(std::string_view name, std::string_view cell) {
  if (cell.empty()) fail("{} is missing", name);
  if (const auto plain = whole_number(cell)) return *plain;
  if (const auto scientific = scientific_number(name, cell)) return *scientific;
  const auto grouped = grouped_number(cell);
  const auto with_zeros = number_with_zeros(cell);
  if (grouped && with_zeros)
    fail("{} is \"{}\", which may be {} or {}; write one of those", name, cell, *with_zeros, *grouped);
  if (!grouped && !with_zeros)
    fail("{} is \"{}\", but it must be a positive whole number in digits", name, excerpt(cell));
  return grouped ? *grouped : *with_zeros;
}

std::string_view cell_at(const SheetRow& row, Column column) {
  return column && *column < row.cells.size() ? std::string_view(row.cells[*column]) : std::string_view();
}

/// "#" also starts a spreadsheet's errors, such as #REF!, and labels such as #1. Their rows hold data.
bool is_comment(const SheetRow& row, const Columns& columns) {
  const std::string& first = row.cells.front();
  if (!first.starts_with('#')) return false;
  const bool is_error = first == "#N/A" || first.starts_with("###") ||
                        (first.find(' ') == std::string::npos && (first.ends_with('!') || first.ends_with('?')));
  const bool is_label =
      whole_number(first.substr(1)) && std::count(columns.extents.begin(), columns.extents.end(), 0U) == 0;
  return row.cells.size() == 1 || !(is_error || is_label);
}

/// A comment, a rule, a heading between groups of rows, a row of totals, or the header once more.
bool is_remark(const SheetRow& row, const Columns& columns) {
  if (is_comment(row, columns)) return true;
  if (const Columns again = columns_of(row); again.extents == columns.extents && again.shape == columns.shape)
    return true;
  std::vector<std::string> words;
  for (const std::string& cell : row.cells) {
    if (cell.find_first_not_of("-=:`") != std::string::npos) words.push_back(lower_case(cell));
  }
  if (words.empty()) return true;
  const std::string first = words.front().substr(0, words.front().find(':'));
  if (first == "total" || first == "totals" || first == "subtotal" || first == "grand total" || first == "sum")
    return true;
  return words.size() == 1 && std::isalpha(static_cast<unsigned char>(words.front().front())) != 0 &&
         words.front().find_first_of(",;\t") == std::string::npos;
}

void add_row(std::vector<GemmShape>& shapes, const SheetRow& row, const Columns& columns,
             std::vector<FactorType> types) {
  if (row.cells.size() > columns.count) {
    fail("it has {} cells where {} are expected; a cell that holds the separator needs quotes", row.cells.size(),
         columns.count);
  }
  std::vector<std::int64_t> extents;
  if (columns.has_extents()) {
    for (std::size_t axis = 0; axis < extent_names.size(); ++axis) {
      extents.push_back(parse_extent(extent_names[axis], cell_at(row, columns.extents[axis])));
    }
  } else {
    extents = extents_in(cell_at(row, columns.shape));
    if (extents.size() != 3) fail("shape is \"{}\", but it must be MxNxK", excerpt(cell_at(row, columns.shape)));
  }
  if (const std::string_view type = cell_at(row, columns.type); !type.empty()) {
    types = {parse_factor_type("dtype", excerpt(type))};
  }
  for (const auto& [type, math] : types) {
    shapes.push_back({extents[0], extents[1], extents[2], type, math});
    if (const std::string why = shapes.back().objection(); !why.empty())
      fail("the shape is {}, but {}", shapes.back().name(), why);
  }
}

struct Sheet {
  Columns columns;
  std::vector<SheetRow> rows;  // Those below the header.
};

/// The delimiter is the one under which a header appears. With none, the rows must start at once as M, N and K.
Sheet find_sheet(const std::string& contents, const std::string& path) {
  std::optional<Sheet> bare;
  std::optional<Sheet> headed;
  int header_line = 0;
  for (const char delimiter : {',', ';', '\t', '|', ' '}) {
    const std::vector<SheetRow> rows = split_rows(contents, delimiter);
    if (rows.empty()) fail("{} is empty, but it must list shapes under a header such as M,N,K", path);
    const auto header = std::find_if(rows.begin(), rows.end(), [&](const SheetRow& row) {
      const Columns columns = columns_of(row);
      // Any title can be cut at its spaces into words of which one is "shape".
      return delimiter == ' ' ? columns.has_extents() && !headed : columns.complete();
    });
    if (header != rows.end() && (!headed || columns_of(*header).count > headed->columns.count)) {
      headed = {columns_of(*header), {header + 1, rows.end()}};
      header_line = header->line;
    }
    const std::vector<std::string>& first = rows.front().cells;
    const bool numbers =
        std::all_of(first.begin(), first.end(), [](const std::string& cell) { return whole_number(cell).has_value(); });
    if (first.size() == 3 && numbers && !bare) bare = {{.extents = {0, 1, 2}, .count = 3}, rows};
    if (first.size() == 1 && extents_in(first[0]).size() == 3 && !bare) bare = {{.shape = 0, .count = 1}, rows};
  }
  if (headed && headed->columns.repeats) fail("{}, line {}: two columns have the same heading", path, header_line);
  if (headed || bare) return headed ? *headed : *bare;
  const SheetRow first = split_rows(contents, '\n').front();
  fail("{}, line {}: neither \"{}\" nor a later line is a header with the columns M, N and K", path, first.line,
       excerpt(first.cells.front()));
}

}  // namespace

std::vector<GemmShape> read_shapes(const std::string& path, const std::vector<FactorType>& default_types) {
  const std::string bytes = read_small_file(path);
  if (bytes.starts_with("PK\x03\x04")) fail("{} is a workbook or a zip archive; save the sheet as CSV", path);
  const Sheet sheet = find_sheet(plain_text(bytes), path);
  std::vector<GemmShape> shapes;
  for (const SheetRow& row : sheet.rows) {
    try {
      if (!is_remark(row, sheet.columns)) add_row(shapes, row, sheet.columns, default_types);
    } catch (const std::runtime_error& cause) {
      fail("{}, line {}: {}", path, row.line, cause.what());
    }
  }
  if (shapes.empty()) fail("{} has a header, but no shapes below it", path);
  return shapes;
}

}  // namespace estoc::cli
