#include "text.hpp"

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include <fmt/format.h>

namespace estoc::cli {
namespace {

bool lines_go_to_standard_error = false;

}  // namespace

std::string formatted(fmt::string_view format, fmt::format_args values) { return fmt::vformat(format, values); }

void write_line(std::string_view line) {
  const std::string ended = std::string(line.substr(0, line.find_last_not_of(' ') + 1)) + '\n';
  std::FILE* const stream = lines_go_to_standard_error ? stderr : stdout;
  if (std::fputs(ended.c_str(), stream) == EOF || std::fflush(stream) == EOF) {
    fail("cannot write to the standard {}: {}", lines_go_to_standard_error ? "error" : "output", system_error_text());
  }
}

void send_lines_to_standard_error() { lines_go_to_standard_error = true; }

void complain(std::string_view message) { std::fputs(text("estoc: {}\n", message).c_str(), stderr); }

std::string excerpt(std::string_view contents, std::size_t longest) {
  contents = contents.substr(0, contents.find_last_not_of(" \n") + 1);
  std::string shown(contents.substr(0, longest));
  for (char& letter : shown) {
    if (letter < ' ' || letter > '~') letter = '?';
  }
  return contents.size() > longest ? shown + "..." : shown;
}

void append(std::string& list, std::string_view item, std::string_view separator) {
  if (!list.empty() && !item.empty()) list += separator;
  list += item;
}

std::string_view trimmed(std::string_view words) {
  words.remove_prefix(std::min(words.find_first_not_of(" \t"), words.size()));
  return words.substr(0, words.find_last_not_of(" \t") + 1);
}

std::string lower_case(std::string_view word) {
  std::string lowered(word);
  for (char& letter : lowered) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lowered;
}

std::string system_error_text() { return std::generic_category().message(errno); }

}  // namespace estoc::cli
