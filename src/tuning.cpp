#include "tuning.hpp"

#include <atomic>
#include <cerrno>
#include <cmath>
#include <fstream>
#include <set>
#include <system_error>

#include "gemm_check.hpp"
#include "manifest.hpp"
#include "message.hpp"

namespace estoc {
namespace detail {
namespace {

std::uint64_t next_serial() {
  static std::atomic<std::uint64_t> last{0};
  return ++last;
}

Device::Kind kind_of(const std::string& device) {
  return device.starts_with("cuda") ? Device::Kind::cuda : Device::Kind::cpu;
}

bool is_present(const std::string& device) {
  const Device::Kind kind = kind_of(device);
  const int count = kind == Device::Kind::cuda ? gpu_count() : 1;
  for (int index = 0; index < count; ++index) {
    if (device_text({kind, index}) == device) return true;
  }
  return false;
}

}  // namespace

TunedChoices::TunedChoices(ChoicesByDevice choices) : by_device(std::move(choices)), serial(next_serial()) {}

std::string_view TunedChoices::kernel_for(const GemmProblem& problem) const {
  // A choice is for one M, so following it could make a row's bits depend on M.
  if (problem.allowance.batch_invariant) return {};
  // The best kernel for groups depends on their numbers, which no key can hold.
  if (problem.grouping.present()) return {};
  const auto device = by_device.find(device_text(problem.device));
  if (device == by_device.end()) return {};
  const auto choice = device->second.find(problem_text(problem));
  return choice == device->second.end() ? std::string_view() : choice->second.kernel;
}

}  // namespace detail

using detail::TunedChoices;

TuningTable::TuningTable() : choices_(std::make_shared<const TunedChoices>(detail::ChoicesByDevice())) {}

TuningTable TuningTable::load(const std::string& path) {
  constexpr std::size_t most_bytes = 64 << 20;
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (char byte = 0; text.size() <= most_bytes && file.get(byte);) text += byte;
  if (text.size() > most_bytes)
    detail::fail("tuning: ", path, " is over ", most_bytes >> 20, " MiB, so it is no table");
  if (!file.eof()) detail::fail("tuning: cannot read ", path, ": ", std::generic_category().message(errno));
  TuningTable table;
  table.choices_ = std::make_shared<const TunedChoices>(detail::parse_choices(text, path));
  return table;
}

TuningTable TuningTable::parse(std::string_view text) {
  TuningTable table;
  table.choices_ = std::make_shared<const TunedChoices>(detail::parse_choices(text, "the text"));
  return table;
}

std::string TuningTable::text() const { return detail::print_choices(choices_->by_device); }

std::size_t TuningTable::size() const {
  std::size_t count = 0;
  for (const auto& [device, choices] : choices_->by_device) count += choices.size();
  return count;
}

std::vector<std::string> TuningTable::warnings() const {
  std::vector<std::string> found;
  for (const auto& [device, choices] : choices_->by_device) {
    if (!detail::is_present(device)) {
      found.push_back(detail::message("the choices for \"", device, "\" are ignored: this machine has no such device"));
      continue;
    }
    std::set<std::string> unknown;
    for (const auto& [problem, choice] : choices) {
      const detail::Kernel* entry = detail::manifest().find(choice.kernel.substr(0, choice.kernel.find('/')));
      if (entry != nullptr && entry->info().operation == "gemm" && entry->info().device == detail::kind_of(device))
        continue;
      if (!unknown.insert(choice.kernel).second) continue;
      found.push_back(detail::message("the choices of ", choice.kernel,
                                      " are ignored: this build has no such kernel for \"", device, "\""));
    }
  }
  return found;
}

void TuningTable::record(Operand a, Operand b, Operand d, const GemmOptions& options, double microseconds) {
  const detail::GemmProblem problem = detail::checked_gemm(a, b, d, options);
  if (options.kernel.empty()) detail::fail("tuning: options.kernel is empty, but it must name the choice to record");
  if (problem.empty()) detail::fail("tuning: d is ", d.data().shape(), ", but an empty product runs no kernel");
  if (!std::isfinite(microseconds) || microseconds < 0) {
    detail::fail("tuning: microseconds is ", microseconds, ", but it must be finite and not negative");
  }
  detail::ChoicesByDevice all = choices_->by_device;
  all[detail::device_text(problem.device)][detail::problem_text(problem)] = {GemmPlan(a, b, d, options).choice().name,
                                                                             microseconds};
  choices_ = std::make_shared<const TunedChoices>(std::move(all));
}

void TuningTable::merge(const TuningTable& newer) {
  detail::ChoicesByDevice all = choices_->by_device;
  for (const auto& [device, choices] : newer.choices_->by_device) {
    for (const auto& [problem, choice] : choices) all[device][problem] = choice;
  }
  choices_ = std::make_shared<const TunedChoices>(std::move(all));
}

}  // namespace estoc
