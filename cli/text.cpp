#include "text.hpp"

#include <cctype>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include <fmt/format.h>

namespace estoc::cli {

std::string formatted(fmt::string_view format, fmt::format_args values) { return fmt::vformat(format, values); }

void write_line(std::string_view line) {
  const std::string ended = std::string(line.substr(0, line.find_last_not_of(' ') + 1)) + '\n';
  if (std::fputs(ended.c_str(), stdout) == EOF || std::fflush(stdout) == EOF) {
    fail("cannot write to the standard output: {}", system_error_text());
  }
}

void append(std::string& list, std::string_view item, std::string_view separator) {
  if (!list.empty() && !item.empty()) list += separator;
  list += item;
}

std::string lower_case(std::string_view word) {
  std::string lowered(word);
  for (char& letter : lowered) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lowered;
}

std::string system_error_text() { return std::generic_category().message(errno); }

}  // namespace estoc::cli
