#include "files/file.hpp"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdlib>
#include <filesystem>

#include "text.hpp"

namespace estoc::cli {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to(std::string_view action, const std::string& path,
                          const std::string& cause = system_error_text()) {
  fail("cannot {} {}: {}", action, path, cause);
}

/// Takes over what `fopen` or `fdopen` returned for `path`.
OpenFile opened(std::FILE* file, std::string_view action, const std::string& path) {
  if (file == nullptr) fail_to(action, path);
  return {file, std::fclose};
}

/// A path that cannot be examined counts as absent. Writing to it then gives the reason.
fs::file_status status_of(const fs::path& path) {
  std::error_code unused;
  return fs::status(path, unused);
}

/// This comes before opening the file, since opening a pipe would wait for a writer.
std::uint64_t regular_file_size(const std::string& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) fail_to("read", path, error.message());
  if (!fs::is_regular_file(status))
    fail("{} is {}", path, fs::is_directory(status) ? "a folder" : "not a regular file");
  return fs::file_size(path);
}

/// Where a chain of links ends. Unlike `weakly_canonical`, this follows a link to a file that is not there yet.
fs::path link_target(const std::string& link) {
  constexpr int longest_chain = 40;
  fs::path path = link;
  std::error_code unused;
  for (int step = 0; fs::is_symlink(path, unused); ++step) {
    if (step == longest_chain) fail_to("write", link, std::generic_category().message(ELOOP));
    path = path.parent_path() / fs::read_symlink(path);
  }
  return path;
}

void write_parts(const OpenFile& file, const std::string& path, std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts) {
    if (!part.empty() && std::fwrite(part.data(), part.size(), 1, file.get()) != 1) fail_to("write", path);
  }
  if (std::fflush(file.get()) != 0) fail_to("write", path);
}

fs::perms permissions_of_new_files() {
  const mode_t mask = umask(0);
  umask(mask);
  return static_cast<fs::perms>(0666 & ~mask);
}

}  // namespace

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
  if (bytes > longest) fail("{} is damaged: {} should be {} bytes, but none is over {}", path_, part, bytes, longest);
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

void require_writable(const std::string& path) {
  if (path.empty()) fail<UsageError>("the output's name is empty");
  const fs::file_status existing = status_of(path);
  if (fs::is_directory(existing)) fail_to("write", path, "it is a folder");
  if (fs::exists(existing) && access(path.c_str(), W_OK) != 0) fail_to("write", path);
  if (fs::is_other(existing)) return;
  const fs::path folder = link_target(path).replace_filename(".");
  if (access(folder.c_str(), W_OK | X_OK) != 0) fail_to("write", path);
}

void write_whole(const std::string& path, std::initializer_list<std::string_view> parts) {
  const fs::file_status existing = status_of(path);
  if (fs::exists(existing) && !fs::is_regular_file(existing)) {
    // A device or a pipe must be written to, not replaced.
    return write_parts(opened(std::fopen(path.c_str(), "wb"), "write", path), path, parts);
  }
  const fs::path target = link_target(path);
  std::string draft = target.parent_path() / ".estoc-XXXXXX";
  const int descriptor = mkstemp(draft.data());
  if (descriptor < 0) fail_to("write", path);
  std::error_code ignored;
  try {
    const OpenFile file = opened(fdopen(descriptor, "wb"), "write", path);
    write_parts(file, path, parts);
    // Some file systems have no permissions, which is no reason to lose the result.
    fs::permissions(draft, fs::exists(existing) ? existing.permissions() : permissions_of_new_files(), ignored);
    if (fsync(descriptor) != 0 || std::rename(draft.c_str(), target.c_str()) != 0) fail_to("write", path);
  } catch (...) {
    fs::remove(draft, ignored);
    throw;
  }
}

UpdateLock::UpdateLock(const std::string& path) : lock_path_(link_target(path) += ".lock") {
  // Each holder removes the lock's file, so a waiter may wake up holding a file that has lost that name.
  struct stat held {};
  struct stat named {};
  do {
    file_ = opened(std::fopen(lock_path_.c_str(), "a"), "lock", lock_path_);
    const int descriptor = fileno(file_.get());
    if (flock(descriptor, LOCK_EX) != 0 || fstat(descriptor, &held) != 0) fail_to("lock", lock_path_);
  } while (stat(lock_path_.c_str(), &named) != 0 || named.st_ino != held.st_ino);
}

UpdateLock::~UpdateLock() { std::remove(lock_path_.c_str()); }

}  // namespace estoc::cli
