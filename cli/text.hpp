// Formatting, printing and failing, for every subcommand.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include <fmt/core.h>

namespace estoc::cli {

/// The command line asks for something that makes no sense: exit status 2, where every other failure is 1.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Out of line, so that {fmt}'s engine is compiled once.
std::string formatted(fmt::string_view format, fmt::format_args values);

/// Flushes, so that a run that is cut short still shows what it had found.
void write_line(std::string_view line);

/// Leaves the standard output to a command's data.
void send_lines_to_standard_error();

/// To the standard error, after the command's name.
void complain(std::string_view message);

template <class... Values>
std::string text(fmt::format_string<const Values&...> format, const Values&... values) {
  return formatted(format, fmt::make_format_args(values...));
}

template <class... Values>
void print_line(fmt::format_string<const Values&...> format, const Values&... values) {
  write_line(text(format, values...));
}

template <class Failure = std::runtime_error, class... Values>
[[noreturn]] void fail(fmt::format_string<const Values&...> format, const Values&... values) {
  throw Failure(text(format, values...));
}

/// Adds an item to a list in prose.
void append(std::string& list, std::string_view item, std::string_view separator = ", ");

/// The start of some text from a file, safe to show on a terminal.
std::string excerpt(std::string_view contents, std::size_t longest = 40);

std::string_view trimmed(std::string_view words);
std::string lower_case(std::string_view word);

/// What `errno` means.
std::string system_error_text();

}  // namespace estoc::cli
