// The GPU back end of a build without CUDA: it has no devices, and says so.
#include "core/manifest.hpp"
#include "core/message.hpp"
#include "cuda/backend.hpp"
#include "ops/gemm/row_copy.hpp"

namespace estoc {
namespace {

[[noreturn]] void refuse(int index = 0) {
  detail::fail<Error::Kind::device>("device is ", Device::cuda(index), ", but this estoc was built without CUDA");
}

}  // namespace

int gpu_count() { return 0; }
const GpuInfo& gpu_info(int index) { refuse(index); }

namespace detail {

void add_gpu_kernels(Manifest& /*manifest*/) {}

gpu::DeviceScope::DeviceScope(Device device) {
  if (device.kind == Device::Kind::cuda) refuse(device.index);
}
gpu::DeviceScope::~DeviceScope() = default;
gpu::RelaxedCapture::RelaxedCapture() : mode_(0) {}
gpu::RelaxedCapture::~RelaxedCapture() = default;
void gpu::load_modules() { refuse(); }
void* gpu::allocate(std::size_t /*bytes*/) { refuse(); }
void gpu::release(void* /*data*/) noexcept {}
void gpu::copy(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/) { refuse(); }
void gpu::copy_and_wait(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/, Stream /*stream*/) { refuse(); }
void gpu::synchronize(Stream /*stream*/) { refuse(); }
void* gpu::allocate_on_stream(int index, std::size_t /*bytes*/, Stream /*stream*/) { refuse(index); }
void gpu::release_on_stream(void* /*data*/, Stream /*stream*/) noexcept {}
void gpu::copy_rows(const RowCopy& /*copy*/, Device device, int /*max_sms*/, Stream /*stream*/) {
  refuse(device.index);
}
int gpu::max_active_full_clusters(ClusterShape /*cluster*/, int index) { refuse(index); }

}  // namespace detail
}  // namespace estoc
