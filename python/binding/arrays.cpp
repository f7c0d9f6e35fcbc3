#include "arrays.hpp"

#include <nanobind/ndarray.h>

#include <cstddef>
#include <cstdint>
#include <deque>

#include <estoc/error.hpp>

namespace estoc::python {

/// The table of C functions that DLPack 1.3 lets an array type publish. It reads an array without running any
/// Python, which a call's few microseconds leave no time for.
struct ExchangeApi {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  const void* older_api;
  void (*owning_conversions[3])();
  int (*borrow)(void* array, nb::dlpack::dltensor* tensor);
  int (*current_stream)(std::int32_t device_type, std::int32_t device_index, void** stream);
};

/// How to read the objects of one Python type. Its references are never released.
struct ArrayType {
  nb::handle type;
  nb::handle framework;  ///< An `estoc._frameworks.Framework`, or None.
  const ExchangeApi* exchange = nullptr;
  bool is_scaled = false;
};

namespace {

using nb::dlpack::dtype_code;

// The 8-bit floats go by number, since older releases of nanobind have no names for them.
constexpr struct {
  DType dtype;
  dtype_code code;
} dlpack_codes[] = {{DType::bf16, dtype_code::Bfloat}, {DType::e4m3, dtype_code{10}},   {DType::f32, dtype_code::Float},
                    {DType::f16, dtype_code::Float},   {DType::f64, dtype_code::Float}, {DType::s32, dtype_code::Int},
                    {DType::s64, dtype_code::Int},     {DType::s8, dtype_code::Int},    {DType::u8, dtype_code::UInt},
                    {DType::e5m2, dtype_code{12}},     {DType::e8m0, dtype_code{14}}};

const ExchangeApi* exchange_api_in(nb::handle capsule) {
  constexpr const char* name = "dlpack_exchange_api";
  if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return nullptr;
  const auto* api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), name));
  return api->major_version == 1 && api->borrow != nullptr ? api : nullptr;
}

const ArrayType& type_of(nb::handle value) {
  static std::deque<ArrayType> known;  // The GIL guards it, and its elements never move.
  const nb::handle type = value.type();
  for (const ArrayType& entry : known) {
    if (entry.type.is(type)) return entry;
  }
  nb::object framework = nb::module_::import_("estoc._frameworks").attr("framework_for")(type);
  const ExchangeApi* exchange = exchange_api_in(nb::getattr(framework, "exchange_api", nb::none()));
  const bool is_scaled = nb::isinstance(value, nb::module_::import_("estoc._scaled").attr("Scaled"));
  return known.emplace_back(ArrayType{type.inc_ref(), framework.release(), exchange, is_scaled});
}

/// Nothing for an array that the library cannot take, which leaves its framework to say why.
std::optional<View> borrowed_view(const ExchangeApi& api, nb::handle array) {
  nb::dlpack::dltensor tensor;
  if (api.borrow(array.ptr(), &tensor) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const bool on_gpu = tensor.device.device_type == nb::device::cuda::value;
  if (!on_gpu && tensor.device.device_type != nb::device::cpu::value) return std::nullopt;
  for (const auto& [dtype, code] : dlpack_codes) {
    if (tensor.dtype.code != static_cast<std::uint8_t>(code) || tensor.dtype.bits != 8 * size_of(dtype)) continue;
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

/// Bytes stand in for the narrow floats that a framework or a checkpoint has no type for.
View bytes_as(DType dtype, const View& view) {
  if (view.dtype() != DType::u8) return view;
  if (view.writable()) return {view.data(), dtype, view.shape(), view.strides(), view.device()};
  return {static_cast<const void*>(view.data()), dtype, view.shape(), view.strides(), view.device()};
}

std::array<std::int64_t, 2> pair_of(nb::handle numbers, const Subject& subject) {
  std::array<std::int64_t, 2> pair{};
  if (!nb::try_cast(numbers[0], pair[0]) || !nb::try_cast(numbers[1], pair[1])) {
    subject.refuse_type(numbers, "it must be two integers of 64 bits");
  }
  return pair;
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
  throw Error(Error::Kind::type, "there is no type named " + std::string(name));
}

View ArrayReader::view(nb::handle array, const Subject& subject) {
  const ArrayType& type = type_of(array);
  if (type.framework.is_none()) subject.refuse_type(array, "it must be an array of NumPy, PyTorch, CuPy or JAX");
  std::optional<View> found = type.exchange != nullptr ? borrowed_view(*type.exchange, array) : std::nullopt;
  if (!found) found = described_view(type.framework.attr("describe")(array, subject.text().c_str()));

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
  if (type_of(value).is_scaled) return scaled(value, subject);
  return view(value, subject);
}

Scaled ArrayReader::scaled(nb::handle value, const Subject& subject) {
  if (!type_of(value).is_scaled) subject.refuse_type(value, "it must be an estoc.Scaled");
  static const nb::handle stored_name = PyUnicode_InternFromString("_stored");
  const auto stored = nb::cast<nb::tuple>(nb::getattr(value, stored_name));
  // The places of the fields of `estoc._scaled.Stored`.
  constexpr int data = 0, scales = 1, block = 2, origin = 3, dtype = 4, transposed = 5;
  const auto member = [&](const char* name) { return Subject{subject.call, subject.name, name}; };
  const Scaled result{bytes_as(dtype_named(nb::cast<const char*>(stored[dtype])), view(stored[data], subject)),
                      bytes_as(DType::e8m0, view(stored[scales], member(".scales"))),
                      pair_of(stored[block], member(".block")), pair_of(stored[origin], member(".origin"))};
  return nb::cast<bool>(stored[transposed]) ? result.transposed() : result;
}

Stream ArrayReader::stream() const {
  if (gpu_owner_ == nullptr) return nullptr;
  if (gpu_owner_->exchange == nullptr) {
    return reinterpret_cast<Stream>(nb::cast<std::uintptr_t>(gpu_owner_->framework.attr("stream")(gpu_index_)));
  }
  Stream current = nullptr;
  if (gpu_owner_->exchange->current_stream(nb::device::cuda::value, gpu_index_, &current) != 0) {
    throw nb::python_error();
  }
  return current;
}

nb::tuple read_dlpack(nb::handle capsule) {
  const auto* tensor = static_cast<const nb::dlpack::dltensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  if (tensor == nullptr) throw nb::python_error();
  nb::list strides;
  std::int64_t packed = 1;
  for (int axis = tensor->ndim - 1; axis >= 0; packed *= tensor->shape[axis--]) {
    strides.insert(0, tensor->strides != nullptr ? tensor->strides[axis] : packed);
  }
  return nb::make_tuple(reinterpret_cast<std::uintptr_t>(tensor->data) + tensor->byte_offset, strides);
}

}  // namespace estoc::python
