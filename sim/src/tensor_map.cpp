#include "tensor_map.hpp"

#include <cuda.h>

#include <cstring>

#include "card.hpp"
#include "fault.hpp"
#include "hardware.hpp"
#include "runtime/errors.hpp"

namespace estoc::sim::detail {
namespace {

constexpr std::uint64_t encoded_signature = 0x7E45'0A3A'9E57'0C01;
constexpr std::uintptr_t map_alignment = 64;
static_assert(sizeof(Tensor) <= sizeof(CUtensorMap));

template <class... Parts>
void require(bool holds, const Parts&... parts) {
  if (!holds) refuse(cudaErrorInvalidValue, "cuTensorMapEncodeTiled: ", parts...);
}

int element_bytes(CUtensorMapDataType type) {
  switch (type) {
    case CU_TENSOR_MAP_DATA_TYPE_UINT8: return 1;
    case CU_TENSOR_MAP_DATA_TYPE_UINT16:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT16:
    case CU_TENSOR_MAP_DATA_TYPE_BFLOAT16: return 2;
    case CU_TENSOR_MAP_DATA_TYPE_UINT32:
    case CU_TENSOR_MAP_DATA_TYPE_INT32:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT32: return 4;
    case CU_TENSOR_MAP_DATA_TYPE_UINT64:
    case CU_TENSOR_MAP_DATA_TYPE_INT64:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT64: return 8;
  }
  refuse(cudaErrorInvalidValue, "cuTensorMapEncodeTiled: there is no data type ", type);
}

void add_axis(Tensor& tensor, std::uint32_t axis, std::uint64_t extent, std::uint64_t stride, std::uint32_t box,
              std::uint32_t step) {
  require(extent >= 1 && extent <= std::uint64_t{1} << 32, "extent ", axis, " is ", extent, ", not 1 to 2^32");
  require(axis == 0 || (stride % chunk_bytes == 0 && stride < std::uint64_t{1} << 40), "the stride of axis ", axis,
          " is ", stride, " bytes, not a multiple of 16 below 2^40");
  require(box >= 1 && box <= 256, "box extent ", axis, " is ", box, ", not 1 to 256");
  require(step >= 1 && step <= 8, "element stride ", axis, " is ", step, ", not 1 to 8");
  tensor.skips_elements |= step != 1;
  tensor.extents[axis] = static_cast<std::int64_t>(extent);
  tensor.strides[axis] = static_cast<std::int64_t>(stride);
  tensor.box[axis] = static_cast<int>(box);
}

}  // namespace

Tensor decode_tensor_map(const char* who, const arch::TensorMap& map, const Coordinates& at) {
  Tensor tensor{};
  std::memcpy(static_cast<void*>(&tensor), &map, sizeof tensor);
  if (tensor.signature != encoded_signature) fail(who, " was given a tensor map that was never encoded");
  if (static_cast<int>(tensor.rank) != at.rank) {
    fail(who, " was given ", at.rank, " coordinates, so it takes a tensor map of rank ", at.rank, ", not ",
         tensor.rank);
  }
  if (tensor.skips_elements) fail(who, ": the simulator does not model element strides other than 1");
  if (tensor.swizzle != 0 && tensor.row_bytes() != tensor.swizzle) {
    fail(who, ": the simulator does not model a box of ", tensor.row_bytes(), "-byte rows under a ", tensor.swizzle,
         "-byte swizzle; make them equal");
  }
  if (at.index[0] * tensor.strides[0] % chunk_bytes != 0) {
    fail(who, " starts at column ", at.index[0], " of ", tensor.strides[0],
         "-byte elements, which is not on a 16-byte boundary");
  }
  return tensor;
}

}  // namespace estoc::sim::detail

inline namespace estoc_simulated_cuda {

using namespace estoc::sim::detail;

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* base,
                                const cuuint64_t* extents, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* element_strides, CUtensorMapInterleave /*interleave*/,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion /*promotion*/,
                                CUtensorMapFloatOOBfill /*fill*/) {
  const cudaError_t error = explain_failure([&] {
    const Card& card = current_card();
    require(card.compute_capability >= hopper, "the ", card.name, " has no TMA");
    require(map != nullptr && reinterpret_cast<std::uintptr_t>(map) % map_alignment == 0, "the map at ", map,
            " is null or not aligned to 64 bytes");
    require(rank >= 1 && rank <= 5, "the rank is ", rank, ", not 1 to 5");
    require(reinterpret_cast<std::uintptr_t>(base) % chunk_bytes == 0, "the base ", base,
            " is not aligned to 16 bytes");
    Tensor tensor{.signature = encoded_signature,
                  .base = reinterpret_cast<std::uintptr_t>(base),
                  .rank = rank,
                  .swizzle = swizzle == CU_TENSOR_MAP_SWIZZLE_NONE ? 0U : 16U << swizzle,
                  .holds_floats = type == CU_TENSOR_MAP_DATA_TYPE_FLOAT32};
    std::uint64_t box_bytes = element_bytes(type);
    for (std::uint32_t axis = 0; axis < rank; ++axis) {
      const std::uint64_t stride = axis == 0 ? element_bytes(type) : strides[axis - 1];
      add_axis(tensor, axis, extents[axis], stride, box[axis], element_strides[axis]);
      box_bytes *= (box[axis] + element_strides[axis] - 1) / element_strides[axis];
    }
    require(tensor.row_bytes() % chunk_bytes == 0, "a row of the box is ", tensor.row_bytes(),
            " bytes, not a multiple of 16");
    require(tensor.swizzle == 0 || tensor.row_bytes() <= tensor.swizzle, "a row of the box is ", tensor.row_bytes(),
            " bytes, more than the swizzle's ", tensor.swizzle);
    require(box_bytes <= static_cast<std::uint64_t>(card.shared_bytes_per_multiprocessor), "the box is ", box_bytes,
            " bytes, more than shared memory");
    *map = {};
    std::memcpy(map, &tensor, sizeof tensor);
  });
  return error == cudaSuccess ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace estoc_simulated_cuda
