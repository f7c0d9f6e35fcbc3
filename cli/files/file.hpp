// Files read with bounds, and written whole or not at all. Every failure names the file.
#pragma once

#include <cstdint>
#include <cstdio>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

namespace estoc::cli {

using OpenFile = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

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

/// Throws if `write_whole` could not even start, so that a mistyped path costs no work.
void require_writable(const std::string& path);

/// Readers see the old file or the new one, never a part. A link is followed, and permissions are kept.
void write_whole(const std::string& path, std::initializer_list<std::string_view> parts);

/// An exclusive lock among the processes that update one file.
class UpdateLock {
 public:
  explicit UpdateLock(const std::string& path);
  UpdateLock(const UpdateLock&) = delete;
  UpdateLock& operator=(const UpdateLock&) = delete;
  ~UpdateLock();

 private:
  std::string lock_path_;
  OpenFile file_{nullptr, nullptr};
};

}  // namespace estoc::cli
