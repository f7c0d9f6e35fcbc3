// The whole grammar of the command. CLI11 is slow to compile, so no other file includes it.
#include <csignal>
#include <cstdio>
#include <functional>
#include <new>

#include <CLI/CLI.hpp>

#include "bench_command.hpp"
#include "device_command.hpp"
#include "files/output.hpp"
#include "gemm_command.hpp"
#include "kernels_command.hpp"
#include "layout_command.hpp"
#include "text.hpp"
#include "tune_command.hpp"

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

void add_hardware(CLI::App& command, std::string& device, int& threads) {
  command.add_option("--device", device, "cpu, cuda or cuda:N (a GPU if there is one)")->type_name("D");
  command.add_option("--threads", threads, "CPU threads (all)")->type_name("N")->check(between(1, 4096));
}

void add_gemm(Commands& commands) {
  auto [command, arguments] = commands.add("gemm", "Multiply two files: D = A @ B", run_gemm);
  command.add_option("A", arguments.a, "[M,K]: FILE.npy, or FILE.safetensors:TENSOR, or its index or folder")
      ->type_name("")
      ->required();
  command.add_option("B", arguments.b, "[K,N], likewise")->type_name("")->required();
  command.add_option("-o,--output", arguments.output, "Where D goes; - is the standard output")
      ->type_name("D.npy")
      ->required();
  command.add_flag("--transpose-a", arguments.transpose_a, "A is stored as [K,M]");
  command.add_flag("--transpose-b", arguments.transpose_b, "B is stored as [N,K], as a linear layer's weight is");
  command.add_option("--quantize", arguments.quantize, "First quantise to e4m3 or e5m2: A per 1x128, B per 128x128")
      ->type_name("T");
  command
      .add_option("--out-dtype", arguments.out_dtype, "D's type (that of the inputs; bf16 for FP8, s32 for integers)")
      ->type_name("T");
  command
      .add_option("--math", arguments.math, "What tensor cores may round: ieee, tf32 for f32, or fast for FP8 (ieee)")
      ->type_name("M");
  command.add_flag("--verify", arguments.verify, "Check every element against the FP64 reference");
  command.add_option("--block-a", arguments.block_a, "The block of A's stored scales, if unusual")->type_name("RxC");
  command.add_option("--block-b", arguments.block_b, "The block of B's stored scales, if unusual")->type_name("RxC");
  command.add_option("--config", arguments.config, "The quantization config of a quantised weight (beside it)")
      ->type_name("FILE.json");
  command.add_option("--kernel", arguments.kernel, "Run this kernel, not the planner's choice")->type_name("NAME");
  command.add_option("--tuning", arguments.tuning, "Follow this tuning table")->type_name("FILE");
  add_hardware(command, arguments.device, arguments.threads);
}

void add_selection(CLI::App& command, Selection& selection) {
  command.add_option("--suite", selection.suites, "Any of " + suite_names())->type_name("NAME")->delimiter(',');
  command
      .add_option("--shape", selection.shapes,
                  "A problem of your own; [TYPE:][Bx]MxNxK[:ORDER], an expert layer, [TYPE:]TxExkxHxI:U, attention, "
                  "[TYPE:]BxLxH/Hkvxd/dv[:LABEL...], or a convolution, [TYPE:]Nx[[Dx]Hx]WxC:K:rRsS[gG]:PASS")
      ->type_name("MxNxK")
      ->delimiter(',');
  command.add_option("--shapes", selection.shape_files, "A CSV file with the columns M, N, K and perhaps dtype")
      ->type_name("FILE");
  command.add_option("--random", selection.random_shapes, "Random shapes from well-known models")
      ->type_name("COUNT")
      ->check(between(1, 10'000));
  command.add_option("--regime", selection.regimes, "Instead draw them from any of " + regime_names())
      ->type_name("NAME")
      ->delimiter(',')
      ->needs("--random");
  command.add_option("--seed", selection.seed, "The seed of --random")->type_name("S")->needs("--random");
  command
      .add_option("--dtype", selection.types,
                  "The type of those shapes (e4m3 on a GPU, f32 on the CPU; bf16 for attention and convolutions)")
      ->type_name("T")
      ->delimiter(',');
  command.add_option("--case", selection.case_pattern, "Only the cases whose name matches")->type_name("REGEX");
  command.add_option("--kernel", selection.kernel_pattern, "Verify and time each candidate that matches")
      ->type_name("REGEX");
  command.add_option("--within", selection.within, "Skip candidates estimated at over FACTOR times the cheapest")
      ->type_name("FACTOR")
      ->check(CLI::Range(1.0, 1e9).description(""));
  command.add_option("--samples", selection.samples, "How many samples the median is of (9)")
      ->type_name("N")
      ->check(between(1, 10'000));
  add_hardware(command, selection.device, selection.threads);
  command.add_option("--csv", selection.csv, "Write every row to this file, or to -")->type_name("FILE");
}

void add_bench(Commands& commands) {
  auto [command, arguments] = commands.add("bench", "Verify and time estoc beside its peers", run_bench);
  add_selection(command, arguments.selection);
  command.add_flag("--all-kernels", arguments.all_kernels, "Verify and time every candidate")->excludes("--kernel");
  command.add_flag("--constant-b", arguments.constant_b, "Also time estoc with B promised constant");
  command.add_option("--tuning", arguments.tuning, "Also time estoc with this tuning table")->type_name("FILE");
  command.add_flag("--no-peers", arguments.no_peers, "Leave the other libraries out");
  command.add_flag("--host-time", arguments.host_time, "Time the host's part of a GPU call, beside an empty launch")
      ->excludes("--kernel", "--all-kernels", "--constant-b");
}

void add_tune(Commands& commands) {
  auto [command, arguments] = commands.add("tune", "Find the fastest kernels for your shapes, and save them", run_tune);
  command.add_option("-o,--output", arguments.table, "The table to add to (" + arguments.table + ")")
      ->type_name("FILE");
  add_selection(command, arguments.selection);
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
  command.add_option("--svg", arguments.svg, "Draw it in this file, or on -")->type_name("FILE");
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

int exit_with(int status, const std::string& message) {
  complain(message);
  return status;
}

int run(int count, char** words) {
  CLI::App app("Tensor-core linear algebra", "estoc");
  app.set_version_flag("--version", "estoc " ESTOC_VERSION);
  app.require_subcommand(0, 1);
  Commands commands(app);
  add_gemm(commands);
  add_bench(commands);
  add_tune(commands);
  add_kernels(commands);
  add_layout(commands);
  commands.add("device", "Show what the hardware offers", run_device);
  try {
    app.parse(count, words);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    return exit_with(usage_status, text("{}\nSee `estoc {}--help`.", error.what(),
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
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size then fails the write, which cleans up after itself.
  try {
    reserve_standard_descriptors();
    return run(count, words);
  } catch (const UsageError& error) {
    return exit_with(usage_status, error.what());
  } catch (const std::bad_alloc&) {
    return exit_with(failure_status, "out of memory");
  } catch (const std::exception& error) {
    return exit_with(failure_status, error.what());
  }
}
