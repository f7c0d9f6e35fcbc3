// Each error names the argument, its value and the rule, and leaves every byte as it was.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include <estoc/estoc.hpp>

#include "support/errors.hpp"

namespace estoc::test::bad_input {

using enum DType;
using Kind = Error::Kind;
using Parts = std::initializer_list<std::string_view>;

class BadInput : public testing::Test {
 protected:
  static constexpr std::size_t slot_bytes = 4096;
  static constexpr std::byte filler{0x3c};

  /// A packed view of memory that no earlier one has.
  View fresh(DType type, const Dims& shape, Device device = {}) {
    return {&memory_.at(slot_bytes * slots_++), type, shape, device};
  }

  static View read_only(const View& view) {
    return {static_cast<const void*>(view.data()), view.dtype(), view.shape()};
  }

  static View moved(const View& view, std::ptrdiff_t bytes) {
    return {static_cast<std::byte*>(view.data()) + bytes, view.dtype(), view.shape()};
  }

  [[nodiscard]] bool untouched() const {
    return std::all_of(memory_.begin(), memory_.end(), [](std::byte byte) { return byte == filler; });
  }

  void refused(Kind kind, Parts parts, const std::function<void()>& call) {
    EXPECT_TRUE(throws(kind, parts, call));
    EXPECT_TRUE(untouched());
  }

  void gemm_refused(Kind kind, Parts parts, Operand left, Operand right, Operand out, const GemmOptions& options = {}) {
    refused(kind, parts, [&] { gemm(left, right, out, options); });
    refused(kind, parts, [&] { const GemmPlan plan(left, right, out, options); });
  }

  void option_refused(Kind kind, Parts parts, const GemmOptions& options) {
    gemm_refused(kind, parts, a, b, d, options);
  }

  void quantize_refused(Kind kind, Parts parts, const View& x, const Scaled& out, const QuantizeOptions& options = {}) {
    refused(kind, parts, [&] { quantize(x, out, options); });
  }

 private:
  std::vector<std::byte> memory_ = std::vector<std::byte>(64 * slot_bytes, filler);
  std::size_t slots_ = 0;

 protected:
  const View a = fresh(f32, {4, 6});
  const View b = fresh(f32, {6, 5});
  const View d = fresh(f32, {4, 5});
  const Scaled codes{fresh(e4m3, {4, 6}), fresh(f32, {4, 2}), {1, 4}};
};

}  // namespace estoc::test::bad_input
