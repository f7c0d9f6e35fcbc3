// The keyword arguments of one call, read into the library's options.
#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include <estoc/error.hpp>
#include <estoc/tuning.hpp>

#include "arrays.hpp"

namespace estoc::python {

/// Each `read` leaves its field as it is if the keyword is absent or None.
class Keywords {
 public:
  Keywords(const char* call, const nb::dict& given, ArrayReader& arrays) : call_(call), arrays_(arrays) {
    for (const auto [name, value] : given) unread_.emplace_back(nb::cast<const char*>(name), value);
  }

  template <class Field>
  void read(const char* name, Field& field) {
    if (const nb::handle value = take(name)) convert(value, {call_, name}, field);
  }

  /// `spellings` are in the order of the enumerators.
  template <class Enum>
  void read(const char* name, Enum& field, std::initializer_list<std::string_view> spellings) {
    const nb::handle value = take(name);
    if (!value) return;
    const char* text = "";
    nb::try_cast(value, text);
    const auto* found = std::find(spellings.begin(), spellings.end(), text);
    if (found == spellings.end()) {
      std::string rule = "it must be one of";
      for (const std::string_view spelling : spellings) rule.append(" ").append(spelling);
      Subject{call_, name}.refuse_value(value, rule);
    }
    field = static_cast<Enum>(found - spellings.begin());
  }

  /// Refuses any keyword that is left, but for those that only said what result to allocate, and gives the stream.
  Stream finish(std::initializer_list<const char*> of_the_result) {
    for (const char* name : of_the_result) take(name);
    if (unread_.empty()) return arrays_.stream();
    throw Error(Error::Kind::type, std::string(call_) + ": there is no keyword " + std::string(unread_.front().first));
  }

 private:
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
    if (nb::try_cast(value, field)) return;
    subject.refuse_type(value, std::is_integral_v<Number> ? "it must be a small integer" : "it must be a number");
  }

  static void convert(nb::handle value, const Subject& subject, bool& field) {
    if (PyNumber_Check(value.ptr()) == 0) subject.refuse_type(value, "it must be True or False");
    field = static_cast<bool>(nb::bool_(value));
  }

  static void convert(nb::handle value, const Subject& subject, std::optional<double>& field) {
    convert(value, subject, field.emplace());
  }

  static void convert(nb::handle value, const Subject& subject, std::string& field) {
    if (!nb::isinstance<nb::str>(value)) subject.refuse_type(value, "it must be a string");
    field = nb::cast<const char*>(value);
  }

  static void convert(nb::handle value, const Subject& subject, const TuningTable*& field) {
    if (!nb::try_cast(value, field)) subject.refuse_type(value, "it must be an estoc.TuningTable");
  }

  static void convert(nb::handle value, const Subject& subject, std::optional<Dims>& field) {
    field.emplace();
    for (const nb::handle item : value) {
      std::int64_t number = 0;
      convert(item, subject, number);
      field->push_back(number);
    }
  }

  void convert(nb::handle value, const Subject& subject, std::optional<View>& field) {
    field = arrays_.view(value, subject);
  }

  void convert(nb::handle value, const Subject& subject, std::optional<std::span<std::byte>>& field) {
    const View view = arrays_.view(value, subject);
    const bool is_packed = view.rank() == 1 && (view.shape()[0] <= 1 || view.strides()[0] == 1);
    if (!is_packed || !view.writable() || view.device().kind != Device::Kind::cuda) {
      subject.refuse_value(value, "it must be a writable, contiguous vector on the operands' GPU");
    }
    field.emplace(static_cast<std::byte*>(view.data()), view.shape()[0] * size_of(view.dtype()));
  }

  const char* call_;
  ArrayReader& arrays_;
  std::vector<std::pair<std::string_view, nb::handle>> unread_;
};

}  // namespace estoc::python
