#include "bench/report.hpp"

#include <algorithm>
#include <cmath>

#include "files/output.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

std::string csv_field(const std::string& value) {
  if (value.find_first_of(",\"\r\n") == std::string::npos) return value;
  std::string quoted = "\"";
  for (const char letter : value) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

std::string figure(double value) { return value > 0 ? text("{:.6g}", value) : ""; }

double time_of(const Result* result) { return result == nullptr ? 0 : result->microseconds.value_or(0); }
double teraflops(const Result& result) {
  return result.microseconds ? result.load.operations / *result.microseconds / 1e6 : 0;
}
double gigabytes_per_second(const Result& result) {
  return result.microseconds ? result.load.bytes / *result.microseconds / 1e3 : 0;
}

const Result* first_with(const Outcome& outcome, Role role) {
  const auto found = std::find_if(outcome.results.begin(), outcome.results.end(),
                                  [role](const Result& result) { return result.role == role; });
  return found == outcome.results.end() ? nullptr : &*found;
}

/// A variant's speed ratios and its kernel. It is compared with the peer only if both solved the same problem.
std::string remarks_on(const Result& variant, const Result* ours, const Result* peer) {
  const double time = time_of(&variant);
  std::string remarks;
  if (time_of(ours) > 0) append(remarks, text("estoc has {:.3f} of this speed", time / time_of(ours)));
  if (time_of(peer) > 0 && variant.same_work) {
    append(remarks, text("this has {:.3f} of {}'s", time_of(peer) / time, peer->provider));
  }
  append(remarks, variant.kernel, "  ");
  return remarks;
}

void print_note(const Result& result) {
  const bool name_tells_kernel = result.role == Role::candidate || result.kernel.empty();
  print_line("    {}{}{}: {}", result.failed ? "FAILED " : "", result.provider,
             name_tells_kernel ? "" : text(" ({})", result.kernel), result.note);
}

}  // namespace

Report::Report(const std::vector<Case>& cases, std::string csv_path)
    : total_(cases.size()), csv_path_(std::move(csv_path)) {
  for (const Case& planned : cases) name_width_ = std::max(name_width_, planned.name.size());
  if (csv_path_.empty()) return;
  csv_ = open_output(csv_path_);
  write_parts(csv_, csv_path_, {"suite,case,provider,us,tflops,gbps,kernel,estimated_us,note\n"});
}

void Report::add(const Case& measured, const Outcome& outcome) {
  ++done_;
  for (const Result& result : outcome.results) {
    if (result.role == Role::peer) continue;
    failures_ += result.failed ? 1 : 0;
    if (!result.microseconds || !result.provider.starts_with("estoc")) continue;
    ++checked_;
    worst_share_of_bound_ = std::max(worst_share_of_bound_, result.worst_share_of_bound);
  }
  write_rows(measured, outcome);
  print_case(measured, outcome);
  print_sweep(measured, outcome);
}

void Report::print_case(const Case& measured, const Outcome& outcome) {
  const std::size_t progress_width = 2 * std::to_string(total_).size() + 1;
  const Result* const ours = first_with(outcome, Role::estoc);
  // A peer that does another job stays out of the peer's columns, and has a line as a baseline does.
  const Result* const library = first_with(outcome, Role::peer);
  const Result* const peer = library != nullptr && library->same_work ? library : nullptr;
  if (suite_ != measured.suite) {
    suite_ = measured.suite;
    print_line(
        "\n{:<{}} {:>10}{}", suite_, progress_width + 1 + name_width_, "us",
        ours == nullptr ? "" : text(" {:>8} {:>6} {:>10} {:>7}  kernel", "TFLOP/s", "GB/s", "peer us", "speedup"));
  }

  std::string line = text("{:>{}} {:<{}}", text("{}/{}", done_, total_), progress_width, measured.name, name_width_);
  const double time = time_of(ours);
  const double peer_time = time_of(peer);
  if (time > 0) {
    const double rate = teraflops(*ours);
    const double traffic = gigabytes_per_second(*ours);
    line += text(" {:10.2f} {:>8} {:6.{}f}", time, rate > 0 ? text("{:.{}f}", rate, rate < 1 ? 4 : 1) : "-", traffic,
                 traffic < 100 ? 1 : 0);
  } else if (ours != nullptr) {
    line += text(" {:>10} {:>8} {:>6}", "FAILED", "-", "-");
  }
  if (ours != nullptr) {
    line += text(" {:>10} {:>7}  {}", peer_time > 0 ? text("{:.2f}", peer_time) : "-",
                 time > 0 && peer_time > 0 ? text("{:.3f}", peer_time / time) : "-", ours->kernel);
  }
  write_line(line);
  if (time > 0 && peer_time > 0) record(measured, peer->provider, peer_time / time);

  const std::size_t provider_width = std::max<std::size_t>(progress_width + name_width_ - 3, 19);
  for (const Result& result : outcome.results) {
    if (result.role == Role::candidate) continue;
    const bool has_line = result.role == Role::variant || (result.role == Role::peer && !result.same_work);
    if (has_line && result.microseconds) {
      print_line("    {:<{}} {:10.2f}  {}", result.provider, provider_width, *result.microseconds,
                 remarks_on(result, ours, peer));
      if (time > 0) record(measured, result.provider, *result.microseconds / time);
    }
    if (result.role == Role::prelude && result.microseconds) {
      print_line("    {:<{}} {:10.2f}  subtracted from the others", result.provider, provider_width,
                 *result.microseconds);
    }
    if (!result.note.empty()) print_note(result);
  }
}

