#include <gtest/gtest.h>

#include <array>
#include <string>

#include <estoc/estoc.hpp>

#include "support/errors.hpp"

namespace estoc::test {
namespace {

TEST(SharedLibrary, MultipliesAndItsErrorsCanBeCaught) {
  const std::array<float, 6> a{1, 2, 3, 4, 5, 6};
  std::array<float, 4> d{};
  const View rows(a.data(), DType::f32, {2, 3});
  const View result(d.data(), DType::f32, {2, 2});
  gemm(rows, rows.transposed(), result);
  EXPECT_EQ(d, (std::array<float, 4>{14, 32, 32, 77}));
  EXPECT_TRUE(throws(Error::Kind::value, {"gemm"}, [&] { gemm(rows, rows, result); }));
}

TEST(Version, OfTheHeaderIsThatOfThePackage) {
  EXPECT_EQ(std::to_string(ESTOC_VERSION_MAJOR) + "." + std::to_string(ESTOC_VERSION_MINOR) + "." +
                std::to_string(ESTOC_VERSION_PATCH),
            PROJECT_VERSION);
}

}  // namespace
}  // namespace estoc::test
