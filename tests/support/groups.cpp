#include "support/groups.hpp"

#include <algorithm>
#include <numeric>

#include <estoc/numeric/arithmetic.hpp>

namespace estoc::test {
namespace {

constexpr std::int64_t run_rows = 128;

std::vector<Part> parts_of_ids(const std::vector<std::int32_t>& ids, std::int64_t groups) {
  std::vector<Part> parts;
  for (std::int64_t begin = 0; begin < std::ssize(ids); begin += run_rows) {
    std::int64_t end = begin;
    while (end < std::min<std::int64_t>(begin + run_rows, std::ssize(ids)) && ids[end] == ids[begin]) ++end;
    if (ids[begin] >= 0 && ids[begin] < groups) parts.push_back({ids[begin], begin, end});
  }
  return parts;
}

}  // namespace

GroupSpec groups_of(GroupKind kind, const std::vector<std::int32_t>& sizes) {
  GroupSpec spec{kind, sizes};
  if (kind == GroupKind::group_ids) {
    spec.numbers.clear();
    for (std::int32_t group = 0; group < std::ssize(sizes); ++group) {
      spec.numbers.resize(round_up(std::ssize(spec.numbers), run_rows), -1);
      spec.numbers.insert(spec.numbers.end(), sizes[group], group);
    }
  } else if (kind != GroupKind::counts) {
    std::partial_sum(sizes.begin(), sizes.end(), spec.numbers.begin());
  }
  return spec;
}

std::int64_t extent_of(const GroupSpec& spec) {
  if (spec.kind == GroupKind::group_ids || spec.numbers.empty()) return std::ssize(spec.numbers);
  return *std::max_element(spec.numbers.begin(), spec.numbers.end());
}

std::ostream& operator<<(std::ostream& out, const GroupSpec& spec) {
  constexpr std::array names{"ends", "group_ids", "counts", "k_ends"};
  out << names.at(static_cast<std::size_t>(spec.kind));
  for (auto first = spec.numbers.begin(); first != spec.numbers.end();) {
    const auto last = std::find_if(first, spec.numbers.end(), [&](std::int32_t other) { return other != *first; });
    out << " " << *first;
    if (last - first > 1) out << " (" << last - first << " times)";
    first = last;
  }
  return out << ", " << spec.storage << ", expected_rows " << spec.expected_rows << ", alignment " << spec.alignment
             << ", " << name_of(spec.type);
}

std::vector<Part> parts_of(const GroupSpec& spec, std::int64_t groups, std::int64_t extent, std::int64_t alignment) {
  if (spec.kind == GroupKind::group_ids) return parts_of_ids(spec.numbers, groups);
  std::vector<Part> parts;
  for (std::int64_t group = 0; group < groups; ++group) {
    const std::int64_t earlier_end = spec.kind == GroupKind::counts || group == 0 ? 0 : parts.back().end;
    const std::int64_t begin = std::min(round_up(earlier_end, spec.alignment), extent);
    const std::int64_t end = round_up(std::max<std::int64_t>(spec.numbers.at(group), begin), alignment);
    parts.push_back({group, begin, std::min(end, extent)});
  }
  return parts;
}

std::vector<std::int64_t> owners_of(const GroupSpec& spec, std::int64_t groups, std::int64_t rows) {
  const bool batched = spec.kind == GroupKind::counts;
  std::vector<std::int64_t> owners(batched ? groups * rows : rows, -1);
  for (const Part& part : parts_of(spec, groups, rows)) {
    std::fill_n(owners.begin() + (batched ? part.group * rows : 0) + part.begin, part.end - part.begin, part.group);
  }
  return owners;
}

GroupNumbers::GroupNumbers(const GroupSpec& spec, Device where)
    : array_(spec.type, {std::ssize(spec.numbers)}, spec.storage, where),
      groups_{spec.kind, array_.view(), spec.expected_rows, spec.alignment} {
  set(spec.numbers);
}

void GroupNumbers::set(const std::vector<std::int32_t>& numbers) {
  array_.fill([&](Index at) { return numbers.at(at.column); });
}

}  // namespace estoc::test
