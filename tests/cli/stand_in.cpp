// A library that the command's tests load into it, for two things that cannot be arranged from outside.
#include <csignal>
#include <cstdlib>

namespace {

/// As OpenBLAS does on a processor that it does not know. With FIXED_CORE it is a build for one core only.
const char* core_at_load() {
  const char* const asked = std::getenv("OPENBLAS_CORETYPE");
  return asked != nullptr && std::getenv("FIXED_CORE") == nullptr ? asked : "Prescott";
}

const char* const core = core_at_load();

}  // namespace

extern "C" {

const char* openblas_get_corename() { return core; }
const char* openblas_get_config() { return "OpenBLAS stand-in"; }
int openblas_get_num_threads() { return 1; }
void openblas_set_num_threads(int /*threads*/) {}

/// The command calls this once a draft is written, and before it is renamed.
int fsync(int /*descriptor*/) {
  const char* const number = std::getenv("SIGNAL_AT_FSYNC");
  return number == nullptr ? 0 : std::raise(std::atoi(number));
}
}