void Report::print_sweep(const Case& measured, const Outcome& outcome) {
  constexpr std::size_t most_shown = 3;
  std::vector<std::pair<double, const Result*>> timed;
  std::size_t untimed = 0;
  for (const Result& result : outcome.results) {
    if (result.role != Role::candidate) continue;
    if (result.microseconds) {
      timed.emplace_back(*result.microseconds, &result);
    } else if (result.note != "not run" && ++untimed <= most_shown) {
      print_note(result);
    }
  }
  if (untimed > most_shown) print_line("    and {} more that failed or refused", untimed - most_shown);
  if (timed.empty()) return;

  std::sort(timed.begin(), timed.end());
  for (std::size_t place = 0; place < std::min(most_shown, timed.size()); ++place) {
    const auto& [time, result] = timed[place];
    print_line("    {:10.2f} us (estimated {:.2f})  {}", time, result->estimated_microseconds, result->kernel);
  }
  const Result* const ours = outcome.fastest(Role::estoc);
  if (ours == nullptr) return;
  const auto& [best_time, best] = timed.front();
  const double ratio = best->kernel == ours->kernel ? 1 : std::max(1.0, ours->microseconds.value_or(0) / best_time);
  print_line("    the planner's choice (estimated {:.2f}) is {:.1f}% behind the best of {}",
             ours->estimated_microseconds, 100 * (ratio - 1), timed.size());
  record(measured, "", ratio);
}

void Report::record(const Case& measured, const std::string& against, double ratio) {
  const std::string& suite = measured.suite;
  const std::string group = suite.ends_with(measured.type) ? suite : text("{} ({})", suite, measured.type);
  auto series = std::find_if(series_.begin(), series_.end(),
                             [&](const Series& known) { return known.group == group && known.against == against; });
  if (series == series_.end()) series = series_.insert(series, {group, against});
  series->ratios.emplace_back(ratio, measured.name);
}

void Report::sum_up() const {
  write_line("");
  for (const auto& [group, against, ratios] : series_) {
    const auto count = static_cast<double>(ratios.size());
    const std::string over = text("over {} case{}", ratios.size(), ratios.size() == 1 ? "" : "s");
    const auto [least, most] = std::minmax_element(ratios.begin(), ratios.end());
    double sum = 0;
    for (const auto& [ratio, name] : ratios) sum += against.empty() ? ratio : std::log(ratio);
    if (against.empty()) {
      print_line("{}: the planner is {:.1f}% behind the best candidate on average {}, and {:.1f}% at worst ({})", group,
                 100 * (sum / count - 1), over, 100 * (most->first - 1), most->second);
    } else {
      print_line("{}: estoc is {:.3f} times as fast as {} (geometric mean {}), and {:.3f} at worst ({})", group,
                 std::exp(sum / count), against, over, least->first, least->second);
    }
  }
  if (checked_ > 0) {
    print_line("{} of estoc's results verified; the largest error in a sum is {:.2g} of its bound", checked_,
               worst_share_of_bound_);
  }
  if (failed()) print_line("{} FAILED", failures_);
}

void Report::write_rows(const Case& measured, const Outcome& outcome) {
  if (csv_path_.empty()) return;
  std::string rows;
  for (const Result& result : outcome.results) {
    rows += text("{},{},{},{},{},{},{},{},{}\n", measured.suite, measured.name, csv_field(result.provider),
                 figure(time_of(&result)), figure(teraflops(result)), figure(gigabytes_per_second(result)),
                 csv_field(result.kernel), figure(result.estimated_microseconds), csv_field(result.note));
  }
  write_parts(csv_, csv_path_, {rows});
}

}  // namespace estoc::cli
