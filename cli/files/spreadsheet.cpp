#include "files/spreadsheet.hpp"

#include <csv.h>

#include <algorithm>
#include <new>
#include <optional>
#include <utility>

#include "files/file.hpp"
#include "text.hpp"
#include "values.hpp"

namespace estoc::cli {
namespace {

void replace_all(std::string& contents, std::string_view from, std::string_view to) {
  std::string replaced;
  std::size_t done = 0;
  for (std::size_t found = 0; (found = contents.find(from, done)) != std::string::npos; done = found + from.size()) {
    replaced.append(contents, done, found - done).append(to);
  }
  contents = replaced.append(contents, done);
}

struct ParsedCell {
  std::string contents;
  std::size_t length = 0;  // In the file, with its quotes and the delimiter or line end after it.
  bool complete = false;
};

/// The cell at the start of `rest`. It is left incomplete if its quotes do not follow the rules of CSV.
ParsedCell parse_cell(std::string_view rest, char delimiter, char quote) {
  const auto on_cell = [](void* contents, std::size_t size, void* target) {
    static_cast<ParsedCell*>(target)->contents = trimmed({static_cast<const char*>(contents), size});
    static_cast<ParsedCell*>(target)->complete = true;
  };
  const auto on_line_end = [](int /*letter*/, void* target) { static_cast<ParsedCell*>(target)->complete = true; };
  csv_parser parser{};
  csv_init(&parser, CSV_STRICT | CSV_REPALL_NL);
  csv_set_delim(&parser, delimiter);
  csv_set_quote(&parser, quote);
  ParsedCell cell;
  while (!cell.complete && cell.length < rest.size() && csv_error(&parser) == CSV_SUCCESS) {
    cell.length += csv_parse(&parser, &rest[cell.length], 1, on_cell, on_line_end, &cell);
  }
  csv_free(&parser);
  return cell;
}

/// Reads `cell` with one of the two decimal marks. Only zeros may follow it.
std::optional<std::int64_t> number_with_mark(std::string cell, char decimal_mark) {
  // The last of the marks between thousands is Latin-1's no-break space.
  static const Pattern with_point = pattern("^([0-9]+|[1-9][0-9]{0,2}([, '_\xa0][0-9]{3})+)(\\.0*)?$");
  static const Pattern with_comma = pattern("^([0-9]+|[1-9][0-9]{0,2}([. '_\xa0][0-9]{3})+)(,0*)?$");
  if (!(decimal_mark == '.' ? with_point : with_comma)(cell)) return std::nullopt;
  cell = cell.substr(0, cell.find(decimal_mark));
  std::erase_if(cell, [](char letter) { return letter < '0' || letter > '9'; });
  return whole_number(cell);
}

/// Turns "4.0960e+03", as NumPy saves it, into "4096". Any other text is returned as it is.
std::string without_exponent(std::string_view name, const std::string& cell) {
  static const Pattern scientific = pattern("^[0-9]([.,][0-9]*)?e\\+[0-9]{1,4}$");
  if (!scientific(cell)) return cell;
  const std::size_t plus = cell.find('+');
  const std::size_t units = std::stoul(cell.substr(plus + 1)) + 1;
  std::string figures = cell.substr(0, plus - 1).erase(1, 1);
  if (units > figures.size()) {
    fail("{} is \"{}\", which may have been rounded; write all its digits", name, excerpt(cell));
  }
  return figures.find_first_not_of('0', units) == std::string::npos ? figures.substr(0, units) : cell;
}

}  // namespace

std::string read_sheet_text(const std::string& path) {
  std::string contents = read_small_file(path);
  if (contents.starts_with("PK\x03\x04")) fail("{} is a workbook or a zip archive; save the sheet as CSV", path);
  contents = as_utf8(std::move(contents), path);
  if (contents.find('\0') < 2) fail("{} is binary, or UTF-16 with no byte-order mark; save it as CSV in UTF-8", path);
  std::replace(contents.begin(), contents.end(), '\0', '?');  // A pattern would take it for the end of the cell.
  // A byte-order mark, line ends, no-break spaces, the multiplication sign, and the end-of-file mark of DOS.
  constexpr std::pair<std::string_view, std::string_view> replacements[]{
      {"\ufeff", ""}, {"\r\n", "\n"}, {"\r", "\n"}, {"\u00a0", " "}, {"\u202f", " "}, {"\u00d7", "x"}, {"\x1a", ""}};
  for (const auto& [from, to] : replacements) replace_all(contents, from, to);
  return contents + '\n';
}

std::vector<SheetRow> split_rows(std::string contents, char delimiter) {
  if (delimiter == ' ') replace_all(contents, "\t", " ");
  std::vector<SheetRow> rows;
  SheetRow row{.line = 1};
  int line = 1;
  for (std::string_view rest = contents; !rest.empty();) {
    ParsedCell cell = parse_cell(rest, delimiter, '"');
    // A stray quote, as in `5" tall`, is text. It must not swallow the cells after it.
    if (!cell.complete) cell = parse_cell(rest, delimiter, '\0');
    if (!cell.complete) throw std::bad_alloc();  // With no quotes, libcsv has no other way to fail.
    const std::string_view source = rest.substr(0, cell.length);
    rest.remove_prefix(cell.length);
    if (source != " ") row.cells.push_back(std::move(cell.contents));
    line += static_cast<int>(std::count(source.begin(), source.end(), '\n'));
    if (!source.ends_with('\n')) continue;
    while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
    if (!row.cells.empty()) rows.push_back(row);
    row = {.line = line};
  }
  return rows;
}

std::int64_t cell_number(std::string_view name, const std::string& cell) {
  if (cell.empty()) fail("{} is missing", name);
  const std::string plain = without_exponent(name, cell);
  const std::optional<std::int64_t> with_point = number_with_mark(plain, '.');
  const std::optional<std::int64_t> with_comma = number_with_mark(plain, ',');
  if (with_point && with_comma && *with_point != *with_comma) {
    fail("{} is \"{}\", which may be {} or {}; write one of those", name, cell, std::min(*with_point, *with_comma),
         std::max(*with_point, *with_comma));
  }
  if (with_point) return *with_point;
  if (with_comma) return *with_comma;
  fail("{} is \"{}\", but it must be a positive whole number in digits", name, excerpt(cell));
}

}  // namespace estoc::cli
