#include "core/tuning.hpp"

#include <atomic>
#include <cerrno>
#include <fstream>
#include <set>
#include <system_error>

#include "core/manifest.hpp"
#include "core/message.hpp"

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

void TunedChoices::replace(TuningTable& table, ChoicesByDevice choices) {
  table.choices_ = std::make_shared<const TunedChoices>(std::move(choices));
}

std::string TunedChoices::kernel_for(Device device, const std::string& problem) const {
  const auto choices = by_device.find(device_text(device));
  if (choices == by_device.end()) return {};
  const auto choice = choices->second.find(problem);
  return choice == choices->second.end() ? std::string() : choice->second.kernel;
}

}  // namespace detail

using detail::TunedChoices;

TuningTable::TuningTable() : choices_(std::make_shared<const TunedChoices>(detail::ChoicesByDevice())) {}

TuningTable TuningTable::load(const std::string& path) {
  constexpr std::size_t most_bytes = 64 << 20;
  std::ifstream file(path, std::ios::binary);
  std::string text;
  // In pieces, because a pipe has no size to ask for.
  for (char piece[1 << 16]; file.read(piece, sizeof(piece)).gcount() > 0;) {
    text.append(piece, static_cast<std::size_t>(file.gcount()));
    if (text.size() > most_bytes)
      detail::fail("tuning: ", path, " is over ", most_bytes >> 20, " MiB, so it is no table");
  }
  if (!file.eof()) detail::fail("tuning: cannot read ", path, ": ", std::generic_category().message(errno));
  TuningTable table;
  TunedChoices::replace(table, detail::parse_choices(text, path));
  return table;
}

TuningTable TuningTable::parse(std::string_view text) {
  TuningTable table;
  TunedChoices::replace(table, detail::parse_choices(text, "the text"));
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
      const detail::AnyKernel* entry = detail::manifest().find(choice.kernel);
      if (entry != nullptr && problem.starts_with(entry->info().operation + ' ') &&
          entry->info().device == detail::kind_of(device)) {
        continue;
      }
      if (!unknown.insert(choice.kernel).second) continue;
      found.push_back(detail::message("the choices of ", choice.kernel,
                                      " are ignored: this build has no such kernel for \"", device, "\""));
    }
  }
  return found;
}

void TuningTable::merge(const TuningTable& newer) {
  detail::ChoicesByDevice all = choices_->by_device;
  for (const auto& [device, choices] : newer.choices_->by_device) {
    for (const auto& [problem, choice] : choices) all[device][problem] = choice;
  }
  TunedChoices::replace(*this, std::move(all));
}

}  // namespace estoc
