#include "bench/measure.hpp"

#include <cstdlib>

#include "bench/peers.hpp"
#include "bench/report.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

/// A device's rig and, if it loads, its peer.
struct Station {
  std::unique_ptr<Rig> rig;
  std::unique_ptr<Peer> peer;

  Station(Device device, int threads, Peers peers) : rig(make_rig(device)) {
    if (threads == 0) threads = cpu_info().threads;
    if (rig->on_gpu()) {
      print_line("{}: {}, {} SMs", to_string(device), gpu_info(device.index).name, gpu_info(device.index).sm_count);
    } else {
      print_line("cpu: {}, {}, {} threads", cpu_info().name, cpu_info().vector_unit, threads);
    }
    if (peers == Peers::without) return;
    try {
      peer = rig->on_gpu() ? load_cublaslt(*rig) : load_openblas(*rig, threads);
      print_line("peer: {}", peer->description());
    } catch (const std::exception& reason) {
      print_line("no peer: {}", reason.what());
    }
  }
};

/// Of a trial that has no providers made for the purpose, the host's time is taken for the plain call.
void keep_to_host_time(Trial& trial) {
  trial.host_time = true;
  trial.providers.resize(1);
  trial.providers.front().name = "estoc-host-rotating";
  trial.providers.front().role = Role::variant;
}

Outcome measure(Rig& rig, const Case& measured, const Lineup& lineup, int samples) {
  try {
    rig.give_back_all();
    Trial trial = measured.prepare(rig, lineup);
    if (lineup.host_time && !trial.host_time) keep_to_host_time(trial);
    return run_trial(rig, trial, samples);
  } catch (const std::exception& error) {
    const std::string note = text("preparing the inputs and the reference: {}", error.what());
    return {.results = {{.provider = "estoc", .note = note, .failed = true}}, .fatal = rig.usable() ? "" : note};
  }
}

}  // namespace

int measure_cases(const std::vector<Case>& cases, const Selection& selection, Lineup lineup, Peers peers,
                  const std::function<void(const Outcome&)>& then) {
  lineup.within = selection.within;
  lineup.threads = selection.threads;
  lineup.with_peers = peers == Peers::with;
  Report report(cases, selection.csv);
  std::optional<Station> station;
  for (const Case& measured : cases) {
    if (!station || station->rig->device() != measured.device) station.emplace(measured.device, lineup.threads, peers);
    lineup.peer = station->peer.get();
    const Outcome outcome = measure(*station->rig, measured, lineup, selection.samples);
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
