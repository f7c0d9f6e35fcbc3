// Describing a matrix in global memory to TMA.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <cstring>
#include <string>

#include <estoc/arch/types.hpp>
#include <estoc/tile/box.hpp>
#include <estoc/tile/cuda_check.hpp>

namespace estoc {

/// A batch of matrices whose rows are contiguous. Strides count elements; 0 repeats a row or a matrix.
struct TmaSource {
  const void* data = nullptr;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t row_stride = 0;
  std::int64_t batches = 1;
  std::int64_t batch_stride = 0;
};

/// The rule of TMA that `source` breaks, or null if it breaks none.
inline const char* tma_rule_broken(const TmaSource& source, int element_bytes) {
  if (reinterpret_cast<std::uintptr_t>(source.data) % 16 != 0) return "its address must be a multiple of 16";
  for (const std::int64_t extent : {source.rows, source.columns, source.batches}) {
    if (extent < 1 || extent > INT32_MAX) return "its extents must be from 1 to 2^31 - 1";
  }
  for (const std::int64_t stride : {source.row_stride, source.batch_stride}) {
    if (stride < 0 || stride >= (std::int64_t{1} << 40) / element_bytes) return "its strides must be 0 to 2^40 bytes";
    if (stride * element_bytes % 16 != 0) return "its strides must be multiples of 16 bytes";
  }
  return nullptr;
}

/// How much L2 fetches from memory on a miss. The larger is quicker over a long stream, and slower to start.
enum class L2Fetch : std::uint8_t { bytes_128, bytes_256 };

inline arch::TensorMap make_tensor_map(const TmaSource& source, const Box& box, L2Fetch fetch = L2Fetch::bytes_256) {
  const auto refuse = [&](const std::string& reason) {
    return Error(Error::Kind::value, "tensor map: the matrix is " + std::to_string(source.rows) + "x" +
                                         std::to_string(source.columns) + " with a row stride of " +
                                         std::to_string(source.row_stride) + ", but " + reason);
  };
  if (const char* rule = tma_rule_broken(source, box.element_bytes)) throw refuse(rule);

  // Found at run time, so that a program starts on a machine with no driver.
  static const auto encode = [] {
    void* function = nullptr;
    check_cuda(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault, nullptr),
               "finding the driver's tensor map encoder");
    if (function == nullptr) throw Error(Error::Kind::device, "tensor map: the driver is older than CUDA 12");
    return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
  }();

  // Loads and stores only move bits, so one type stands in for all of its size. Only floats are ever added.
  const CUtensorMapDataType type = box.element_bytes == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                                   : box.element_bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                   : box.element_bytes == 4 ? CU_TENSOR_MAP_DATA_TYPE_FLOAT32
                                                            : CU_TENSOR_MAP_DATA_TYPE_UINT64;
  const CUtensorMapSwizzle swizzle = box.swizzle_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                                     : box.swizzle_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                     : box.swizzle_bytes == 32 ? CU_TENSOR_MAP_SWIZZLE_32B
                                                               : CU_TENSOR_MAP_SWIZZLE_NONE;
  const CUtensorMapL2promotion promotion =
      fetch == L2Fetch::bytes_128 ? CU_TENSOR_MAP_L2_PROMOTION_L2_128B : CU_TENSOR_MAP_L2_PROMOTION_L2_256B;
  const cuuint64_t extents[] = {static_cast<cuuint64_t>(source.columns), static_cast<cuuint64_t>(source.rows),
                                static_cast<cuuint64_t>(source.batches)};
  const cuuint64_t strides[] = {static_cast<cuuint64_t>(source.row_stride * box.element_bytes),
                                static_cast<cuuint64_t>(source.batch_stride * box.element_bytes)};
  const cuuint32_t box_extents[] = {static_cast<cuuint32_t>(box.columns), static_cast<cuuint32_t>(box.rows), 1};
  const cuuint32_t steps[] = {1, 1, 1};
  // Not the result itself: GCC does not always give a returned temporary the alignment that the driver needs.
  alignas(arch::TensorMap) CUtensorMap encoded;
  const CUresult status =
      encode(&encoded, type, 3, const_cast<void*>(source.data), extents, strides, box_extents, steps,
             CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, promotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS) {
    throw refuse("the driver refuses it in boxes of " + std::to_string(box.rows) + "x" + std::to_string(box.columns) +
                 " with status " + std::to_string(status) + "; a box has at most 256 elements each way");
  }
  arch::TensorMap map;
  std::memcpy(&map, &encoded, sizeof(map));
  return map;
}

}  // namespace estoc
