#include "files/file.hpp"

#include <iconv.h>

#include <climits>
#include <filesystem>

#include "text.hpp"

namespace estoc::cli {
namespace {

namespace fs = std::filesystem;

/// This comes before opening the file, since opening a pipe would wait for a writer.
std::uint64_t regular_file_size(const std::string& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) fail_to("read", path, error.message());
  if (!fs::is_regular_file(status))
    fail("{} is {}", path, fs::is_directory(status) ? "a folder" : "not a regular file");
  return fs::file_size(path);
}

}  // namespace

void fail_to(std::string_view action, const std::string& path, const std::string& cause) {
  fail("cannot {} {}: {}", action, path, cause);
}

OpenFile opened(std::FILE* file, std::string_view action, const std::string& path) {
  if (file == nullptr) fail_to(action, path);
  return {file, std::fclose};
}

InputFile::InputFile(std::string path)
    : path_(std::move(path)),
      size_(regular_file_size(path_)),
      file_(opened(std::fopen(path_.c_str(), "rb"), "read", path_)) {
  if (size_ == 0) fail("{} is empty", path_);
  constexpr std::string_view pointer = "version https://git-lfs";
  if (size_ >= pointer.size() && read_text(0, pointer.size(), "its start") == pointer) {
    fail("{} is only a Git LFS pointer; `git lfs pull` fetches the data", path_);
  }
}

void InputFile::require(std::uint64_t offset, std::uint64_t bytes, std::string_view part) const {
  if (offset <= size_ && bytes <= size_ - offset) return;
  fail("{} is truncated or damaged: {} should be {} bytes at offset {}, but the file has only {}", path_, part, bytes,
       offset, size_);
}

void InputFile::read(void* destination, std::uint64_t offset, std::uint64_t bytes, std::string_view part) const {
  require(offset, bytes, part);
  if (fseeko(file_.get(), static_cast<off_t>(offset), SEEK_SET) != 0) fail_to("read", path_);
  if (bytes == 0 || std::fread(destination, bytes, 1, file_.get()) == 1) return;
  if (std::ferror(file_.get()) != 0) fail_to("read", path_);
  fail("{} shrank while it was being read", path_);
}

std::string InputFile::read_text(std::uint64_t offset, std::uint64_t bytes, std::string_view part) const {
  constexpr std::uint64_t longest = 100'000'000;
  require(offset, bytes, part);
  if (bytes > longest) fail("{} is too large: {} is {} bytes, but the limit is {}", path_, part, bytes, longest);
  std::string contents(bytes, '\0');
  read(contents.data(), offset, bytes, part);
  return contents;
}

std::uint64_t InputFile::read_little_endian(std::uint64_t offset, int bytes, std::string_view part) const {
  const std::string digits = read_text(offset, static_cast<std::uint64_t>(bytes), part);
  std::uint64_t value = 0;
  for (std::size_t place = 0; place < digits.size(); ++place) {
    value |= std::uint64_t{static_cast<unsigned char>(digits[place])} << (CHAR_BIT * place);
  }
  return value;
}

std::string read_small_file(const std::string& path) {
  constexpr std::size_t most_bytes = 16 << 20;
  const OpenFile file = opened(std::fopen(path.c_str(), "rb"), "read", path);
  const auto contents = std::make_unique_for_overwrite<char[]>(most_bytes + 1);
  const std::size_t size = std::fread(contents.get(), 1, most_bytes + 1, file.get());
  if (std::ferror(file.get()) != 0) fail_to("read", path);
  if (size > most_bytes) fail("{} is over {} MiB, which is too large for its kind", path, most_bytes >> 20);
  return {contents.get(), size};
}

std::string as_utf8(std::string bytes, const std::string& path) {
  if (!bytes.starts_with("\xff\xfe") && !bytes.starts_with("\xfe\xff")) return bytes;
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (converter == reinterpret_cast<iconv_t>(-1)) fail("cannot decode {}: {}", path, system_error_text());
  std::string utf8(2 * bytes.size(), '\0');
  char* from = bytes.data();
  char* to = utf8.data();
  std::size_t unread = bytes.size();
  std::size_t room = utf8.size();
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  if (unread > 0) fail("{} starts as UTF-16, but is not from byte {} on", path, bytes.size() - unread);
  return utf8.substr(0, utf8.size() - room);
}

}  // namespace estoc::cli
