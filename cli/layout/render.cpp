#include "layout/render.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "text.hpp"

namespace estoc::cli {
namespace {

constexpr std::int64_t max_table_side = 32;

// In pixels.
constexpr std::int64_t margin = 12;
constexpr std::int64_t letter_width = 8;
constexpr std::int64_t line_height = 18;
constexpr std::int64_t cell_height = 32;

std::string table_entry(const Grid& grid, std::int64_t row, std::int64_t column) {
  if (!grid.is_shared_out()) return std::to_string(grid.offset(row, column));
  const auto owner = grid.owner(row, column);
  return owner ? text("T{}V{}", owner->thread, owner->value) : ".";
}

/// One of 32 pale colours. Neighbouring numbers lie far apart on the colour wheel.
std::string colour_of(std::int64_t number) {
  const double hue = static_cast<double>(number % 32 * 13 % 32) / 32;
  const auto channel = [hue](double phase) {
    return std::lround(210 + 45 * std::cos(2 * std::numbers::pi * (hue - phase)));
  };
  return text("#{:02x}{:02x}{:02x}", channel(0), channel(1.0 / 3), channel(2.0 / 3));
}

struct Cell {
  std::string upper;
  std::string lower;
  std::string colour = "#ffffff";
};

Cell picture_cell(const Grid& grid, std::int64_t row, std::int64_t column) {
  if (!grid.is_shared_out()) {
    const int bank = grid.bank(row, column);
    return {std::to_string(grid.offset(row, column)), text("b{}", bank), colour_of(bank)};
  }
  const auto owner = grid.owner(row, column);
  return owner ? Cell{text("T{}", owner->thread), text("V{}", owner->value), colour_of(owner->thread)} : Cell{};
}

/// No label holds a character that XML reserves.
std::string label(std::int64_t x, std::int64_t y, const std::string& words, const char* style = "") {
  return text("<text x=\"{}\" y=\"{}\"{}>{}</text>\n", x, y, style, words);
}

std::int64_t width_of(const std::string& words) { return letter_width * std::ssize(words); }

}  // namespace

std::vector<std::string> render_table(const Grid& grid) {
  const std::int64_t rows = std::min(grid.rows(), max_table_side);
  const std::int64_t columns = std::min(grid.columns(), max_table_side);
  std::size_t width = std::to_string(columns - 1).size();
  for (std::int64_t cell = 0; cell < rows * columns; ++cell) {
    width = std::max(width, table_entry(grid, cell % rows, cell / rows).size());
  }

  std::vector<std::string> lines = {"   |", "---+" + std::string(columns * (width + 1), '-')};
  for (std::int64_t column = 0; column < columns; ++column) lines.front() += text(" {:>{}}", column, width);
  for (std::int64_t row = 0; row < rows; ++row) {
    std::string& line = lines.emplace_back(text("{:>2} |", row));
    for (std::int64_t column = 0; column < columns; ++column) {
      line += text(" {:>{}}", table_entry(grid, row, column), width);
    }
  }
  if (rows < grid.rows() || columns < grid.columns()) {
    lines.push_back(text("the first {}x{} of {}x{} are shown", rows, columns, grid.rows(), grid.columns()));
  }
  return lines;
}

std::string render_svg(const Grid& grid, const std::string& title, const std::vector<std::string>& notes) {
  constexpr const char* faint = R"( font-size="10" fill="#444444")";
  std::vector<Cell> cells;
  std::int64_t cell_width = std::max(cell_height, width_of(std::to_string(grid.columns())));
  for (std::int64_t row = 0; row < grid.rows(); ++row) {
    for (std::int64_t column = 0; column < grid.columns(); ++column) {
      const Cell& cell = cells.emplace_back(picture_cell(grid, row, column));
      cell_width = std::max({cell_width, width_of(cell.upper) + letter_width, width_of(cell.lower)});
    }
  }

  std::vector<std::string> captions = notes;
  captions.insert(captions.begin(), title);
  captions.emplace_back(grid.is_shared_out() ? "cells: thread and value, coloured by thread"
                                             : "cells: offset and bank, coloured by bank");
  const std::int64_t left = 2 * margin + width_of(std::to_string(grid.rows()));
  const std::int64_t top = 2 * margin + line_height * (std::ssize(captions) + 1);
  std::int64_t width = left + cell_width * grid.columns() + margin;
  for (const std::string& caption : captions) width = std::max(width, 2 * margin + width_of(caption));
  const std::int64_t height = top + cell_height * grid.rows() + margin;

  std::string svg = text(R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}")"
                         R"( font-family="monospace" font-size="12">)"
                         "\n<rect width=\"{0}\" height=\"{1}\" fill=\"#ffffff\"/>\n",
                         width, height);
  for (std::int64_t line = 0; line < std::ssize(captions); ++line) {
    svg += label(margin, margin + line_height * (line + 1), captions[line], line == 0 ? R"( font-weight="bold")" : "");
  }
  svg += "<g text-anchor=\"middle\">\n";
  for (std::int64_t column = 0; column < grid.columns(); ++column) {
    svg += label(left + cell_width * column + cell_width / 2, top - margin / 2, std::to_string(column), faint);
  }
  for (std::int64_t row = 0; row < grid.rows(); ++row) {
    const std::int64_t y = top + cell_height * row;
    svg += label((left + margin) / 2, y + cell_height * 5 / 8, std::to_string(row), faint);
    for (std::int64_t column = 0; column < grid.columns(); ++column) {
      const Cell& cell = cells[row * grid.columns() + column];
      const std::int64_t x = left + cell_width * column;
      svg += text(R"(<rect x="{}" y="{}" width="{}" height="{}" fill="{}" stroke="#888888"/>)", x, y, cell_width,
                  cell_height, cell.colour);
      svg += label(x + cell_width / 2, y + cell_height * 7 / 16, cell.upper);
      svg += label(x + cell_width / 2, y + cell_height * 7 / 8, cell.lower, faint);
    }
  }
  return svg + "</g>\n</svg>\n";
}

}  // namespace estoc::cli
