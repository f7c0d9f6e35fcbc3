#include "arrays.hpp"

#include <dlpack/dlpack.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>

#include <estoc/error.hpp>

namespace estoc::python {

/// How to read the objects of one Python type. Its references are never released.
struct ArrayType {
  nb::handle type;
  nb::handle framework;  ///< An `estoc._frameworks.Framework`, or None.
  /// DLPack's table of C functions, if the type has one. It reads an array without running any Python code.
  const DLPackExchangeAPI* exchange = nullptr;
  nb::handle is_negated;  ///< PyTorch's `is_neg`, or None. DLPack has no place for that flag, and drops it.
  bool is_plain = true;   ///< As `Framework.is_plain` says.
  bool is_scaled = false;
  bool is_prepacked = false;
  bool is_ndarray = false;  ///< NumPy's own class, and not a subclass.
};

namespace {

constexpr struct {
  DType dtype;
  DLDataTypeCode code;
} dlpack_codes[] = {{DType::bf16, kDLBfloat},
                    {DType::e4m3, kDLFloat8_e4m3fn},
                    {DType::f32, kDLFloat},
                    {DType::f16, kDLFloat},
                    {DType::f64, kDLFloat},
                    {DType::s32, kDLInt},
                    {DType::s64, kDLInt},
                    {DType::s8, kDLInt},
                    {DType::u8, kDLUInt},
                    {DType::e5m2, kDLFloat8_e5m2},
                    {DType::e8m0, kDLFloat8_e8m0fnu},
                    {DType::c64, kDLComplex},
                    {DType::c128, kDLComplex}};

/// A DLPack element with several lanes packs that many values, as PyTorch's float4_e2m1fn_x2 does.
[[noreturn]] void refuse_lanes(const std::string& subject, const DLTensor& tensor) {
  throw Error(Error::Kind::type,
              subject + " has " + std::to_string(tensor.dtype.lanes) + " lanes in each element, but it must have 1");
}

const DLPackExchangeAPI* exchange_api_in(nb::handle capsule) {
  constexpr const char* name = "dlpack_exchange_api";
  if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return nullptr;
  const auto* api = static_cast<const DLPackExchangeAPI*>(PyCapsule_GetPointer(capsule.ptr(), name));
  return api->header.version.major == DLPACK_MAJOR_VERSION && api->dltensor_from_py_object_no_sync != nullptr ? api
                                                                                                              : nullptr;
}

const ArrayType& type_of(nb::handle value) {
  static std::deque<ArrayType> known;  // The GIL guards it, and its elements never move.
  const nb::handle type = value.type();
  for (const ArrayType& entry : known) {
    if (entry.type.is(type)) return entry;
  }
  nb::object framework = nb::module_::import_("estoc._frameworks").attr("framework_for")(type);
  const DLPackExchangeAPI* exchange = exchange_api_in(nb::getattr(framework, "exchange_api", nb::none()));
  const bool is_scaled = nb::isinstance(value, nb::module_::import_("estoc._scaled").attr("Scaled"));
  const bool is_plain = framework.is_none() || nb::cast<bool>(framework.attr("is_plain")(type));
  const bool is_prepacked = nb::isinstance(value, nb::module_::import_("estoc._prepacked").attr("Prepacked"));
  nb::object is_negated = nb::getattr(type, "is_neg", nb::none());
  ArrayType& entry = known.emplace_back(ArrayType{type.inc_ref(), framework.release(), exchange, is_negated.release(),
                                                  is_plain, is_scaled, is_prepacked});
  entry.is_ndarray = std::string_view(reinterpret_cast<PyTypeObject*>(type.ptr())->tp_name) == "numpy.ndarray";
  return entry;
}

/// Gives nothing for a type or a device that the library does not know, so that the framework's `describe` names it.
std::optional<View> borrowed_view(const DLPackExchangeAPI& api, nb::handle array, const Subject& subject) {
  DLTensor tensor;
  if (api.dltensor_from_py_object_no_sync(array.ptr(), &tensor) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  if (tensor.dtype.lanes != 1) refuse_lanes(subject.text(), tensor);
  const bool on_gpu = tensor.device.device_type == kDLCUDA;
  if (!on_gpu && tensor.device.device_type != kDLCPU) return std::nullopt;
  for (const auto& [dtype, code] : dlpack_codes) {
    if (tensor.dtype.code != code || tensor.dtype.bits != 8 * size_of(dtype)) continue;
    Dims shape;
    Dims strides;
    for (int axis = 0; axis < tensor.ndim; ++axis) {
      shape.push_back(tensor.shape[axis]);
      strides.push_back(tensor.strides[axis]);
    }
    return View(static_cast<std::byte*>(tensor.data) + tensor.byte_offset, dtype, shape, strides,
                on_gpu ? Device::cuda(tensor.device.device_id) : Device::cpu());
  }
  return std::nullopt;
}

/// Reads a NumPy array of a built-in type without running any Python code. It leaves the rest to `describe`.
std::optional<View> buffer_view(nb::handle array) {
  constexpr std::pair<std::string_view, DType> formats[] = {{"f", DType::f32}, {"d", DType::f64}, {"e", DType::f16},
                                                            {"b", DType::s8},  {"B", DType::u8},  {"i", DType::s32},
                                                            {"l", DType::s64}, {"q", DType::s64}};
  Py_buffer buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const std::unique_ptr<Py_buffer, decltype(&PyBuffer_Release)> release(&buffer, PyBuffer_Release);
  for (const auto& [format, dtype] : formats) {
    if (format != buffer.format || buffer.itemsize != size_of(dtype)) continue;
    Dims shape;
    Dims strides;
    for (int axis = 0; axis < buffer.ndim; ++axis) {
      if (buffer.strides[axis] % buffer.itemsize != 0) return std::nullopt;
      shape.push_back(buffer.shape[axis]);
      strides.push_back(buffer.strides[axis] / buffer.itemsize);
    }
    if (buffer.readonly == 0) return View(buffer.buf, dtype, shape, strides, Device::cpu());
    return View(static_cast<const void*>(buffer.buf), dtype, shape, strides, Device::cpu());
  }
  return std::nullopt;
}

Dims dims_of(nb::handle numbers) {
  Dims dims;
  for (const nb::handle number : numbers) dims.push_back(nb::cast<std::int64_t>(number));
  return dims;
}

/// Reads an `estoc._frameworks.Memory`.
View described_view(nb::handle memory) {
  void* const data = reinterpret_cast<void*>(nb::cast<std::uintptr_t>(memory.attr("address")));
  const DType dtype = dtype_named(nb::cast<const char*>(memory.attr("dtype")));
  const Dims shape = dims_of(memory.attr("shape"));
  const Dims strides = dims_of(memory.attr("strides"));
  const nb::object gpu = memory.attr("gpu");
  const Device device = gpu.is_none() ? Device::cpu() : Device::cuda(nb::cast<int>(gpu));
  if (nb::cast<bool>(memory.attr("writable"))) return {data, dtype, shape, strides, device};
  return {static_cast<const void*>(data), dtype, shape, strides, device};
}

std::string complaint(const Subject& subject, nb::handle value, std::string_view rule) {
  const nb::object shown = nb::module_::import_("estoc._frameworks").attr("shown")(value);
  return subject.text().append(" is ").append(nb::cast<const char*>(shown)).append(", but ").append(rule);
}

}  // namespace

std::string Subject::text() const { return std::string(call) + ": " + name + member; }

void Subject::refuse_type(nb::handle value, std::string_view rule) const {
  throw Error(Error::Kind::type, complaint(*this, value, rule));
}

void Subject::refuse_value(nb::handle value, std::string_view rule) const {
  throw Error(Error::Kind::value, complaint(*this, value, rule));
}

DType dtype_named(std::string_view name) {
  for (const auto& entry : dlpack_codes) {
    if (name == name_of(entry.dtype)) return entry.dtype;
  }
  for (const DType packed : {DType::u4, DType::s4, DType::e2m1}) {
    if (name == name_of(packed)) return packed;
  }
  throw Error(Error::Kind::type, "there is no type named " + std::string(name));
}

std::array<std::int64_t, 2> pair_of(nb::handle numbers, const Subject& subject) {
  std::array<std::int64_t, 2> pair{};
  const bool is_sequence = PyTuple_Check(numbers.ptr()) || PyList_Check(numbers.ptr());
  if (!is_sequence || nb::len(numbers) != 2 || !nb::try_cast(numbers[0], pair[0]) ||
      !nb::try_cast(numbers[1], pair[1])) {
    subject.refuse_type(numbers, "it must be two integers of 64 bits");
  }
  return pair;
}

void require_plain_number(nb::handle value, const Subject& subject) {
  if (PyFloat_CheckExact(value.ptr()) || PyLong_CheckExact(value.ptr()) || PyBool_Check(value.ptr())) return;
  // NumPy's complex scalars would convert by dropping their imaginary part.
  const nb::module_ numbers = nb::module_::import_("numbers");
  if (nb::isinstance(value, numbers.attr("Complex")) && !nb::isinstance(value, numbers.attr("Real"))) {
    subject.refuse_type(value, "it must be a real number");
  }
  const ArrayType& type = type_of(value);
  if (!type.framework.is_none()) type.framework.attr("require_plain")(value, subject.text().c_str());
}

View ArrayReader::view(nb::handle array, const Subject& subject) {
  const ArrayType& type = type_of(array);
  if (type.framework.is_none()) subject.refuse_type(array, "it must be an array of NumPy, PyTorch, CuPy or JAX");
  if (!first_framework_) first_framework_ = type.framework;
  is_mixed_ = is_mixed_ || !first_framework_.is(type.framework);

  // `needs_torch_op` has looked at the tensors of a call that is all PyTorch's, except for its scales. Any other
  // tensor that may mean more than its memory goes to `describe`, which refuses it if it does.
  const bool is_scales = subject.member[0] != '\0';
  const bool can_borrow =
      type.exchange != nullptr && type.is_plain && !is_mixed_ && !(is_scales && nb::cast<bool>(type.is_negated(array)));
  std::optional<View> found = can_borrow ? borrowed_view(*type.exchange, array, subject) : std::nullopt;
  if (type.is_ndarray) found = buffer_view(array);
  if (!found) found = described_view(type.framework.attr("describe")(array, subject.text().c_str()));
  // DLPack has no place for PyTorch's flag of a lazy conjugate either.
  if (is_complex(found->dtype()) && nb::hasattr(array, "is_conj") && nb::cast<bool>(array.attr("is_conj")())) {
    if (subject.name == std::string_view("out") || subject.name == std::string_view("workspace")) {
      subject.refuse_type(array, "it is a conjugated view, and a result must be stored as it is");
    }
    return view(resolved_.emplace_back(array.attr("resolve_conj")()), subject);
  }

  if (!first_device_) first_device_ = found->device();
  if (found->device().kind == Device::Kind::cuda) {
    if (gpu_owner_ != nullptr && !gpu_owner_->framework.is(type.framework)) {
      subject.refuse_type(array, "on a GPU all arrays must be of one framework, since the call runs on its stream");
    }
    gpu_owner_ = &type;
    gpu_index_ = found->device().index;
  }
  return *found;
}

HeldOperand ArrayReader::operand(nb::handle value, const Subject& subject) {
  const ArrayType& type = type_of(value);
  if (type.is_scaled) return scaled_parts(value, subject);
  if (type.is_prepacked) return prepacked(value, subject);
  return view(value, subject);
}

Scaled ArrayReader::scaled(nb::handle value, const Subject& subject) {
  if (!type_of(value).is_scaled) subject.refuse_type(value, "it must be an estoc.Scaled");
  return scaled_parts(value, subject);
}

nb::handle ArrayReader::gpu_framework() const { return gpu_owner_ != nullptr ? gpu_owner_->framework : nb::handle(); }

Stream ArrayReader::stream() const {
  if (gpu_owner_ == nullptr) return nullptr;
  if (gpu_owner_->exchange == nullptr) {
    return reinterpret_cast<Stream>(nb::cast<std::uintptr_t>(gpu_owner_->framework.attr("stream")(gpu_index_)));
  }
  Stream current = nullptr;
  if (gpu_owner_->exchange->current_work_stream(kDLCUDA, gpu_index_, &current) != 0) {
    throw nb::python_error();
  }
  return current;
}

nb::tuple read_dlpack(nb::handle capsule, const char* subject) {
  const auto* managed = static_cast<const DLManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  if (managed == nullptr) throw nb::python_error();
  const DLTensor& tensor = managed->dl_tensor;
  if (tensor.dtype.lanes != 1) refuse_lanes(subject, tensor);
  nb::list strides;
  std::int64_t packed = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; packed *= tensor.shape[axis--]) {
    strides.insert(0, tensor.strides != nullptr ? tensor.strides[axis] : packed);
  }
  return nb::make_tuple(reinterpret_cast<std::uintptr_t>(tensor.data) + tensor.byte_offset, strides);
}

nb::bytes stamp(const nb::args& tensors) {
  static const nb::handle data_ptr = PyUnicode_InternFromString("data_ptr");
  static const nb::handle is_inference = PyUnicode_InternFromString("is_inference");
  static const nb::handle version = PyUnicode_InternFromString("_version");
  using Fields = std::array<std::uint64_t, 3>;
  std::vector<Fields> all;
  all.reserve(tensors.size());
  for (const nb::handle tensor : tensors) {
    auto& [identity, address, writes] = all.emplace_back();
    if (tensor.is_none()) continue;
    identity = reinterpret_cast<std::uintptr_t>(tensor.ptr());
    address = nb::cast<std::uintptr_t>(tensor.attr(data_ptr)());
    writes = nb::cast<bool>(tensor.attr(is_inference)()) ? UINT64_MAX : nb::cast<std::uint64_t>(tensor.attr(version));
  }
  return nb::bytes(all.data(), all.size() * sizeof(Fields));
}

}  // namespace estoc::python
