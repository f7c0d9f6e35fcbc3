#include <iomanip>
#include <sstream>
#include <stdexcept>

#include "fault.hpp"
#include "watch/requests.hpp"

namespace estoc::sim {
namespace {

/// In the order of the table's columns.
template <class Counts>
auto columns_of(Counts& counts) {
  return std::array{&counts.shared_loads.requests,  &counts.shared_loads.bank_conflicts,
                    &counts.shared_stores.requests, &counts.shared_stores.bank_conflicts,
                    &counts.global_loads.requests,  &counts.global_loads.sectors,
                    &counts.global_stores.requests, &counts.global_stores.sectors};
}

void add_counts(MemoryCounts& sum, const MemoryCounts& more) {
  const auto sums = columns_of(sum);
  for (std::size_t i = 0; i < sums.size(); ++i) *sums[i] += *columns_of(more)[i];
  sum.has_uneven_lanes = sum.has_uneven_lanes || more.has_uneven_lanes;
}

}  // namespace

Profile::Profile() : counts_(std::make_unique<Counts>()) {
  if (detail::profiled_counts != nullptr) throw std::logic_error("Profile: this host thread has one already");
  detail::profiled_counts = counts_.get();
}

Profile::~Profile() { detail::profiled_counts = nullptr; }

std::vector<LineProfile> Profile::lines() const {
  std::vector<detail::Site> sites;
  for (const auto& [site, counts] : counts_->of_sites) sites.push_back(site);
  const auto lines = detail::lines_of(sites);
  std::map<detail::SourceLine, MemoryCounts> of_lines;
  for (std::size_t i = 0; i < sites.size(); ++i) {
    add_counts(of_lines[lines[i].empty() ? detail::SourceLine{} : lines[i].front()], counts_->of_sites[sites[i]]);
  }
  std::vector<LineProfile> all;
  all.reserve(of_lines.size());
  for (const auto& [line, counts] : of_lines) all.push_back({counts, line.file, line.line});
  return all;
}

MemoryCounts Profile::total() const {
  MemoryCounts sum;
  for (const auto& [site, counts] : counts_->of_sites) add_counts(sum, counts);
  return sum;
}

std::string Profile::table() const {
  if (counts_->of_sites.empty()) return "no access was counted: a kernel must be compiled with estoc_instrument\n";
  constexpr int width = 10;
  std::ostringstream out;
  for (const char* heading : {"shared loads", "shared stores", "global loads", "global stores"})
    out << std::setw(2 * width) << heading;
  out << '\n';
  for (const char* cost : {"conflicts", "conflicts", "sectors", "sectors"})
    out << std::setw(width) << "requests" << std::setw(width) << cost;
  out << '\n';
  const auto add_row = [&](const MemoryCounts& counts, const std::string& name) {
    for (const std::int64_t* count : columns_of(counts)) out << std::setw(width) << *count;
    out << "  " << name << (counts.has_uneven_lanes ? " *\n" : "\n");
  };
  for (const LineProfile& line : lines())
    add_row(line, line.line == 0 ? "unknown" : detail::text(line.file, ':', line.line));
  const MemoryCounts sum = total();
  add_row(sum, "total");
  if (sum.has_uneven_lanes) {
    out << "* Lanes made unequal numbers of accesses, so these counts are wrong if lanes skip turns of a loop. "
           "Then end each turn with __syncwarp().\n";
  }
  return out.str();
}

}  // namespace estoc::sim
