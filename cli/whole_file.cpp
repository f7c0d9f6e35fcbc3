#include "whole_file.hpp"

#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <fstream>

#include "text.hpp"

namespace estoc::cli {

void write_whole_file(const std::string& path, std::string_view contents) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  // Renaming would replace a device, a pipe or a link, where the user means what it leads to.
  const bool is_regular = fs::is_regular_file(path, ignored);
  const bool is_direct = !is_regular && fs::exists(path, ignored);
  const std::string target = is_regular ? fs::canonical(path).string() : path;
  const std::string draft = is_direct ? target : text("{}.{}.part", target, getpid());

  std::ofstream file(draft, std::ios::binary);
  file << contents;
  file.close();
  if (file && (is_direct || std::rename(draft.c_str(), target.c_str()) == 0)) return;
  const std::string reason = system_error_text();
  if (!is_direct) fs::remove(draft, ignored);
  fail("cannot write {}: {}", path, reason);
}

}  // namespace estoc::cli
