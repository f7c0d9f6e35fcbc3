#include "kernels_command.hpp"

#include <algorithm>
#include <vector>

#include <estoc/manifest.hpp>

#include "text.hpp"
#include "values.hpp"

namespace estoc::cli {
namespace {

std::string device_of(const KernelInfo& kernel) { return kernel.device == Device::Kind::cpu ? "cpu" : "cuda"; }

}  // namespace

int run_kernels(const std::string& filter) {
  const Pattern matches = parse_pattern("FILTER", filter);
  std::vector<KernelInfo> listed;
  std::size_t width = 0;
  std::size_t operation_width = 0;
  for (const KernelInfo& kernel : kernels()) {
    if (matches(kernel.name) || matches(kernel.operation) || matches(device_of(kernel)) ||
        matches(kernel.description)) {
      listed.push_back(kernel);
      width = std::max(width, kernel.name.size());
      operation_width = std::max(operation_width, kernel.operation.size());
    }
  }
  if (listed.empty()) fail("FILTER is \"{}\", which matches none of the {} entries", filter, kernels().size());
  for (const KernelInfo& kernel : listed) {
    print_line("{:<{}}  {:<{}}  {:<4}  {}", kernel.name, width, kernel.operation, operation_width, device_of(kernel),
               kernel.description);
  }
  return 0;
}

}  // namespace estoc::cli
