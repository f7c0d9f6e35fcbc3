// The numbers of a grouped call, and which rows they give to whom.
#pragma once

#include <cstdint>
#include <vector>

#include "support/array.hpp"

namespace estoc::test {

struct GroupSpec {
  GroupKind kind = GroupKind::ends;
  std::vector<std::int32_t> numbers{};
  Storage storage{};
  std::int64_t expected_rows = 0;
  std::int64_t alignment = 1;
  DType type = DType::s32;
};

/// Valid numbers for groups of these sizes.
GroupSpec groups_of(GroupKind kind, const std::vector<std::int32_t>& sizes);

/// The rows, or the K, that valid numbers need.
std::int64_t extent_of(const GroupSpec& spec);

std::ostream& operator<<(std::ostream& out, const GroupSpec& spec);

/// A range of rows, or of K, that belongs to one group.
struct Part {
  std::int64_t group;
  std::int64_t begin;
  std::int64_t end;
};

/// With bad numbers clamped as the documentation says that a GPU does. Ends are rounded up to `alignment`.
std::vector<Part> parts_of(const GroupSpec& spec, std::int64_t groups, std::int64_t extent, std::int64_t alignment = 1);

/// The group of each row, or -1. With counts, it runs through the rows of one batch after another.
std::vector<std::int64_t> owners_of(const GroupSpec& spec, std::int64_t groups, std::int64_t rows);

/// The numbers on a device.
class GroupNumbers {
 public:
  explicit GroupNumbers(const GroupSpec& spec, Device where = device());

  /// As many as before, at the same address.
  void set(const std::vector<std::int32_t>& numbers);
  [[nodiscard]] const Groups& groups() const { return groups_; }

 private:
  Array array_;
  Groups groups_;
};

}  // namespace estoc::test
