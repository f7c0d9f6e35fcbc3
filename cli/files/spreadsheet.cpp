#include "files/spreadsheet.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "text.hpp"

namespace estoc::cli {
namespace {

using namespace std::string_view_literals;

/// Only ASCII means anything in these files, so nothing else needs to survive.
std::string from_utf16(std::string_view bytes, std::size_t low) {
  std::string narrow;
  for (std::size_t unit = 0; unit + 1 < bytes.size(); unit += 2) {
    const int code =
        static_cast<unsigned char>(bytes[unit + low]) + 256 * static_cast<unsigned char>(bytes[unit + 1 - low]);
    narrow += code < 0x80 ? static_cast<char>(code) : code == 0xa0 || code == 0x202f ? ' ' : '?';
  }
  return narrow;
}

/// How many characters the quoted cell at the start of `rest` takes; 0 if it is not one. An unmatched quote is text.
std::size_t quoted_length(std::string_view rest) {
  if (!rest.starts_with('"')) return 0;
  std::size_t closing = rest.find('"', 1);
  while (closing != std::string_view::npos && rest.substr(closing).starts_with("\"\"")) {
    closing = rest.find('"', closing + 2);
  }
  if (closing == std::string_view::npos) return 0;
  const bool ends_cell = closing + 1 == rest.size() || ",;|\t \n"sv.find(rest[closing + 1]) != std::string_view::npos;
  return ends_cell ? closing + 1 : 0;
}

}  // namespace

std::string plain_text(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe")) return plain_text(from_utf16(bytes.substr(2), 0));
  if (bytes.starts_with("\xfe\xff")) return plain_text(from_utf16(bytes.substr(2), 1));
  // A byte-order mark, line ends, no-break spaces, the multiplication sign, and the end-of-file mark of DOS.
  constexpr std::array<std::pair<std::string_view, std::string_view>, 7> replacements{
      {{"\ufeff", ""}, {"\r\n", "\n"}, {"\r", "\n"}, {"\u00a0", " "}, {"\u202f", " "}, {"\u00d7", "x"}, {"\x1a", ""}}};
  std::string plain;
  while (!bytes.empty()) {
    const auto* const found = std::find_if(replacements.begin(), replacements.end(),
                                           [&](const auto& pair) { return bytes.starts_with(pair.first); });
    const auto [from, to] = found == replacements.end() ? std::pair(bytes.substr(0, 1), bytes.substr(0, 1)) : *found;
    plain += to;
    bytes.remove_prefix(from.size());
  }
  return plain;
}

std::vector<SheetRow> split_rows(std::string_view contents, char delimiter) {
  const std::string stops = delimiter == ' ' ? " \t\n" : std::string{delimiter, '\n'};
  std::vector<SheetRow> rows;
  SheetRow row{.line = 1};
  int line = 1;
  for (bool more = true; more;) {
    contents.remove_prefix(std::min(contents.find_first_not_of(delimiter == '\t' ? " " : " \t"), contents.size()));
    const std::size_t quoted = quoted_length(contents);
    const std::size_t end = std::min(contents.find_first_of(stops, quoted), contents.size());
    std::string cell(contents.substr(0, end));
    if (quoted > 0) cell.erase(quoted - 1, 1).erase(0, 1);
    line += static_cast<int>(std::count(cell.begin(), cell.end(), '\n'));
    row.cells.emplace_back(trimmed(cell));

    more = end < contents.size();
    if (!more || contents[end] == '\n') {
      while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
      if (!row.cells.empty()) rows.push_back(std::move(row));
      row = {.line = ++line};
    }
    contents.remove_prefix(more ? end + 1 : end);
  }
  return rows;
}

}  // namespace estoc::cli
