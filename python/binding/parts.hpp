// The parts of estoc._native that have a source file of their own.
#pragma once

#include <nanobind/nanobind.h>

namespace estoc::python {

void add_gemm(nanobind::module_& native);
void add_einsum(nanobind::module_& native);
void add_quantize(nanobind::module_& native);
void add_prepack(nanobind::module_& native);
void add_reduce(nanobind::module_& native);
void add_moe(nanobind::module_& native);
void add_attention(nanobind::module_& native);
void add_conv(nanobind::module_& native);
void add_layers(nanobind::module_& native);
void add_checkpoint(nanobind::module_& native);
void add_layouts(nanobind::module_& native);
/// Only a build that found jaxlib has it.
void add_xla(nanobind::module_& native);

}  // namespace estoc::python
