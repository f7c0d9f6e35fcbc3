#include "bench_command.hpp"

#include "bench/measure.hpp"
#include "files/tuning_file.hpp"
#include "text.hpp"

namespace estoc::cli {

int run_bench(const BenchArguments& arguments) {
  const Selection& selection = arguments.selection;
  ProviderOptions asked{.host_time = arguments.host_time};
  if (arguments.constant_b) asked.variants.emplace_back("constant-b");
  if (arguments.all_kernels || !selection.kernel_pattern.empty()) {
    asked.sweep = parse_pattern("--kernel", selection.kernel_pattern);
  } else if (selection.within > 0) {
    fail<UsageError>("--within narrows a sweep, so it needs --kernel or --all-kernels");
  }
  const TuningTable tuning = arguments.tuning.empty() ? TuningTable() : load_tuning(arguments.tuning);
  if (!arguments.tuning.empty()) asked.tuning = &tuning;
  claim_csv(selection, arguments.tuning);
  const std::vector<Case> cases = select_cases(selection);
  for (const Case& measured : cases) {
    if (arguments.host_time && measured.device.kind == Device::Kind::cpu) {
      fail("--host-time measures the cost of launching on a GPU, but {} would run on the CPU", measured.name);
    }
  }
  return measure_cases(cases, selection, asked,
                       arguments.no_peers || arguments.host_time ? WithPeers::no : WithPeers::yes);
}

}  // namespace estoc::cli
