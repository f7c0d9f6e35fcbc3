#include "files/output.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "text.hpp"
#include "values.hpp"

namespace estoc::cli {
namespace {

namespace fs = std::filesystem;

/// A path that cannot be examined counts as absent. Writing to it then gives the reason.
fs::file_status status_of(const fs::path& path) {
  std::error_code unused;
  return fs::status(path, unused);
}

/// The descriptor for which a name such as /dev/fd/3 stands. Opening that name again would lose the shell's append
/// mode.
std::optional<int> descriptor_at(const fs::path& path) {
  std::error_code unused;
  const std::optional<std::int64_t> number = whole_number(path.filename().native());
  if (!number || *number > INT_MAX || !fs::equivalent(path.parent_path(), "/dev/fd", unused)) return std::nullopt;
  return static_cast<int>(*number);
}

/// Where a chain of links ends, or reaches a descriptor. Unlike `weakly_canonical`, this follows a link to a file that
/// is not there yet.
fs::path link_target(const std::string& link) {
  constexpr int longest_chain = 40;
  fs::path path = link;
  std::error_code unused;
  for (int step = 0; !descriptor_at(path) && fs::is_symlink(path, unused); ++step) {
    if (step == longest_chain) fail_to("write", link, std::generic_category().message(ELOOP));
    path = path.parent_path() / fs::read_symlink(path);
  }
  return path;
}

std::string spelled_out(const std::string& path) { return path == "-" ? "/dev/stdout" : path; }

/// Devices do not count, since a terminal or /dev/null can serve for several things at once.
bool is_same_file(const std::string& one, const std::string& other) {
  struct stat first {};
  struct stat second {};
  if (stat(one.c_str(), &first) == 0 && stat(other.c_str(), &second) == 0) {
    return first.st_dev == second.st_dev && first.st_ino == second.st_ino && !S_ISCHR(first.st_mode);
  }
  std::error_code error;
  const fs::path place = fs::weakly_canonical(fs::absolute(link_target(one)), error);
  return !error && place == fs::weakly_canonical(fs::absolute(link_target(other)), error);
}

std::optional<int> descriptor_named(const std::string& path) {
  if (path == "-" || is_same_file(path, "/dev/stdout")) return STDOUT_FILENO;
  return descriptor_at(link_target(path));
}

fs::perms permissions_of_new_files() {
  const mode_t mask = umask(0);
  umask(mask);
  return static_cast<fs::perms>(0666 & ~mask);
}

// A lock and the draft that is written under it are the most that exist at once.
std::array<std::atomic<const char*>, 2> temporary_files{};

void remove_temporary_files(int signal) {
  for (const std::atomic<const char*>& slot : temporary_files) {
    if (const char* const path = slot.load()) unlink(path);
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

void reserve_standard_descriptors() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // Opening takes the lowest free number. The file is read-only, so that a write to it still fails.
    if (fcntl(descriptor, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0) fail_to("read", "/dev/null");
  }
}

bool is_stream(const std::string& path) { return descriptor_named(path) || fs::is_other(status_of(path)); }

void require_ending(std::string_view option, const std::string& path, std::string_view own) {
  static const Pattern names_a_format = pattern(
      "^\\.(npy|npz|safetensors|pth?|ckpt|pkl|pickle|gguf|onnx|mat|mtx|h5|hdf5|nc|parquet|arrow|feather|csv|tsv|txt|"
      "jsonl?|"
      "ya?ml|xlsx?|ods|html?|md|pdf|svgz?|png|jpe?g|gif|webp|tiff?|eps|zip|tar|gz|bz2|xz|zst)$");
  const std::string ending = lower_case(fs::path(path).extension().native());
  const bool is_text = ending == ".txt" && own != ".npy";
  if (ending != own && !is_text && names_a_format(ending)) {
    fail<UsageError>("{} is \"{}\", but the output is written as {}", option, path, own);
  }
}

void require_distinct(std::string_view option, const std::string& path, const std::vector<std::string>& others) {
  for (const std::string& other : others) {
    if (path.empty() || other.empty()) continue;
    if (is_same_file(spelled_out(path), spelled_out(other))) {
      fail<UsageError>("{} is \"{}\", but that would overwrite {}, which this command also uses", option, path, other);
    }
  }
}

OpenFile open_output(const std::string& path) {
  const std::optional<int> descriptor = descriptor_named(path);
  return opened(descriptor ? fdopen(dup(*descriptor), "wb") : std::fopen(path.c_str(), "wb"), "write", path);
}

void write_parts(const OpenFile& file, const std::string& path, std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts) {
    if (!part.empty() && std::fwrite(part.data(), part.size(), 1, file.get()) != 1) fail_to("write", path);
  }
  if (std::fflush(file.get()) != 0) fail_to("write", path);
}

void claim_output(const std::string& path) {
  if (path.empty()) fail<UsageError>("the output's name is empty");
  if (const std::optional<int> descriptor = descriptor_named(path)) {
    const int flags = fcntl(*descriptor, F_GETFL);
    if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY) fail_to("write", path, "it is not open for writing");
    if (*descriptor == STDOUT_FILENO) send_lines_to_standard_error();
    return;
  }
  const fs::file_status existing = status_of(path);
  if (fs::is_directory(existing)) fail_to("write", path, "it is a folder");
  if (fs::exists(existing) && access(path.c_str(), W_OK) != 0) fail_to("write", path);
  if (fs::is_other(existing)) return;
  const fs::path folder = link_target(path).replace_filename(".");
  if (access(folder.c_str(), W_OK | X_OK) != 0) fail_to("write", path);
}

void write_whole(const std::string& path, std::initializer_list<std::string_view> parts) {
  if (is_stream(path)) return write_parts(open_output(path), path, parts);
  const fs::file_status existing = status_of(path);
  const fs::path target = link_target(path);
  std::string draft = target.parent_path() / ".estoc-XXXXXX";
  const RemovedOnSignal removal(draft.c_str());  // mkstemp fills the name in where it is.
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
  removal_.emplace(lock_path_.c_str());
}

UpdateLock::~UpdateLock() {
  removal_.reset();  // Once it is removed, the name may be another process's lock.
  std::remove(lock_path_.c_str());
}

RemovedOnSignal::RemovedOnSignal(const char* path) {
  while (temporary_files.at(slot_) != nullptr) ++slot_;
  temporary_files.at(slot_) = path;
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
    // A signal that the caller ignores, as nohup does, stays ignored.
    struct sigaction before {};
    if (sigaction(signal, nullptr, &before) == 0 && before.sa_handler == SIG_DFL)
      std::signal(signal, remove_temporary_files);
  }
}

RemovedOnSignal::~RemovedOnSignal() { temporary_files[slot_] = nullptr; }

}  // namespace estoc::cli
