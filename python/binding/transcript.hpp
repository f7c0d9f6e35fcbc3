// A call's arguments as text, so that a compiled program can make the call again with no Python and no GIL.
//
// An operation's `Call` reads its arguments through `Arguments`, always in the same order. While a program is compiled,
// each value that it reads from Python is written here. When the program runs, the same constructor reads those values
// back, with the addresses of that run's buffers. So an operation is not described a second time.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include <estoc/allocator.hpp>
#include <estoc/view.hpp>

namespace estoc::python {

template <class Value>
concept Scalar = std::is_arithmetic_v<Value> || std::is_enum_v<Value>;

class TranscriptWriter {
 public:
  /// Until the program runs, the array that stands in for buffer i lies at `first_address + i * pitch`.
  TranscriptWriter(std::string_view operation, std::uintptr_t first_address, std::size_t pitch);

  template <Scalar Value>
  void write(Value value) {
    if constexpr (std::is_floating_point_v<Value>) {
      write_number(std::bit_cast<std::int64_t>(static_cast<double>(value)));
    } else {
      write_number(static_cast<std::int64_t>(value));
    }
  }

  template <class Value>
  void write(const std::optional<Value>& value) {
    write(value.has_value());
    if (value) write(*value);
  }

  void write(const std::string& value);
  void write(const std::array<std::int64_t, 2>& pair);
  void write(const Dims& dims);
  void write(const View& view);
  void write(const Scaled& scaled);
  void write(const HeldOperand& held);

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  void write_number(std::int64_t number);

  std::string text_;
  std::uintptr_t first_address_;
  std::size_t pitch_;
};

/// What one run of a compiled program gives a call.
struct Execution {
  std::span<void* const> buffers;  ///< The results, and then the inputs.
  Device device;
  Stream stream = nullptr;
  Allocator* allocator = nullptr;
};

/// Each `read` is the inverse of a `write`.
class TranscriptReader {
 public:
  /// Refuses a text of another release, which an exported program may bring.
  TranscriptReader(std::string_view text, const Execution& execution);

  template <class Value>
  Value read() {
    return read(std::type_identity<Value>());
  }

  [[nodiscard]] std::string_view operation() const { return operation_; }
  [[nodiscard]] const Execution& execution() const { return execution_; }

 private:
  template <Scalar Value>
  Value read(std::type_identity<Value> /*type*/) {
    if constexpr (std::is_floating_point_v<Value>) {
      return static_cast<Value>(std::bit_cast<double>(read_number()));
    } else {
      return static_cast<Value>(read_number());
    }
  }

  template <class Value>
  std::optional<Value> read(std::type_identity<std::optional<Value>> /*type*/) {
    if (!read<bool>()) return std::nullopt;
    return read<Value>();
  }

  std::string read(std::type_identity<std::string> /*type*/);
  std::array<std::int64_t, 2> read(std::type_identity<std::array<std::int64_t, 2>> /*type*/);
  Dims read(std::type_identity<Dims> /*type*/);
  View read(std::type_identity<View> /*type*/);
  Scaled read(std::type_identity<Scaled> /*type*/);
  HeldOperand read(std::type_identity<HeldOperand> /*type*/);

  std::string_view take(std::size_t letters);
  std::string_view read_word();
  std::int64_t read_number();

  std::string_view unread_;
  std::string_view operation_;
  const Execution& execution_;
};

/// Makes an operation's call from a transcript, and runs it.
using Replay = std::function<void(TranscriptReader&)>;

/// Only while the module is being imported, since `replay` takes no lock.
void add_replay(std::string_view operation, Replay function);

void replay(std::string_view transcript, const Execution& execution);

}  // namespace estoc::python
