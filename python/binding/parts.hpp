#pragma once

#include <nanobind/nanobind.h>

namespace estoc::python {

void add_calls(nanobind::module_& native);
void add_layouts(nanobind::module_& native);

}  // namespace estoc::python
