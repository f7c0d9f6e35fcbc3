#include "tune_command.hpp"

#include "bench/measure.hpp"
#include "files/tuning_file.hpp"
#include "text.hpp"

namespace estoc::cli {

int run_tune(const TuneArguments& arguments) {
  const ProviderOptions asked{.sweep = parse_pattern("--kernel", arguments.selection.kernel_pattern)};
  const std::vector<Case> cases = select_cases(arguments.selection);
  require_extendable_tuning(arguments.table);

  // Each choice is saved at once, so that an interrupted run keeps what it had found.
  std::size_t tuned = 0;
  const auto save = [&](const Outcome& outcome) {
    const Result* const best = outcome.fastest(Role::candidate);
    if (best == nullptr || !outcome.tuning_for) return;
    add_to_tuning(arguments.table, outcome.tuning_for(*best));
    ++tuned;
  };
  const int status = measure_cases(cases, arguments.selection, asked, WithPeers::no, save);
  if (tuned == 0) fail("no case had a candidate to choose, so {} was not written", arguments.table);
  print_line("tuned {} of {} cases into {}", tuned, cases.size(), arguments.table);
  return status;
}

}  // namespace estoc::cli
