#include "layout/grid.hpp"

#include <algorithm>

#include "text.hpp"

namespace estoc::cli {
namespace {

/// Far beyond any shared memory, and small enough to count in bits.
constexpr std::int64_t max_banked_cosize = std::int64_t{1} << 32;

std::int64_t thread_count(const SwizzledLayout& map) { return size(map.layout.mode(0)); }

template <class OffsetOf>
std::string describe_conflicts(const SwizzledLayout& layout, const OffsetOf& offset_of, std::int64_t threads,
                               std::int64_t values, Access access) {
  detail::Verdict verdict;
  const BankConflicts found = detail::count_bank_conflicts(offset_of, threads, values, access, verdict);
  if (verdict.failed) {
    verdict.broken({"bank_conflicts",
                    {detail::quote(layout.layout), detail::quote(access.element_bits), detail::quote(access.vector)}});
  }
  if (found.ways == 1) return "none";
  return text("{}-way, {} passes instead of {}", found.ways, found.passes, found.ideal_passes);
}

}  // namespace

Grid::Grid(const SwizzledLayout& layout, Access access)
    : layout_(layout), access_(access), rows_(layout.rank() == 1 ? 1 : size(layout.layout.mode(0))) {}

void Grid::share_among(const SwizzledLayout& map) {
  if (size(map) > max_cells) fail("--threads has {} elements, but it may have at most {}", size(map), max_cells);
  owners_.assign(size(layout_), std::nullopt);
  const std::int64_t threads = thread_count(map);
  for (std::int64_t thread = 0; thread < threads; ++thread) {
    for (std::int64_t value = 0; value < size(map) / threads; ++value) {
      const std::int64_t cell = map(thread + threads * value);
      if (cell >= size(layout_)) {
        fail("--threads sends value {} of thread {} to index {}, but EXPR has only {} elements", value, thread, cell,
             size(layout_));
      }
      if (!owners_[cell]) owners_[cell] = Owner{thread, value};
    }
  }
  map_ = map;
}

std::int64_t Grid::offset(std::int64_t row, std::int64_t column) const { return layout_(row + rows_ * column); }

int Grid::bank(std::int64_t row, std::int64_t column) const {
  constexpr std::int64_t bits_in_all_banks = std::int64_t{detail::bank_count} * detail::bank_bits;
  const std::int64_t bit = offset(row, column) % bits_in_all_banks * access_.element_bits % bits_in_all_banks;
  return static_cast<int>(bit / detail::bank_bits);
}

std::optional<Grid::Owner> Grid::owner(std::int64_t row, std::int64_t column) const {
  return owners_[row + rows_ * column];
}

std::string Grid::conflicts_of_owners() const {
  const std::int64_t threads = thread_count(*map_);
  const auto offset_of = [&](std::int64_t index) { return layout_((*map_)(index)); };
  return describe_conflicts(layout_, offset_of, threads, size(*map_) / threads, access_);
}

/// Neighbouring threads take neighbouring vectors, down a column or along a row.
std::string Grid::conflicts_of_walk(bool walks_down) const {
  const std::int64_t vector = access_.vector;
  const bool vectors_lie_in_rows = columns() > 1 && offset(0, 1) == 1;
  const bool walks_with_vectors = walks_down != vectors_lie_in_rows;
  const std::int64_t length = walks_down ? rows_ : columns();
  if ((vectors_lie_in_rows ? columns() : rows_) % vector != 0) {
    fail("--vector is {}, but it must divide the extent of a mode of stride 1", vector);
  }
  const std::int64_t threads = walks_with_vectors ? length / vector : length;
  const auto offset_of = [&](std::int64_t index) {
    const std::int64_t thread = index % threads;
    const std::int64_t value = index / threads;
    const std::int64_t along = walks_with_vectors ? thread * vector + value % vector : thread;
    const std::int64_t across = walks_with_vectors ? value / vector : value;
    return walks_down ? offset(along, across) : offset(across, along);
  };
  return describe_conflicts(layout_, offset_of, threads, size(layout_) / threads, access_);
}

std::vector<std::string> Grid::notes() const {
  std::vector<std::string> lines = {text("size {}, cosize {}", size(layout_), cosize(layout_))};
  if (map_) {
    const auto unowned = std::count(owners_.begin(), owners_.end(), std::nullopt);
    const std::int64_t threads = thread_count(*map_);
    lines.push_back(text("{} threads hold {} each; {} elements have no owner, and {} values are repeats", threads,
                         size(*map_) / threads, unowned, size(*map_) - (size(layout_) - unowned)));
  }
  if (size(layout_) > max_cells || cosize(layout_) > max_banked_cosize) {
    lines.emplace_back("bank conflicts are not counted: this is too large for shared memory");
    return lines;
  }
  const std::string topic = text("bank conflicts ({} x {} bits)", access_.vector, access_.element_bits);
  if (map_) {
    lines.push_back(text("{}: {}", topic, conflicts_of_owners()));
    return lines;
  }
  lines.push_back(text("{} along a row: {}", topic, conflicts_of_walk(false)));
  if (rows_ > 1) lines.push_back(text("{} down a column: {}", topic, conflicts_of_walk(true)));
  return lines;
}

}  // namespace estoc::cli
