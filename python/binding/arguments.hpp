// The arguments of one call: its arrays as views, and its keywords read into the library's options.
#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include <estoc/error.hpp>
#include <estoc/groups.hpp>
#include <estoc/tuning.hpp>

#include "arrays.hpp"
#include "memory.hpp"
#include "transcript.hpp"

namespace estoc::python {

/// Each `read` takes one keyword, and leaves its field as it is if the keyword is absent or None.
class Arguments {
 public:
  /// With a `writer`, each value that is read is also written there.
  Arguments(const char* call, const nb::dict& given, TranscriptWriter* writer = nullptr)
      : call_(call), writer_(writer) {
    for (const auto [name, value] : given) unread_.emplace_back(nb::cast<const char*>(name), value);
  }

  /// Takes every value from a transcript instead. It then ignores the handles of arrays, and needs no GIL.
  Arguments(const char* call, TranscriptReader& reader) : call_(call), reader_(&reader) {}

  View view(nb::handle array, const char* name) { return read_array(&ArrayReader::view, array, name); }
  Scaled scaled(nb::handle array, const char* name) { return read_array(&ArrayReader::scaled, array, name); }
  HeldOperand operand(nb::handle array, const char* name) { return read_array(&ArrayReader::operand, array, name); }

  template <class Field>
  void read(const char* name, Field& field) {
    if (const nb::handle value = take(name)) convert(value, {call_, name}, field);
    transcribe(field);
  }

  /// `spellings` are in the order of the enumerators.
  template <class Enum>
  void read(const char* name, Enum& field, std::initializer_list<std::string_view> spellings) {
    const nb::handle value = take(name);
    if (!value) return transcribe(field);
    const char* text = "";
    nb::try_cast(value, text);
    const auto* found = std::find(spellings.begin(), spellings.end(), text);
    if (found == spellings.end()) {
      std::string rule = "it must be one of";
      for (const std::string_view spelling : spellings) rule.append(" ").append(spelling);
      Subject{call_, name}.refuse_value(value, rule);
    }
    field = static_cast<Enum>(found - spellings.begin());
    transcribe(field);
  }

  /// Takes `activation`, and `interleaved` if the options have it.
  template <class Options>
  void read_activation(Options& options) {
    read("activation", options.activation,
         {"none", "relu", "gelu", "gelu_tanh", "silu", "swiglu", "geglu", "geglu_tanh", "clamped_swiglu"});
    if constexpr (requires { options.interleaved; }) read("interleaved", options.interleaved);
  }

  /// Takes the keywords of `activation(alpha * sum + beta * c + bias)`.
  template <class Options>
  void read_epilogue(Options& options) {
    read("c", options.c);
    read("alpha", options.alpha);
    read("beta", options.beta);
    read("bias", options.bias);
    read_activation(options);
  }

  /// Takes a keyword that the library finds in the shape of a result instead, so that the two must agree.
  void require_last_extent(const char* name, const View& result, const char* result_name) {
    std::optional<std::int64_t> extent;
    read(name, extent);
    if (!extent || result.rank() == 0 || *extent == result.shape()[result.rank() - 1]) return;
    throw Error(Error::Kind::value, Subject{call_, name}.text() + " is " + std::to_string(*extent) + ", but the " +
                                        result_name + " of out is " + to_string(result.shape()));
  }

  /// Takes whichever keyword gives the groups, and `expected_rows` and `alignment` with it.
  std::optional<Groups> read_groups() {
    std::optional<Groups> groups;
    for (const auto& [name, kind] : {std::pair{"ends", GroupKind::ends},
                                     {"group_ids", GroupKind::group_ids},
                                     {"counts", GroupKind::counts},
                                     {"k_ends", GroupKind::k_ends}}) {
      std::optional<View> values;
      read(name, values);
      if (values && groups) {
        throw Error(Error::Kind::type, Subject{call_, name}.text() +
                                           " is given with other groups, but a call takes only " +
                                           "one of ends, group_ids, counts and k_ends");
      }
      if (values) groups = Groups{kind, *values};
    }
    if (groups) {
      read("expected_rows", groups->expected_rows);
      read("alignment", groups->alignment);
    }
    return groups;
  }

  /// Refuses any keyword that was not read, except those that only describe the result to allocate. Returns the stream,
  /// which depends on every array of the call, so this comes last.
  Stream finish(std::initializer_list<const char*> of_the_result) {
    if (reader_ != nullptr) return reader_->execution().stream;
    for (const char* name : of_the_result) take(name);
    memory_.use(arrays_.gpu_framework(), arrays_.first_device().index);
    if (unread_.empty()) return arrays_.stream();
    throw Error(Error::Kind::type, std::string(call_) + ": there is no keyword " + std::string(unread_.front().first));
  }

