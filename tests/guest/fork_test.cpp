// The host program starts OpenMP's threads, and forks before the library has done anything.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include <estoc/gemm.hpp>

namespace estoc::test {
namespace {

void start_the_hosts_threads() {
  int threads = 0;
#pragma omp parallel num_threads(2) reduction(+ : threads)
  ++threads;
  ASSERT_EQ(threads, 2);
}

bool multiplies() {
  constexpr std::int64_t side = 300;
  const std::vector<float> ones(side * side, 1);
  std::vector<float> product(side * side);
  const View operand(ones.data(), DType::f32, {side, side});
  gemm(operand, operand, View(product.data(), DType::f32, {side, side}), {.max_threads = 2});
  return std::ranges::all_of(product, [](float sum) { return sum == side; });
}

bool holds_in_a_child(pid_t (*start_child)(), bool (*condition)()) {
  const pid_t child = start_child();
  if (child == 0) {
    alarm(60);  // Else a hang would outlive the test.
    _exit(condition() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

TEST(Fork, AChildAndItsOwnChildCanMultiply) {
  start_the_hosts_threads();
  EXPECT_TRUE(
      holds_in_a_child(fork, [] { return multiplies() && holds_in_a_child(fork, multiplies) && multiplies(); }));
}

#if defined(__GLIBC__) && __GLIBC_MINOR__ >= 34
// _Fork runs no handlers, which is how a fork looks to a library that only the child loads.
TEST(Fork, AChildThatLoadsTheLibraryItselfCanMultiply) {
  start_the_hosts_threads();
  EXPECT_TRUE(holds_in_a_child(_Fork, multiplies));
}
#endif

}  // namespace
}  // namespace estoc::test
