#include "files/file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <optional>

#include "text.hpp"

namespace estoc::cli {
namespace {

using Status = struct stat;

constexpr mode_t anyone_may_write = 0666;

[[noreturn]] void fail_to(std::string_view action, const std::string& path) {
  fail("cannot {} {}: {}", action, path, system_error_text());
}

std::optional<Status> status_of(const std::string& path) {
  Status status{};
  return stat(path.c_str(), &status) == 0 ? std::optional(status) : std::nullopt;
}

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

/// Where a chain of links ends, whether or not a file is there yet.
std::string link_target(const std::string& link) {
  constexpr int longest_chain = 40;
  std::string path = link;
  for (int step = 0; step < longest_chain; ++step) {
    std::string next(PATH_MAX, '\0');
    const ssize_t length = readlink(path.c_str(), next.data(), next.size());
    if (length < 0) return path;
    next.resize(static_cast<std::size_t>(length));
    path = next.starts_with('/') ? next : folder_of(path).append(next);
  }
  errno = ELOOP;
  fail_to("write", link);
}

void write_parts(const Descriptor& file, const std::string& path, std::initializer_list<std::string_view> parts) {
  for (std::string_view rest : parts) {
    while (!rest.empty()) {
      const ssize_t written = write(file.number(), rest.data(), rest.size());
      if (written < 0 && errno != EINTR) fail_to("write", path);
      if (written > 0) rest.remove_prefix(static_cast<std::size_t>(written));
    }
  }
}

mode_t mode_of_new_files() {
  const mode_t mask = umask(0);
  umask(mask);
  return anyone_may_write & ~mask;
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

// Without O_NONBLOCK, opening a pipe would wait for a writer.
InputFile::InputFile(std::string path)
    : path_(std::move(path)), file_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  Status status{};
  if (file_.number() < 0 || fstat(file_.number(), &status) != 0) fail_to("read", path_);
  if (!S_ISREG(status.st_mode)) fail("{} is {}", path_, S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  size_ = static_cast<std::uint64_t>(status.st_size);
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
  for (std::uint64_t done = 0; done < bytes;) {
    const ssize_t got =
        pread(file_.number(), static_cast<char*>(destination) + done, bytes - done, static_cast<off_t>(offset + done));
    if (got == 0) fail("{} shrank while it was being read", path_);
    if (got < 0 && errno != EINTR) fail_to("read", path_);
    if (got > 0) done += static_cast<std::uint64_t>(got);
  }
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
  constexpr std::size_t most_mebibytes = 16;
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.number() < 0) fail_to("read", path);
  std::string contents;
  std::array<char, 65536> piece{};
  while (contents.size() <= most_mebibytes << 20) {
    const ssize_t got = ::read(file.number(), piece.data(), piece.size());
    if (got == 0) return contents;
    if (got < 0 && errno != EINTR) fail_to("read", path);
    if (got > 0) contents.append(piece.data(), static_cast<std::size_t>(got));
  }
  fail("{} is over {} MiB, which is too large for its kind", path, most_mebibytes);
}

bool file_exists(const std::string& path) { return status_of(path).has_value(); }

void require_writable(const std::string& path) {
  if (path.empty()) fail<UsageError>("the output's name is empty");
  const std::optional<Status> existing = status_of(path);
  if (existing && S_ISDIR(existing->st_mode)) fail("cannot write {}: it is a folder", path);
  if (existing && access(path.c_str(), W_OK) != 0) fail_to("write", path);
  if (existing && !S_ISREG(existing->st_mode)) return;
  if (access((folder_of(link_target(path)) + ".").c_str(), W_OK | X_OK) != 0) fail_to("write", path);
}

void write_whole(const std::string& path, std::initializer_list<std::string_view> parts) {
  const std::optional<Status> existing = status_of(path);
  if (existing && !S_ISREG(existing->st_mode)) {
    // A device or a pipe must be written to, not replaced.
    const Descriptor stream(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (stream.number() < 0) fail_to("write", path);
    return write_parts(stream, path, parts);
  }
  const std::string target = link_target(path);
  std::string draft = folder_of(target) + ".estoc-XXXXXX";
  const Descriptor file(mkostemp(draft.data(), O_CLOEXEC));
  if (file.number() < 0) fail_to("write", path);
  try {
    write_parts(file, path, parts);
    // Some file systems have no permissions, which is no reason to lose the result.
    static_cast<void>(fchmod(file.number(), existing ? existing->st_mode & ALLPERMS : mode_of_new_files()));
    if (fsync(file.number()) != 0 || std::rename(draft.c_str(), target.c_str()) != 0) fail_to("write", path);
  } catch (...) {
    unlink(draft.c_str());
    throw;
  }
}

UpdateLock::UpdateLock(const std::string& path) : lock_path_(link_target(path) + ".lock") {
  // Each holder removes the lock's file, so a waiter may wake up holding one that no longer has that name.
  while (descriptor_ < 0) {
    const Descriptor file(open(lock_path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, anyone_may_write));
    Status held{};
    if (file.number() < 0 || flock(file.number(), LOCK_EX) != 0 || fstat(file.number(), &held) != 0) {
      fail_to("lock", lock_path_);
    }
    if (const std::optional<Status> named = status_of(lock_path_); named && named->st_ino == held.st_ino) {
      descriptor_ = dup(file.number());
      if (descriptor_ < 0) fail_to("lock", lock_path_);
    }
  }
}

UpdateLock::~UpdateLock() {
  unlink(lock_path_.c_str());
  close(descriptor_);
}

}  // namespace estoc::cli
