#include "bench/shapes_file.hpp"

#include <algorithm>
#include <cctype>
#include <optional>
#include <utility>

#include "files/spreadsheet.hpp"
#include "text.hpp"
#include "values.hpp"

namespace estoc::cli {
namespace {

using Column = std::optional<std::size_t>;

/// Where a header puts each field.
struct Columns {
  Column m{};
  Column n{};
  Column k{};
  Column shape{};
  Column type{};
  std::size_t count = 0;
  bool repeats = false;  // Two columns mean the same.

  [[nodiscard]] bool has_extents() const { return m && n && k; }
};

/// A heading may be followed by a remark in brackets, and the first may start with the "#" that NumPy writes.
Columns columns_of(const SheetRow& row) {
  constexpr std::pair<std::string_view, Column Columns::*> headings[]{
      {"m", &Columns::m},         {"n", &Columns::n},        {"k", &Columns::k},       {"shape", &Columns::shape},
      {"mxnxk", &Columns::shape}, {"dtype", &Columns::type}, {"type", &Columns::type}, {"datatype", &Columns::type}};
  Columns columns{.count = row.cells.size()};
  for (std::size_t index = 0; index < row.cells.size(); ++index) {
    std::string name = lower_case(row.cells[index].substr(0, row.cells[index].find_first_of("([")));
    std::erase_if(name, [](unsigned char letter) { return std::isalnum(letter) == 0; });
    for (const auto& [heading, field] : headings) {
      if (name == heading) columns.repeats |= std::exchange(columns.*field, index).has_value();
    }
  }
  return columns;
}

/// "#" also starts a spreadsheet's errors, such as #REF!, and labels such as #1. Their rows hold data.
bool is_comment(const SheetRow& row, const Columns& columns) {
  static const Pattern is_error = pattern("^#(N/A$|##|[^ ]*[!?]$)");
  const std::string& first = row.cells.front();
  if (!first.starts_with('#')) return false;
  const bool is_label = whole_number(first.substr(1)) && columns.m != 0U && columns.n != 0U && columns.k != 0U;
  return row.cells.size() == 1 || !(is_error(first) || is_label);
}

/// A comment, the header once more, a rule, a row of totals, or a heading between groups of rows.
bool is_remark(const SheetRow& row, const Columns& columns) {
  static const Pattern is_rule = pattern("^[-=:`]*$");
  static const Pattern is_total = pattern("^(totals?|subtotal|grand total|sum)(:|$)");
  static const Pattern is_heading = pattern("^\"?[a-z][^,;\t]*$");
  const Columns again = columns_of(row);
  if (again.m == columns.m && again.n == columns.n && again.k == columns.k && again.shape == columns.shape) return true;
  std::vector<std::string> words = row.cells;
  std::erase_if(words, is_rule);
  return is_comment(row, columns) || words.empty() || is_total(words[0]) || (words.size() == 1 && is_heading(words[0]));
}

void add_row(std::vector<GemmShape>& shapes, const SheetRow& row, const Columns& columns,
             std::vector<OperandType> types) {
  if (row.cells.size() > columns.count) {
    fail("it has {} cells where {} are expected; a cell that holds the separator needs quotes", row.cells.size(),
         columns.count);
  }
  const auto cell = [&](Column column) { return column && *column < row.cells.size() ? row.cells[*column] : ""; };
  const std::vector<std::int64_t> extents =
      columns.has_extents() ? std::vector{cell_number("M", cell(columns.m)), cell_number("N", cell(columns.n)),
                                          cell_number("K", cell(columns.k))}
                            : extents_in(cell(columns.shape));
  if (extents.size() != 3) fail("shape is \"{}\", but it must be MxNxK", excerpt(cell(columns.shape)));
  if (!cell(columns.type).empty()) types = {parse_operand_type("dtype", excerpt(cell(columns.type)))};
  for (const auto& [type, math] : types) {
    const GemmShape shape{extents[0], extents[1], extents[2], type, math};
    if (!shape.objection().empty()) fail("the shape is {}, but {}", shape.name(), shape.objection());
    shapes.push_back(shape);
  }
}

struct Sheet {
  Columns columns;
  int header_line = 0;
  std::vector<SheetRow> rows;  // Those below the header.
};

/// The columns of a file that has no header, if its first row is a shape.
std::optional<Columns> implied_columns(const std::vector<std::string>& first) {
  if (first.size() == 1 && extents_in(first[0]).size() == 3) return Columns{.shape = 0, .count = 1};
  static const Pattern is_numeric = pattern("^[0-9][0-9.,' _e+]*$");
  if (first.size() == 3 && std::all_of(first.begin(), first.end(), is_numeric)) {
    return Columns{.m = 0, .n = 1, .k = 2, .count = 3};
  }
  return std::nullopt;
}

/// The delimiter is the one that gives the widest header. With no header, the shapes must start in the first row.
Sheet find_sheet(const std::string& contents, const std::string& path) {
  std::optional<Sheet> bare;
  std::optional<Sheet> headed;
  for (const char delimiter : {',', ';', '\t', '|', ' '}) {
    const std::vector<SheetRow> rows = split_rows(contents, delimiter);
    if (rows.empty()) fail("{} is empty, but it must list shapes under a header such as M,N,K", path);
    const auto header = std::find_if(rows.begin(), rows.end(), [&](const SheetRow& row) {
      const Columns columns = columns_of(row);
      // Spaces are the last resort, since any title can be cut at them into words of which one is "shape".
      return delimiter == ' ' ? columns.has_extents() && !headed : columns.has_extents() || columns.shape;
    });
    if (header != rows.end() && (!headed || header->cells.size() > headed->columns.count)) {
      headed = {columns_of(*header), header->line, {header + 1, rows.end()}};
    }
    if (const auto columns = implied_columns(rows.front().cells); columns && !bare) bare = {*columns, 0, rows};
  }
  if (headed) return *headed;
  if (bare) return *bare;
  const std::size_t start = contents.find_first_not_of(" \t\n");
  fail("{}, line {}: neither \"{}\" nor a later line is a header with the columns M, N and K", path,
       1 + std::count(contents.data(), contents.data() + start, '\n'),
       excerpt(contents.substr(start, contents.find('\n', start) - start)));
}

}  // namespace

std::vector<GemmShape> read_shapes(const std::string& path, const std::vector<OperandType>& default_types) {
  const Sheet sheet = find_sheet(read_sheet_text(path), path);
  if (sheet.columns.repeats) fail("{}, line {}: two columns have the same heading", path, sheet.header_line);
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