  /// Reads the planner's keywords and the limits, and then finishes.
  template <class Options>
  void finish_options(Options& options, std::initializer_list<const char*> of_the_result = {}) {
    constexpr bool takes_scratch = requires { options.workspace; };
    if constexpr (takes_scratch) read("workspace", options.workspace);
    read("kernel", options.kernel);
    read("max_threads", options.max_threads);
    read("max_sms", options.max_sms);
    read("tuning", options.tuning);
    options.stream = finish(of_the_result);
    if constexpr (takes_scratch) options.allocator = allocator();
  }

  /// These two are valid after `finish`.
  FrameworkMemory& memory() { return memory_; }
  Allocator* allocator() { return reader_ != nullptr ? reader_->execution().allocator : memory_.allocator(); }

 private:
  template <class Value>
  Value read_array(Value (ArrayReader::*from_python)(nb::handle, const Subject&), nb::handle array, const char* name) {
    Value value = reader_ != nullptr ? reader_->read<Value>() : (arrays_.*from_python)(array, {call_, name});
    if (writer_ != nullptr) writer_->write(value);
    return value;
  }

  template <class Field>
  void transcribe(Field& field) {
    if (writer_ != nullptr) writer_->write(field);
    if (reader_ != nullptr) field = reader_->read<Field>();
  }

  // A transcript cannot hold a table or a workspace, so Python refuses them for a traced call.
  static void transcribe(const TuningTable*& /*field*/) {}
  static void transcribe(std::optional<std::span<std::byte>>& /*field*/) {}

  nb::handle take(const char* name) {
    for (auto entry = unread_.begin(); entry != unread_.end(); ++entry) {
      if (entry->first != name) continue;
      const nb::handle value = entry->second;
      unread_.erase(entry);
      return value.is_none() ? nb::handle() : value;
    }
    return {};
  }

  template <class Number>
  static void convert(nb::handle value, const Subject& subject, Number& field) {
    require_plain_number(value, subject);
    if (nb::try_cast(value, field)) return;
    subject.refuse_type(value, std::is_integral_v<Number> ? "it must be a small integer" : "it must be a number");
  }

  static void convert(nb::handle value, const Subject& subject, bool& field) {
    require_plain_number(value, subject);
    if (PyNumber_Check(value.ptr()) == 0) subject.refuse_type(value, "it must be True or False");
    field = static_cast<bool>(nb::bool_(value));
  }

  template <class Number>
  static void convert(nb::handle value, const Subject& subject, std::optional<Number>& field) {
    convert(value, subject, field.emplace());
  }

  static void convert(nb::handle value, const Subject& subject, std::string& field) {
    if (!nb::isinstance<nb::str>(value)) subject.refuse_type(value, "it must be a string");
    field = nb::cast<const char*>(value);
  }

  /// The call runs without the GIL, while another thread may record in the table, so it uses a copy. Copies are cheap.
  void convert(nb::handle value, const Subject& subject, const TuningTable*& field) {
    if (!nb::try_cast(value, field)) subject.refuse_type(value, "it must be an estoc.TuningTable");
    field = &tuning_.emplace(*field);
  }

  static void convert(nb::handle value, const Subject& subject, std::optional<Dims>& field) {
    field.emplace();
    for (const nb::handle item : value) {
      std::int64_t number = 0;
      convert(item, subject, number);
      field->push_back(number);
    }
  }

  static void convert(nb::handle value, const Subject& subject, std::optional<std::array<std::int64_t, 2>>& field) {
    field = pair_of(value, subject);
  }

  static void convert(nb::handle value, const Subject& /*subject*/, DType& field) {
    field = dtype_named(nb::cast<const char*>(value));
  }

  void convert(nb::handle value, const Subject& subject, std::optional<View>& field) {
    field = arrays_.view(value, subject);
  }

  void convert(nb::handle value, const Subject& subject, std::optional<std::span<std::byte>>& field) {
    const View view = arrays_.view(value, subject);
    const bool is_packed = view.rank() == 1 && (view.shape()[0] <= 1 || view.strides()[0] == 1);
    if (!is_packed || !view.writable() || view.device() != arrays_.first_device()) {
      subject.refuse_value(value, "it must be a writable, contiguous vector on the operands' device");
    }
    field.emplace(static_cast<std::byte*>(view.data()), view.shape()[0] * size_of(view.dtype()));
  }

  const char* call_;
  TranscriptWriter* writer_ = nullptr;
  TranscriptReader* reader_ = nullptr;
  ArrayReader arrays_;
  FrameworkMemory memory_;
  std::optional<TuningTable> tuning_;
  std::vector<std::pair<std::string_view, nb::handle>> unread_;
};

}  // namespace estoc::python
