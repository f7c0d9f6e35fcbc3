#pragma once

#include <string>
#include <string_view>

namespace estoc::cli {

/// Replaces the file at `path`. If that fails, what was there is left as it was.
void write_whole_file(const std::string& path, std::string_view contents);

}  // namespace estoc::cli
