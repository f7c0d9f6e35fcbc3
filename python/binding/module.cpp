// estoc._native: errors, devices, the manifest and tuning tables. The package's Python files are its only callers.
#include <nanobind/stl/string.h>

#include <exception>

#include <estoc/error.hpp>
#include <estoc/manifest.hpp>
#include <estoc/tuning.hpp>

#include "arrays.hpp"
#include "parts.hpp"

namespace estoc::python {
namespace {

void translate_error(const std::exception_ptr& thrown, void* device_error) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    PyObject* type = error.kind() == Error::Kind::type ? PyExc_TypeError : PyExc_ValueError;
    PyErr_SetString(error.kind() == Error::Kind::device ? static_cast<PyObject*>(device_error) : type, error.what());
  }
}

void add_errors(nb::module_& native) {
  PyObject* const device_error = PyErr_NewExceptionWithDoc(
      "estoc.DeviceError", "A GPU is missing or out of memory, or its driver reported a failure.",
      nb::make_tuple(nb::handle(PyExc_ValueError), nb::handle(PyExc_RuntimeError)).ptr(), nullptr);
  if (device_error == nullptr) throw nb::python_error();
  native.attr("DeviceError") = nb::handle(device_error);
  nb::register_exception_translator(&translate_error, device_error);
}

void add_machine(nb::module_& native) {
  const nb::call_guard<nb::gil_scoped_release> without_gil;
  native.def("gpu_count", &gpu_count, without_gil);
  native.def(
      "synchronize", [](int index) { synchronize(Device::cuda(index)); }, without_gil);
  native.def("cpu_info", [] {
    const CpuInfo& cpu = cpu_info();
    return nb::make_tuple(cpu.name, cpu.vector_unit, cpu.threads, cpu.l1_bytes, cpu.l2_bytes, cpu.l3_bytes);
  });
  native.def("gpu_info", [](int index) {
    const GpuInfo& gpu = gpu_info(index);
    return nb::make_tuple(gpu.name, gpu.compute_capability, gpu.sm_count, gpu.shared_bytes_per_sm,
                          gpu.shared_bytes_per_block, gpu.l2_bytes, gpu.memory_bytes, gpu.clock_hertz,
                          gpu.memory_bytes_per_second);
  });
  native.def("max_active_clusters", [](int x, int y, int z, int index, const std::string& kernel) {
    return max_active_clusters({x, y, z}, index, kernel);
  });
  native.def("kernels", [] {
    nb::list rows;
    for (const KernelInfo& kernel : kernels()) {
      const char* device = kernel.device == Device::Kind::cpu ? "cpu" : "cuda";
      rows.append(nb::make_tuple(kernel.name, kernel.operation, device, kernel.description));
    }
    return rows;
  });
}

void add_tuning(nb::module_& native) {
  nb::class_<TuningTable>(native, "TuningTable", "The base of estoc.TuningTable.")
      .def(nb::init<>())
      .def(nb::init<const TuningTable&>())
      .def_static("load",
                  [](nb::handle path) {
                    return TuningTable::load(nb::cast<std::string>(nb::module_::import_("os").attr("fsdecode")(path)));
                  })
      .def_static("parse", [](const std::string& text) { return TuningTable::parse(text); })
      .def("merge", &TuningTable::merge, nb::arg("newer"))
      .def("text", &TuningTable::text)
      .def("__len__", &TuningTable::size)
      .def("warnings", [](const TuningTable& table) {
        nb::list sentences;
        for (const std::string& sentence : table.warnings()) sentences.append(sentence);
        return sentences;
      });
}

}  // namespace
}  // namespace estoc::python

NB_MODULE(_native, native) {  // NOLINT(performance-unnecessary-value-param)
  // Frameworks keep references to functions until after the interpreter has gone.
  nanobind::set_leak_warnings(false);
  native.attr("version") = ESTOC_VERSION;
  native.def("read_dlpack", &estoc::python::read_dlpack);
  native.def("stamp", &estoc::python::stamp);
  estoc::python::add_errors(native);
  estoc::python::add_machine(native);
  estoc::python::add_tuning(native);
  estoc::python::add_gemm(native);
  estoc::python::add_einsum(native);
  estoc::python::add_quantize(native);
  estoc::python::add_prepack(native);
  estoc::python::add_reduce(native);
  estoc::python::add_moe(native);
  estoc::python::add_attention(native);
  estoc::python::add_conv(native);
  estoc::python::add_layers(native);
  estoc::python::add_checkpoint(native);
  estoc::python::add_layouts(native);
#ifdef ESTOC_XLA
  estoc::python::add_xla(native);
#endif
}
