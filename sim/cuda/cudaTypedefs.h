// The simulator's stand-in for the types of the driver's entry points.
#pragma once

#include <cuda.h>

using PFN_cuTensorMapEncodeTiled_v12000 = decltype(&cuTensorMapEncodeTiled);

// Contexts, whose functions are reached only through `cudaGetDriverEntryPointByVersion`.
using CUdevice = int;
using CUcontext = struct CUctx_st*;
using CUgreenCtx = struct CUctx_st*;
using CUdevResourceDesc = struct CUdevResourceDesc_st*;

enum CUdevResourceType { CU_DEV_RESOURCE_TYPE_INVALID, CU_DEV_RESOURCE_TYPE_SM };
enum CUgreenCtxCreate_flags { CU_GREEN_CTX_DEFAULT_STREAM = 1 };

struct CUdevResource {
  CUdevResourceType type;
  struct {
    unsigned smCount;
  } sm;
};

using PFN_cuCtxCreate_v3020 = CUresult (*)(CUcontext*, unsigned, CUdevice);
using PFN_cuCtxDestroy_v4000 = CUresult (*)(CUcontext);
using PFN_cuCtxGetCurrent_v4000 = CUresult (*)(CUcontext*);
using PFN_cuCtxSetCurrent_v4000 = CUresult (*)(CUcontext);
using PFN_cuCtxGetId_v12000 = CUresult (*)(CUcontext, unsigned long long*);
using PFN_cuCtxGetDevResource_v12040 = CUresult (*)(CUcontext, CUdevResource*, CUdevResourceType);
using PFN_cuDeviceGetDevResource_v12040 = CUresult (*)(CUdevice, CUdevResource*, CUdevResourceType);
using PFN_cuDevSmResourceSplitByCount_v12040 = CUresult (*)(CUdevResource*, unsigned*, const CUdevResource*,
                                                            CUdevResource*, unsigned, unsigned);
using PFN_cuDevResourceGenerateDesc_v12040 = CUresult (*)(CUdevResourceDesc*, CUdevResource*, unsigned);
using PFN_cuGreenCtxCreate_v12040 = CUresult (*)(CUgreenCtx*, CUdevResourceDesc, CUdevice, unsigned);
using PFN_cuGreenCtxDestroy_v12040 = CUresult (*)(CUgreenCtx);
using PFN_cuCtxFromGreenCtx_v12040 = CUresult (*)(CUcontext*, CUgreenCtx);
