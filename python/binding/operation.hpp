// Binds an operation as a submodule of estoc._native, which its Python record (estoc/_operation.py) calls.
#pragma once

#include <nanobind/stl/string.h>

#include <cstddef>
#include <cstdint>
#include <utility>

#include <estoc/candidate.hpp>

#include "arguments.hpp"

namespace estoc::python {

/// One Python argument for each index of a pack.
template <std::size_t>
using Argument = nb::handle;

template <class Call>
void record_call(const Call& call, const std::string& name, TuningTable& table, double microseconds) {
  if constexpr (requires { call.record(table, microseconds); }) {
    call.record(table, microseconds);
  } else {
    throw Error(Error::Kind::value, "TuningTable.record: call is " + name + ", but a table holds no such calls");
  }
}

template <class Call, std::size_t... index>
void add_operation(nb::module_& native, const char* name, std::index_sequence<index...> /*arrays*/) {
  // None is let through, so that it is refused in the same words as anything else that is not an array.
  const auto any = [](std::size_t) { return nb::arg().none(); };
  nb::module_ binding = native.def_submodule(name);
  binding.def(
      "run",
      [name](Argument<index>... arrays, const nb::dict& given) {
        Arguments arguments(name, given);
        const Call call(arguments, arrays...);
        const nb::gil_scoped_release released;
        arguments.memory().retrying([&] { call.run(); });
      },
      any(index)..., nb::arg());
  binding.def(
      "candidates",
      [](const char* caller, Argument<index>... arrays, const nb::dict& given) {
        Arguments arguments(caller, given);
        const Call call(arguments, arrays...);
        nb::list rows;
        for (const Candidate& row : arguments.memory().retrying([&] { return call.candidates(); })) {
          rows.append(nb::make_tuple(row.name, row.refusal, row.estimated_microseconds, row.workspace_bytes));
        }
        return rows;
      },
      nb::arg(), any(index)..., nb::arg());
  binding.def(
      "record",
      [name](TuningTable& table, double microseconds, Argument<index>... arrays, const nb::dict& given) {
        Arguments arguments(name, given);
        record_call(Call(arguments, arrays...), name, table, microseconds);
      },
      nb::arg(), nb::arg(), any(index)..., nb::arg());
  binding.def("transcribe", [name](std::uintptr_t first_address, std::size_t pitch, Argument<index>... arrays,
                                   const nb::dict& given) {
    TranscriptWriter writer(name, first_address, pitch);
    Arguments arguments(name, given, &writer);
    const Call call(arguments, arrays...);
    return writer.text();
  });
  add_replay(name, [name](TranscriptReader& reader) {
    Arguments arguments(name, reader);
    Call(arguments, Argument<index>()...).run();
  });
}

/// `Call` is constructed from the `Arguments`, the operands and the results; `Call::arrays` counts the last two.
/// Its members are `run`, `candidates` and, if a table can hold it, `record`. It keeps no Python object, because `run`
/// does not hold the GIL. Only `Arguments` may look into a handle, since those of a call from a transcript are null.
template <class Call>
void add_operation(nb::module_& native, const char* name) {
  add_operation<Call>(native, name, std::make_index_sequence<Call::arrays>());
}

}  // namespace estoc::python
