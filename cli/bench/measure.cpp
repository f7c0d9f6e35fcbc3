#include "bench/measure.hpp"

#include <cstdlib>

#include "bench/peers.hpp"
#include "bench/report.hpp"
#include "bench/rerun.hpp"
#include "files/output.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

/// The device that cases are running on, with its peers.
struct Station {
  std::unique_ptr<BenchDevice> device;
  Peers peers;

  Station(Device id, int threads) : device(make_bench_device(id)), peers(*device, threads) {
    if (device->on_gpu()) {
      print_line("{}: {}, {} SMs", to_string(id), gpu_info(id.index).name, gpu_info(id.index).sm_count);
    } else {
      print_line("cpu: {}, {}, {} threads", cpu_info().name, cpu_info().vector_unit, threads);
    }
  }
};

/// For an operation that has no host-time providers of its own, --host-time measures the plain call, or the tuned one
/// if there is a table.
void keep_to_host_time(Trial& trial) {
  trial.host_time = true;
  for (const Provider& provider : trial.providers) {
    if (provider.name == "estoc-tuned") trial.providers.front() = provider;
  }
  trial.providers.resize(1);
  trial.providers.front().name = "estoc-host-rotating";
  trial.providers.front().role = Role::variant;
}

Outcome measure(BenchDevice& device, const Case& measured, const ProviderOptions& asked, int samples) {
  try {
    device.give_back_all();
    Trial trial = measured.prepare(device, asked);
    if (asked.host_time && !trial.host_time) keep_to_host_time(trial);
    Outcome outcome = run_trial(device, trial, samples);
    if (asked.choose && trial.tuning_for) choose_by_rerun(device, trial, samples, outcome);
    return outcome;
  } catch (const std::exception& error) {
    const std::string note = text("preparing the inputs and the reference: {}", error.what());
    return {.results = {{.provider = "estoc", .note = note, .failed = true}}, .fatal = device.usable() ? "" : note};
  }
}

}  // namespace

void claim_csv(const Selection& selection, const std::string& table) {
  if (selection.csv.empty()) return;
  require_ending("--csv", selection.csv, ".csv");
  require_distinct("--csv", selection.csv, selection.shape_files);
  require_distinct("--csv", selection.csv, {table});
  claim_output(selection.csv);
}

int measure_cases(const std::vector<Case>& cases, const Selection& selection, ProviderOptions asked,
                  WithPeers with_peers, const std::function<void(const Outcome&)>& then) {
  asked.within = selection.within;
  asked.threads = selection.threads;
  const int threads = selection.threads == 0 ? cpu_info().threads : selection.threads;
  Report report(cases, selection.csv);
  std::optional<Station> station;
  for (const Case& measured : cases) {
    if (!station || station->device->id() != measured.device) station.emplace(measured.device, threads);
    asked.peers = with_peers == WithPeers::yes ? &station->peers : nullptr;
    const Outcome outcome = measure(*station->device, measured, asked, selection.samples);
    report.add(measured, outcome);
    if (!outcome.fatal.empty()) {
      report.sum_up();
      complain(text("the GPU was lost on {} {}, in {}", measured.suite, measured.name, outcome.fatal));
      std::_Exit(1);  // Freeing memory would wait for a kernel that has hung.
    }
    if (then) then(outcome);
  }
  report.sum_up();
  return report.failed() ? 1 : 0;
}

}  // namespace estoc::cli
