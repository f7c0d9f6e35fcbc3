// Outputs: files that are written whole or not at all, and streams. "-" is the standard output.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "files/file.hpp"

namespace estoc::cli {

/// If the caller closed the standard output, the next file to be opened would take its number, and get the messages.
void reserve_standard_descriptors();

/// Whether this is a pipe, a device or one of the process's descriptors, which can be neither read back nor replaced.
bool is_stream(const std::string& path);

/// Call this before any work or message. It throws if writing could not even start, so that a mistyped path costs no
/// work. If the path is the standard output, messages go to the standard error from here on.
void claim_output(const std::string& path);

/// Throws if the path's ending names a format other than `own`, such as ".npy".
void require_ending(std::string_view option, const std::string& path, std::string_view own);

/// Throws if writing to `path` would change one of `others`, under whichever name. Empty names are skipped.
void require_distinct(std::string_view option, const std::string& path, const std::vector<std::string>& others);

/// For output that is written as it comes. A file is emptied, but a descriptor is left as the shell opened it.
OpenFile open_output(const std::string& path);

/// Writes and flushes. `path` is for the error.
void write_parts(const OpenFile& file, const std::string& path, std::initializer_list<std::string_view> parts);

/// Readers see the old file or the new one, never a part. A link is followed, and permissions are kept.
void write_whole(const std::string& path, std::initializer_list<std::string_view> parts);

/// While this lives, a signal that ends the process first removes the file. The name must outlive it.
class RemovedOnSignal {
 public:
  explicit RemovedOnSignal(const char* path);
  RemovedOnSignal(const RemovedOnSignal&) = delete;
  RemovedOnSignal& operator=(const RemovedOnSignal&) = delete;
  ~RemovedOnSignal();

 private:
  std::size_t slot_ = 0;
};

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
  std::optional<RemovedOnSignal> removal_;
};

}  // namespace estoc::cli
