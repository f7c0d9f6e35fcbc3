// Python's arrays as views, with no framework linked.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <estoc/view.hpp>

namespace estoc::python {

namespace nb = nanobind;

/// What an error is about. Its text is only made when there is an error.
struct Subject {
  const char* call;
  const char* name;
  const char* member = "";

  /// "gemm: b.scales".
  [[nodiscard]] std::string text() const;
  /// Throws "gemm: alpha is 'one', but it must be a number".
  [[noreturn]] void refuse_type(nb::handle value, std::string_view rule) const;
  [[noreturn]] void refuse_value(nb::handle value, std::string_view rule) const;
};

/// Takes the spellings of `name_of`.
DType dtype_named(std::string_view name);

std::array<std::int64_t, 2> pair_of(nb::handle numbers, const Subject& subject);

/// Refuses an array that is given as a number if it has a mask, a unit or the like, and a complex number.
void require_plain_number(nb::handle value, const Subject& subject);

struct ArrayType;

/// Reads the arrays of one call. The views are valid for as long as the arrays live.
class ArrayReader {
 public:
  View view(nb::handle array, const Subject& subject);
  /// An array, an `estoc.Scaled` or an `estoc.Prepacked`.
  HeldOperand operand(nb::handle value, const Subject& subject);
  Scaled scaled(nb::handle value, const Subject& subject);
  /// As `operand`, but it also takes an `estoc.torch._eager.Fp8Weight`.
  HeldOperand weight(nb::handle value, const Subject& subject);

  /// The current stream of the framework whose arrays were read, on their GPU.
  [[nodiscard]] Stream stream() const;
  /// The framework of the arrays on a GPU, or null if none has been read.
  [[nodiscard]] nb::handle gpu_framework() const;
  /// The device of the first array that was read.
  [[nodiscard]] Device first_device() const { return first_device_.value_or(Device::cpu()); }

 private:
  // These two are in operands.cpp, and take a value whose type is known.
  Scaled scaled_parts(nb::handle value, const Subject& subject);
  HeldOperand prepacked(nb::handle value, const Subject& subject);

  const ArrayType* gpu_owner_ = nullptr;
  int gpu_index_ = 0;
  std::optional<Device> first_device_;
  nb::handle first_framework_;
  bool is_mixed_ = false;             ///< Whether arrays of several frameworks have been read.
  std::vector<nb::object> resolved_;  ///< Copies of conjugated views, which must outlive the call.
};

/// The address and the strides, in elements, that a DLPack capsule gives. The capsule is not consumed.
nb::tuple read_dlpack(nb::handle capsule, const char* subject);

/// Bytes that change if any of PyTorch's `tensors` is replaced, written or given other memory. Each may be None. One
/// that was made in inference mode counts no writes.
nb::bytes stamp(const nb::args& tensors);

}  // namespace estoc::python
