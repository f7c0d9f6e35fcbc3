#include "layout_command.hpp"

#include <algorithm>
#include <cstdio>
#include <optional>
#include <variant>

#include <estoc/layout/expression.hpp>

#include "files/output.hpp"
#include "layout/grid.hpp"
#include "layout/render.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

/// The part of `expression` round a column, and a caret beneath it.
std::string point_at(const std::string& expression, std::size_t column) {
  constexpr std::size_t reach = 60;
  const std::size_t first = column > reach ? column - reach : 0;
  std::string excerpt = expression.substr(first, 2 * reach);
  std::replace_if(
      excerpt.begin(), excerpt.end(), [](char letter) { return letter < ' ' || letter > '~'; }, ' ');
  return text("  {}\n  {:>{}}", excerpt, '^', column - first);
}

LayoutValue evaluate(const char* name, const std::string& expression) {
  try {
    return evaluate_layout_expression(expression);
  } catch (const TextError& error) {
    fail("{}, {}\n{}", name, error.what(), point_at(expression, error.column()));
  }
}

std::optional<SwizzledLayout> as_layout(const LayoutValue& value) {
  if (const auto* plain = std::get_if<Layout>(&value)) return SwizzledLayout{{}, *plain};
  if (const auto* swizzled = std::get_if<SwizzledLayout>(&value)) return *swizzled;
  return std::nullopt;
}

/// Keeps only enough of an overlong line for it to be refused.
std::optional<std::string> read_line() {
  int letter = std::getchar();
  if (letter == EOF) return std::nullopt;
  std::string line;
  for (; letter != EOF && letter != '\n'; letter = std::getchar()) {
    if (line.size() <= max_layout_text) line += static_cast<char>(letter);
  }
  return line;
}

int evaluate_lines() {
  int status = 0;
  while (const auto line = read_line()) {
    try {
      write_line(to_string(evaluate_layout_expression(*line)));
    } catch (const TextError& error) {
      print_line("error: {}", error.what());
      status = 1;
    }
  }
  if (std::ferror(stdin) != 0) fail("cannot read the standard input: {}", system_error_text());
  return status;
}

}  // namespace

int run_layout(const LayoutArguments& arguments) {
  const bool needs_every_cell = !arguments.svg.empty() || !arguments.threads.empty();
  if (arguments.expression == "-") {
    if (needs_every_cell) fail<UsageError>("--svg and --threads need one expression, but EXPR is -");
    return evaluate_lines();
  }

  if (!arguments.svg.empty()) {
    require_ending("--svg", arguments.svg, ".svg");
    claim_output(arguments.svg);
  }
  const LayoutValue value = evaluate("EXPR", arguments.expression);
  const std::string result = to_string(value);
  const auto layout = as_layout(value);
  if (!layout) {
    if (needs_every_cell) fail("EXPR is {}, but --svg and --threads need a layout", result);
    write_line(result);
    return 0;
  }
  if (needs_every_cell && size(*layout) > Grid::max_cells) {
    fail("EXPR has {} elements, but --svg and --threads take at most {}", size(*layout), Grid::max_cells);
  }

  Grid grid(*layout, {arguments.element_bits, arguments.vector});
  if (!arguments.threads.empty()) {
    const LayoutValue map = evaluate("--threads", arguments.threads);
    const auto owners = as_layout(map);
    if (!owners) fail("--threads is {}, but it must be a layout", to_string(map));
    grid.share_among(*owners);
  }
  const std::vector<std::string> notes = grid.notes();
  if (!arguments.svg.empty()) write_whole(arguments.svg, {render_svg(grid, result, notes)});

  write_line(result);
  for (const std::string& line : render_table(grid)) write_line(line);
  for (const std::string& note : notes) write_line(note);
  return 0;
}

}  // namespace estoc::cli
