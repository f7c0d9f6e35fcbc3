// Global memory is the host's heap, one allocation each, so that AddressSanitizer knows its bounds.
#include "runtime/memory.hpp"

#include <cuda_runtime_api.h>

#include <cstdlib>
#include <cstring>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include <estoc/numeric/arithmetic.hpp>

#include "hardware.hpp"
#include "runtime/device.hpp"
#include "runtime/errors.hpp"
#include "runtime/stream.hpp"

struct CUmemPoolHandle_st {  // NOLINT(readability-identifier-naming)
  int device;
};

namespace estoc::sim::detail {
namespace {

constexpr std::size_t allocation_alignment = 256;

struct Allocation {
  std::shared_ptr<void> data;  // A graph that allocates it is an owner too.
  std::size_t bytes;
  int device;
};

struct Heap {
  std::mutex mutex;
  std::map<const void*, Allocation> allocations;
  std::map<std::uintptr_t, std::size_t> mappings;  // Also those that only a graph still owns.
  std::list<CUmemPoolHandle_st> pools;
};

Heap& heap() {
  // Never destroyed, since a program's static objects may free memory as it ends.
  static Heap& instance = *new Heap;
  return instance;
}

void unmap(void* data) {
  const std::scoped_lock lock(heap().mutex);
  heap().mappings.erase(reinterpret_cast<std::uintptr_t>(data));
  std::free(data);
}

void* allocate(std::size_t bytes, int device, cudaStream_t stream) {
  if (bytes == 0) return nullptr;
  void* data = nullptr;
  if (bytes > global_bytes || posix_memalign(&data, allocation_alignment, bytes) != 0) {
    refuse(cudaErrorMemoryAllocation, "out of memory: cannot allocate ", bytes, " bytes");
  }
  const std::shared_ptr<void> owner(data, unmap);
  enqueue(stream, [owner, bytes] { std::memset(owner.get(), poison, bytes); });
  const std::scoped_lock lock(heap().mutex);
  heap().allocations[data] = {owner, bytes, device};
  heap().mappings[reinterpret_cast<std::uintptr_t>(data)] = round_up(bytes, std::size_t{chunk_bytes});
  return data;
}

void release(void* data, cudaStream_t stream) {
  if (data == nullptr) return;
  std::unique_lock lock(heap().mutex);
  const auto node = heap().allocations.extract(data);
  lock.unlock();
  if (node.empty()) refuse(cudaErrorInvalidValue, "cannot free ", data, ": it is not the start of a live allocation");
  enqueue(stream, [kept_for_graph = node.mapped().data] {});
}

/// The device of an allocation that holds `pointer`, and the bytes from there to its end. Host memory gives no bytes.
std::pair<int, std::size_t> find_allocation(const void* pointer) {
  const std::scoped_lock lock(heap().mutex);
  auto found = heap().allocations.upper_bound(pointer);
  if (found == heap().allocations.begin()) return {};
  const Allocation& allocation = (--found)->second;
  const auto offset = reinterpret_cast<std::uintptr_t>(pointer) - reinterpret_cast<std::uintptr_t>(found->first);
  if (offset >= allocation.bytes) return {};
  return {allocation.device, allocation.bytes - offset};
}

void check_range(const char* name, const void* pointer, std::size_t bytes) {
  if (pointer == nullptr) refuse(cudaErrorInvalidValue, name, " is null");
  const std::size_t room = find_allocation(pointer).second;
  if (room != 0 && bytes > room) {
    refuse(cudaErrorInvalidValue, name, " has ", room, " bytes left in its allocation, fewer than ", bytes);
  }
}

}  // namespace

AddressRange mapping_before(std::uintptr_t address) {
  const std::scoped_lock lock(heap().mutex);
  auto found = heap().mappings.upper_bound(address);
  if (found == heap().mappings.begin()) return {};
  --found;
  return {found->first, found->first + found->second};
}

std::uintptr_t start_of_mapping_after(std::uintptr_t address) {
  const std::scoped_lock lock(heap().mutex);
  const auto found = heap().mappings.upper_bound(address);
  return found == heap().mappings.end() ? UINTPTR_MAX : found->first;
}

}  // namespace estoc::sim::detail

