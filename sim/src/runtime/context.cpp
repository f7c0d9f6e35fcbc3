// Contexts: each has kernel attributes of its own, and a green one has only some of the multiprocessors.
#include "runtime/context.hpp"

#include <deque>
#include <map>
#include <mutex>

#include <estoc/sim/simulator.hpp>

// NOLINTBEGIN(readability-identifier-naming)
struct CUctx_st {
  int device = 0;
  unsigned multiprocessors = 0;  // 0 for all.
};

struct CUdevResourceDesc_st {
  unsigned multiprocessors = 0;
};
// NOLINTEND(readability-identifier-naming)

namespace estoc::sim::detail {
namespace {

thread_local CUcontext context_of_thread = nullptr;

/// Nothing is ever freed, so an address serves as an ID.
template <class T>
T* keep(const T& value) {
  static std::mutex mutex;
  static auto& kept = *new std::deque<T>;
  const std::scoped_lock lock(mutex);
  return &kept.emplace_back(value);
}

CUdevResource sm_resource(unsigned count) {
  return {CU_DEV_RESOURCE_TYPE_SM, {count > 0 ? count : static_cast<unsigned>(settings().multiprocessors)}};
}

template <class T>
CUresult give(T* place, const T& value) {
  if (place == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *place = value;
  return CUDA_SUCCESS;
}

CUresult destroy_context(CUcontext context) {
  if (context_of_thread == context) context_of_thread = nullptr;
  return CUDA_SUCCESS;
}

/// It makes one group, of exactly the count.
CUresult split_resource(CUdevResource* group, unsigned* groups, const CUdevResource* whole, CUdevResource* /*rest*/,
                        unsigned /*flags*/, unsigned count) {
  if (count == 0 || count > whole->sm.smCount) return CUDA_ERROR_INVALID_VALUE;
  *groups = 1;
  return give(group, sm_resource(count));
}

template <class Pointer>
void* entry_point(Pointer function) {
  return reinterpret_cast<void*>(function);
}

}  // namespace

CUcontext current_context() {
  if (context_of_thread == nullptr) use_primary_context(0);
  return context_of_thread;
}

int current_device() { return context_of_thread == nullptr ? 0 : context_of_thread->device; }

void use_primary_context(int device) {
  static std::mutex mutex;
  static auto& primaries = *new std::map<int, CUctx_st>;
  const std::scoped_lock lock(mutex);
  context_of_thread = &primaries.try_emplace(device, CUctx_st{device}).first->second;
}

int usable_multiprocessors() { return static_cast<int>(sm_resource(current_context()->multiprocessors).sm.smCount); }

void* context_function(std::string_view name) {
  static const std::map<std::string_view, void*> functions{
      {"cuCtxCreate", entry_point<PFN_cuCtxCreate_v3020>([](CUcontext* context, unsigned, CUdevice device) {
         return give(context, context_of_thread = keep(CUctx_st{device}));
       })},
      {"cuCtxDestroy", entry_point<PFN_cuCtxDestroy_v4000>(destroy_context)},
      {"cuCtxGetCurrent",
       entry_point<PFN_cuCtxGetCurrent_v4000>([](CUcontext* context) { return give(context, context_of_thread); })},
      {"cuCtxSetCurrent",
       entry_point<PFN_cuCtxSetCurrent_v4000>([](CUcontext context) { return give(&context_of_thread, context); })},
      {"cuCtxGetId", entry_point<PFN_cuCtxGetId_v12000>([](CUcontext context, unsigned long long* id) {
         return give(id, reinterpret_cast<unsigned long long>(context));
       })},
      {"cuCtxGetDevResource",
       entry_point<PFN_cuCtxGetDevResource_v12040>([](CUcontext context, CUdevResource* share, CUdevResourceType) {
         return give(share, sm_resource(context->multiprocessors));
       })},
      {"cuDeviceGetDevResource",
       entry_point<PFN_cuDeviceGetDevResource_v12040>(
           [](CUdevice, CUdevResource* whole, CUdevResourceType) { return give(whole, sm_resource(0)); })},
      {"cuDevSmResourceSplitByCount", entry_point<PFN_cuDevSmResourceSplitByCount_v12040>(split_resource)},
      {"cuDevResourceGenerateDesc", entry_point<PFN_cuDevResourceGenerateDesc_v12040>(
                                        [](CUdevResourceDesc* description, CUdevResource* share, unsigned) {
                                          return give(description, keep(CUdevResourceDesc_st{share->sm.smCount}));
                                        })},
      {"cuGreenCtxCreate", entry_point<PFN_cuGreenCtxCreate_v12040>(
                               [](CUgreenCtx* green, CUdevResourceDesc share, CUdevice device, unsigned) {
                                 return give(green, keep(CUctx_st{device, share->multiprocessors}));
                               })},
      {"cuGreenCtxDestroy", entry_point<PFN_cuGreenCtxDestroy_v12040>(destroy_context)},
      {"cuCtxFromGreenCtx", entry_point<PFN_cuCtxFromGreenCtx_v12040>(
                                [](CUcontext* context, CUgreenCtx green) { return give(context, green); })},
  };
  const auto found = functions.find(name);
  return found == functions.end() ? nullptr : found->second;
}

}  // namespace estoc::sim::detail
