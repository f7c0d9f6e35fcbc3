// Delimited text, and the numbers in it, as spreadsheets and people save them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace estoc::cli {

struct SheetRow {
  int line = 0;
  std::vector<std::string> cells;  // Trimmed, and without the empty ones at the end. There is at least one.
};

/// The file's text, with plain spaces and with "\n" at the end of every line.
std::string read_sheet_text(const std::string& path);

/// The rows of that text that are not blank. A space as the delimiter stands for any run of spaces and tabs.
std::vector<SheetRow> split_rows(std::string contents, char delimiter);

/// The whole number in a cell, with a decimal point or a decimal comma. A failure calls the cell `name`.
std::int64_t cell_number(std::string_view name, const std::string& cell);

}  // namespace estoc::cli
