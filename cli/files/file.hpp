// Files read with bounds. Every failure names the file.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include "text.hpp"

namespace estoc::cli {

using OpenFile = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

[[noreturn]] void fail_to(std::string_view action, const std::string& path,
                          const std::string& cause = system_error_text());

/// Takes over what `fopen` or `fdopen` returned for `path`.
OpenFile opened(std::FILE* file, std::string_view action, const std::string& path);

/// A regular file, of which only the parts asked for are read.
class InputFile {
 public:
  explicit InputFile(std::string path);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::uint64_t size() const { return size_; }

  /// Throws unless the file holds these bytes. `part` says what they are meant to be.
  void require(std::uint64_t offset, std::uint64_t bytes, std::string_view part) const;
  void read(void* destination, std::uint64_t offset, std::uint64_t bytes, std::string_view part) const;
  [[nodiscard]] std::string read_text(std::uint64_t offset, std::uint64_t bytes, std::string_view part) const;
  [[nodiscard]] std::uint64_t read_little_endian(std::uint64_t offset, int bytes, std::string_view part) const;

 private:
  std::string path_;
  std::uint64_t size_;
  OpenFile file_;
};

/// All of a small file, which may be a pipe.
std::string read_small_file(const std::string& path);

/// Decodes UTF-16 that starts with its byte-order mark. Any other text is returned as it is.
std::string as_utf8(std::string bytes, const std::string& path);

}  // namespace estoc::cli
