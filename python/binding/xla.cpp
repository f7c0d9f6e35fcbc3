// XLA's custom call, which runs any operation from its transcript. It touches no Python object, and so needs no GIL.
#include <xla/ffi/api/ffi.h>

#include <cfenv>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <vector>

#include <estoc/error.hpp>

#include "parts.hpp"
#include "transcript.hpp"

namespace estoc::python {
namespace {

namespace ffi = xla::ffi;
namespace nb = nanobind;

/// XLA takes the memory back when the handler returns, and gives it only to later work on its stream.
class XlaScratch final : public Allocator {
 public:
  explicit XlaScratch(ffi::ScratchAllocator& source) : source_(source) {}

  /// XLA refuses to be asked for an alignment above 16, so this takes more and rounds the address up.
  void* allocate(std::size_t bytes, Device /*device*/, Stream /*stream*/) override {
    std::size_t room = bytes + workspace_alignment;
    void* data = source_.Allocate(room).value_or(nullptr);
    return data == nullptr ? nullptr : std::align(workspace_alignment, bytes, data, room);
  }

  void release(void* /*data*/, Stream /*stream*/) noexcept override {}

 private:
  ffi::ScratchAllocator& source_;
};

/// XLA's threads flush subnormal numbers to zero. That would change results, and OpenMP's threads would inherit it.
class DefaultFloatingPoint {
 public:
  DefaultFloatingPoint() {
    std::fegetenv(&previous_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatingPoint() { std::fesetenv(&previous_); }
  DefaultFloatingPoint(const DefaultFloatingPoint&) = delete;
  DefaultFloatingPoint& operator=(const DefaultFloatingPoint&) = delete;

 private:
  std::fenv_t previous_{};
};

ffi::ErrorCode code_of(const Error& error) {
  if (is_out_of_memory(error)) return ffi::ErrorCode::kResourceExhausted;
  return error.kind() == Error::Kind::device ? ffi::ErrorCode::kInternal : ffi::ErrorCode::kInvalidArgument;
}

/// No exception may reach XLA.
ffi::Error run(Execution execution, ffi::RemainingArgs inputs, ffi::RemainingRets results,
               std::string_view transcript) try {
  std::vector<void*> buffers;
  buffers.reserve(inputs.size() + results.size());
  for (std::size_t place = 0; place < results.size(); ++place) {
    buffers.push_back(results.get<ffi::AnyBuffer>(place).value()->untyped_data());
  }
  for (std::size_t place = 0; place < inputs.size(); ++place) {
    buffers.push_back(inputs.get<ffi::AnyBuffer>(place).value().untyped_data());
  }
  execution.buffers = buffers;
  const DefaultFloatingPoint with_subnormals;
  replay(transcript, execution);
  return ffi::Error::Success();
} catch (const Error& error) {
  return {code_of(error), error.what()};
} catch (const std::exception& error) {
  return {ffi::ErrorCode::kInternal, error.what()};
}

/// XLA has no scratch memory on the CPU, so the library's own allocator serves.
ffi::Error run_on_cpu(ffi::RemainingArgs inputs, ffi::RemainingRets results, std::string_view transcript) {
  return run({.device = Device::cpu()}, inputs, results, transcript);
}

ffi::Error run_on_gpu(std::int32_t gpu, Stream stream, ffi::ScratchAllocator source, ffi::RemainingArgs inputs,
                      ffi::RemainingRets results, std::string_view transcript) {
  XlaScratch scratch(source);
  return run({.device = Device::cuda(gpu), .stream = stream, .allocator = &scratch}, inputs, results, transcript);
}

/// Adds the parameters that every platform's function ends with.
template <class Binding>
auto with_call(Binding binding) {
  return std::move(binding).RemainingArgs().RemainingRets().template Attr<std::string_view>("transcript");
}

XLA_FFI_DEFINE_HANDLER(cpu_handler, run_on_cpu, with_call(ffi::Ffi::Bind()));
XLA_FFI_DEFINE_HANDLER(
    gpu_handler, run_on_gpu,
    with_call(
        ffi::Ffi::Bind().Ctx<ffi::DeviceOrdinal>().Ctx<ffi::PlatformStream<Stream>>().Ctx<ffi::ScratchAllocator>()));

}  // namespace

void add_xla(nb::module_& native) {
  nb::dict handlers;
  handlers["cpu"] = nb::capsule(reinterpret_cast<void*>(cpu_handler));
  handlers["CUDA"] = nb::capsule(reinterpret_cast<void*>(gpu_handler));
  native.attr("xla_handlers") = handlers;
}

}  // namespace estoc::python
