#include "files/tuning_file.hpp"

#include <filesystem>

#include "files/output.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

/// An empty file, such as `mktemp` leaves, holds nothing to lose.
bool holds_something(const std::string& path) {
  return std::filesystem::exists(path) && !read_small_file(path).empty();
}

}  // namespace

TuningTable load_tuning(const std::string& path) {
  TuningTable table = TuningTable::load(path);
  for (const std::string& warning : table.warnings()) complain(text("warning: {}: {}", path, warning));
  return table;
}

void add_to_tuning(const std::string& path, const TuningTable& measured) {
  const UpdateLock lock(path);
  TuningTable table = holds_something(path) ? TuningTable::load(path) : TuningTable();
  table.merge(measured);
  write_whole(path, {table.text()});
}

void require_extendable_tuning(const std::string& path) {
  claim_output(path);
  if (!is_stream(path) && holds_something(path)) load_tuning(path);
}

}  // namespace estoc::cli
