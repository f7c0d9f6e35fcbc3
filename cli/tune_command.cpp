#include "tune_command.hpp"

#include "bench/measure.hpp"
#include "files/output.hpp"
#include "files/tuning_file.hpp"
#include "text.hpp"

namespace estoc::cli {

int run_tune(const TuneArguments& arguments) {
  const ProviderOptions asked{.sweep = parse_pattern("--kernel", arguments.selection.kernel_pattern), .choose = true};
  const std::vector<Case> cases = select_cases(arguments.selection);
  require_distinct("-o", arguments.table, arguments.selection.shape_files);
  require_ending("-o", arguments.table, ".tuning");
  claim_csv(arguments.selection, arguments.table);
  require_extendable_tuning(arguments.table);

  // A file gets each choice at once, so that an interrupted run keeps what it had found. A stream gets one table.
  const bool streams = is_stream(arguments.table);
  TuningTable streamed;
  std::size_t tuned = 0;
  const auto save = [&](const Outcome& outcome) {
    if (!outcome.choice) return;
    const TuningTable chosen = outcome.tuning_for(outcome.results[*outcome.choice]);
    if (streams) {
      streamed.merge(chosen);
    } else {
      add_to_tuning(arguments.table, chosen);
    }
    ++tuned;
  };
  const int status = measure_cases(cases, arguments.selection, asked, WithPeers::no, save);
  if (tuned == 0) fail("no case had a candidate to choose, so {} was not written", arguments.table);
  if (streams) write_whole(arguments.table, {streamed.text()});
  print_line("tuned {} of {} cases into {}", tuned, cases.size(), arguments.table);
  return status;
}

}  // namespace estoc::cli
