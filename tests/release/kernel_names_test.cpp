// Every kernel name of release 0.1.0 still selects its kernel, though that kernel's number of stages may change.
#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include <estoc/estoc.hpp>

namespace estoc {
namespace {

std::vector<KernelInfo> released_kernels() {
  std::ifstream file(FIXTURES "/kernels-0.1.0.txt");
  std::vector<KernelInfo> released;
  for (std::string name, operation, device; file >> name >> operation >> device;) {
    released.push_back({name, operation, device == "cpu" ? Device::Kind::cpu : Device::Kind::cuda});
  }
  EXPECT_EQ(released.size(), 174U);
#if !defined(__x86_64__)
  std::erase_if(released, [](const KernelInfo& kernel) { return kernel.name.find("_avx") != std::string::npos; });
#endif
  return released;
}

std::string without_stages(std::string name) {
  for (std::size_t at = name.find("_s"); at != std::string::npos; at = name.find("_s", at + 1)) {
    const std::size_t end = std::min(name.find_first_not_of("0123456789", at + 2), name.size());
    // The element type s8 comes before the tile's extents, and the stages after them.
    if (end > at + 2 && name.find('x') < at) return name.erase(at, end - at);
  }
  return name;
}

/// Three small matrices. Most kernels refuse them, which is enough to show that the name was found.
struct Operands {
  explicit Operands(Device::Kind kind) : device{kind}, memory(device, sizeof(zeros)) {
    memory.copy_from_host(zeros, sizeof(zeros));
  }

  [[nodiscard]] View matrix(int number, const Dims& shape = {4, 4}) const {
    return {static_cast<float*>(memory.data()) + 16 * number, DType::f32, shape, device};
  }

  static constexpr float zeros[3 * 16]{};
  Device device;
  Buffer memory;
};

/// An unknown name is an error of the kind `value`, and a refusal one of the kind `unsupported`.
testing::AssertionResult resolves(const KernelInfo& kernel) {
  const Operands on(kernel.device);
  try {
    if (kernel.operation == "gemm") {
      const GemmPlan plan(on.matrix(0), on.matrix(1), on.matrix(2), {.kernel = kernel.name});
    } else if (kernel.operation == "gemm_list") {
      const GemmItem items[]{{on.matrix(0), on.matrix(1), on.matrix(2)}};
      gemm_list(items, {.kernel = kernel.name});
    } else if (kernel.operation == "reduce") {
      reduce(on.matrix(0), Reduction::sum, on.matrix(1, {1, 1}), {.kernel = kernel.name});
    } else {
      max_active_clusters({}, 0, kernel.name);  // The one call of the release that takes a quantiser's name.
    }
    synchronize(on.device);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::unsupported) return testing::AssertionFailure() << error.what();
  }
  return testing::AssertionSuccess();
}

/// The warnings of a table that chooses this kernel on this machine.
std::vector<std::string> warnings_of_choice(const KernelInfo& kernel) {
  const Operands on(kernel.device);
  const std::string usual = GemmPlan(on.matrix(0), on.matrix(1), on.matrix(2)).choice().name;
  TuningTable table;
  table.record(on.matrix(0), on.matrix(1), on.matrix(2), {.kernel = usual}, 1);
  std::string text = table.text();
  return TuningTable::parse(text.replace(text.rfind(usual), usual.size(), kernel.name)).warnings();
}

TEST(ReleasedKernels, KeepTheirOperationAndDevice) {
  const std::vector<KernelInfo> all = released_kernels();
  for (const KernelInfo& released : all) {
    const auto is_same = [&](const KernelInfo& kernel) {
      return without_stages(kernel.name) == without_stages(released.name) && kernel.operation == released.operation &&
             kernel.device == released.device;
    };
    // Some kernels differ only in their stages.
    EXPECT_GE(std::ranges::count_if(kernels(), is_same), std::ranges::count_if(all, is_same)) << released.name;
  }
}

TEST(ReleasedKernels, ResolveByName) {
  for (const KernelInfo& kernel : released_kernels()) EXPECT_TRUE(resolves(kernel)) << kernel.name;
}

TEST(ReleasedKernels, ResolveInTuningTables) {
  for (const KernelInfo& kernel : released_kernels()) {
    if (kernel.operation != "gemm") continue;
    EXPECT_EQ(warnings_of_choice(kernel), std::vector<std::string>()) << kernel.name;
  }
}

TEST(ReleasedKernels, AnUnknownNameWouldBeNoticed) {
  for (const char* operation : {"gemm", "gemm_list", "reduce", "quantize"}) {
    EXPECT_FALSE(resolves({"no_such_kernel", operation, Device::Kind::cuda})) << operation;
  }
  EXPECT_EQ(warnings_of_choice({"no_such_kernel", "gemm", Device::Kind::cuda}).size(), 1U);
}

}  // namespace
}  // namespace estoc
