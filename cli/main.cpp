// The whole grammar of the command. CLI11 is slow to compile, so no other file includes it.
#include <cstdio>
#include <functional>
#include <new>

#include <CLI/CLI.hpp>

#include "bench_command.hpp"
#include "device_command.hpp"
#include "kernels_command.hpp"
#include "layout_command.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

constexpr int failure_status = 1;
constexpr int usage_status = 2;

/// Adds a subcommand that, once its arguments are parsed, runs and sets the exit status.
class Commands {
 public:
  explicit Commands(CLI::App& app) : app_(app) {}

  template <class Arguments>
  std::pair<CLI::App&, Arguments&> add(const char* name, const char* purpose, int (*run)(const Arguments&)) {
    const auto arguments = std::make_shared<Arguments>();
    return {add(name, purpose, [arguments, run] { return run(*arguments); }), *arguments};
  }

  CLI::App& add(const char* name, const char* purpose, const std::function<int()>& run) {
    return *app_.add_subcommand(name, purpose)->callback([this, run] { status_ = run(); });
  }

  [[nodiscard]] int status() const { return status_; }

 private:
  CLI::App& app_;
  int status_ = 0;
};

CLI::Validator between(int least, int most) { return CLI::Range(least, most).description(""); }

void add_selection(CLI::App& command, Selection& selection) {
  command.add_option("--suite", selection.suites, "Any of " + suite_names())->type_name("NAME")->delimiter(',');
  command.add_option("--shape", selection.shapes, "A problem of your own")->type_name("MxNxK")->delimiter(',');
  command.add_option("--random", selection.random_shapes, "Random shapes from well-known models")
      ->type_name("COUNT")
      ->check(between(1, 10'000));
  command.add_option("--seed", selection.seed, "The seed of --random")->type_name("S")->needs("--random");
  command.add_option("--dtype", selection.types, "The type of those shapes (e4m3 on a GPU, f32 on the CPU)")
      ->type_name("T")
      ->delimiter(',');
  command.add_option("--case", selection.case_pattern, "Only the cases whose name matches")->type_name("REGEX");
  command.add_option("--device", selection.device, "cpu, cuda or cuda:N (a GPU if there is one)")->type_name("D");
  command.add_option("--kernel", selection.kernel_pattern, "Verify and time each candidate that matches")
      ->type_name("REGEX");
  command.add_option("--within", selection.within, "Skip candidates estimated at over FACTOR times the cheapest")
      ->type_name("FACTOR")
      ->check(CLI::Range(1.0, 1e9).description(""));
  command.add_option("--samples", selection.samples, "How many samples the median is of (9)")
      ->type_name("N")
      ->check(between(1, 10'000));
  command.add_option("--threads", selection.threads, "CPU threads (all)")->type_name("N")->check(between(1, 4096));
  command.add_option("--csv", selection.csv, "Write every row to this file")->type_name("FILE");
}

void add_bench(Commands& commands) {
  auto [command, arguments] = commands.add("bench", "Verify and time estoc beside cuBLASLt or OpenBLAS", run_bench);
  add_selection(command, arguments.selection);
  command.add_flag("--all-kernels", arguments.all_kernels, "Verify and time every candidate")->excludes("--kernel");
  command.add_flag("--constant-b", arguments.constant_b, "Also time estoc with B promised constant");
  command.add_flag("--no-peers", arguments.no_peers, "Leave the other libraries out");
  command.add_flag("--host-time", arguments.host_time, "Time the host's part of a GPU call, beside an empty launch")
      ->excludes("--kernel", "--all-kernels", "--constant-b");
}

void add_kernels(Commands& commands) {
  auto [command, filter] = commands.add("kernels", "List the kernels in this build", run_kernels);
  command.add_option("FILTER", filter, "Only those whose name, operation, device or description matches")
      ->type_name("REGEX");
}

void add_layout(Commands& commands) {
  auto [command, arguments] = commands.add("layout", "Evaluate, tabulate and draw a layout", run_layout);
  command.add_option("EXPR", arguments.expression, "Such as 'coalesce((2,4):(1,2))'; or - for one per line of input")
      ->type_name("")
      ->required();
  command.add_option("--svg", arguments.svg, "Draw it in this file")->type_name("FILE");
  command.add_option("--threads", arguments.threads, "A layout from (thread, value) to an index of EXPR")
      ->type_name("MAP");
  const auto power_of_two = CLI::IsMember({1, 2, 4, 8, 16, 32, 64, 128}).description("");
  command.add_option("--element-bits", arguments.element_bits, "The width of an element, for bank conflicts (32)")
      ->type_name("N")
      ->check(power_of_two);
  command.add_option("--vector", arguments.vector, "Elements that a thread accesses at once (1)")
      ->type_name("N")
      ->check(power_of_two);
}

int complain(int status, const std::string& message) {
  std::fputs(("estoc: " + message + '\n').c_str(), stderr);
  return status;
}

int run(int count, char** words) {
  CLI::App app("Tensor-core linear algebra", "estoc");
  app.set_version_flag("--version", "estoc " ESTOC_VERSION);
  app.require_subcommand(0, 1);
  Commands commands(app);
  add_bench(commands);
  add_kernels(commands);
  add_layout(commands);
  commands.add("device", "Show what the hardware offers", run_device);
  try {
    app.parse(count, words);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    return complain(usage_status, text("{}\nSee `estoc {}--help`.", error.what(),
                                       chosen.empty() ? "" : chosen.front()->get_name() + ' '));
  }
  if (!app.get_subcommands().empty()) return commands.status();
  std::fputs(app.help().c_str(), stderr);
  return usage_status;
}

}  // namespace
}  // namespace estoc::cli

int main(int count, char** words) {
  using namespace estoc::cli;
  try {
    return run(count, words);
  } catch (const UsageError& error) {
    return complain(usage_status, error.what());
  } catch (const std::bad_alloc&) {
    return complain(failure_status, "out of memory");
  } catch (const std::exception& error) {
    return complain(failure_status, error.what());
  }
}