inline namespace estoc_simulated_cuda {

using namespace estoc::sim::detail;

cudaError_t cudaMalloc(void** data, std::size_t bytes) {
  return runtime_call([&] {
    forbid_during_capture("cudaMalloc");
    required(data, "data") = allocate(bytes, current_device(), nullptr);
  });
}

cudaError_t cudaFree(void* data) {
  return runtime_call([&] {
    forbid_during_capture("cudaFree");
    release(data, nullptr);
  });
}

cudaError_t cudaMallocAsync(void** data, std::size_t bytes, cudaStream_t stream) {
  return runtime_call([&] {
    forbid_beside_capture("cudaMallocAsync", stream);
    required(data, "data") = allocate(bytes, current_device(), stream);
  });
}

cudaError_t cudaMallocFromPoolAsync(void** data, std::size_t bytes, cudaMemPool_t pool, cudaStream_t stream) {
  return runtime_call([&] {
    forbid_beside_capture("cudaMallocFromPoolAsync", stream);
    required(data, "data") = allocate(bytes, required(pool, "pool").device, stream);
  });
}

cudaError_t cudaFreeAsync(void* data, cudaStream_t stream) {
  return runtime_call([&] {
    forbid_beside_capture("cudaFreeAsync", stream);
    release(data, stream);
  });
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  return runtime_call([&] {
    forbid_during_capture("cudaMemPoolCreate");
    const cudaMemLocation location = required(properties, "properties").location;
    if (properties->allocType != cudaMemAllocationTypePinned || location.type != cudaMemLocationTypeDevice) {
      refuse(cudaErrorInvalidValue, "a pool needs cudaMemAllocationTypePinned and cudaMemLocationTypeDevice");
    }
    check_device(location.id);
    const std::scoped_lock lock(heap().mutex);
    required(pool, "pool") = &heap().pools.emplace_back(CUmemPoolHandle_st{location.id});
  });
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
  return runtime_call([&] {
    const std::scoped_lock lock(heap().mutex);
    if (heap().pools.remove_if([&](const auto& other) { return &other == pool; }) == 0) {
      refuse(cudaErrorInvalidValue, "there is no pool ", pool, " to destroy");
    }
  });
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr /*attribute*/, void* value) {
  // A pool keeps no memory here, so its release threshold changes nothing.
  return runtime_call([&] {
    required(pool, "pool");
    required(static_cast<char*>(value), "value");
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return runtime_call([&] {
    const auto [device, room] = find_allocation(pointer);
    void* address = const_cast<void*>(pointer);
    required(attributes, "attributes") = room == 0
                                             ? cudaPointerAttributes{cudaMemoryTypeUnregistered, -2, nullptr, address}
                                             : cudaPointerAttributes{cudaMemoryTypeDevice, device, address, nullptr};
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return runtime_call([&] {
    if (bytes == 0) return;
    check_range("the copy's destination", to, bytes);
    check_range("the copy's source", from, bytes);
    enqueue(stream, [=] { std::memmove(to, from, bytes); });
  });
}

cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  return cudaMemcpyAsync(to, from, bytes, kind);
}

cudaError_t cudaMemsetAsync(void* data, int value, std::size_t bytes, cudaStream_t stream) {
  return runtime_call([&] {
    if (bytes == 0) return;
    check_range("the memory to set", data, bytes);
    enqueue(stream, [=] { std::memset(data, value, bytes); });
  });
}

cudaError_t cudaMemset(void* data, int value, std::size_t bytes) { return cudaMemsetAsync(data, value, bytes); }

}  // namespace estoc_simulated_cuda
