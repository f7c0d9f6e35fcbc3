// Delimited text as spreadsheets and people save it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace estoc::cli {

struct SheetRow {
  int line = 0;
  std::vector<std::string> cells;  // Trimmed, and without the empty ones at the end; never none.
};

/// UTF-8, with plain spaces and "\n" for every kind of line end.
std::string plain_text(std::string_view bytes);

/// The rows that are not blank. A space as the delimiter stands for any run of spaces and tabs.
std::vector<SheetRow> split_rows(std::string_view contents, char delimiter);

}  // namespace estoc::cli
