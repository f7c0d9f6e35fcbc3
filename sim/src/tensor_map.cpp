#include "tensor_map.hpp"

#include <cuda.h>

#include <algorithm>
#include <cstring>

#include <estoc/numeric/arithmetic.hpp>

#include "card.hpp"
#include "fault.hpp"
#include "hardware.hpp"
#include "runtime/errors.hpp"

namespace estoc::sim::detail {
namespace {

constexpr std::uint32_t encoded_signature = 0x7E45'0A3A;
constexpr std::uintptr_t map_alignment = 64;
static_assert(sizeof(Tensor) <= sizeof(CUtensorMap));

template <class... Parts>
void require(bool holds, const Parts&... parts) {
  if (!holds) refuse(cudaErrorInvalidValue, "encoding a tensor map: ", parts...);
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
  refuse(cudaErrorInvalidValue, "encoding a tensor map: there is no data type ", type);
}

/// The arguments that both encoders take.
struct Encoding {
  CUtensorMapDataType type;
  std::uint32_t rank;
  void* base;
  const std::uint64_t* extents;
  const std::uint64_t* strides;
  const std::uint32_t* steps;
  CUtensorMapSwizzle swizzle;
};

void add_axis(Tensor& tensor, std::uint32_t axis, const Encoding& given) {
  const std::uint64_t extent = given.extents[axis];
  const std::uint64_t stride = axis == 0 ? element_bytes(given.type) : given.strides[axis - 1];
  const std::uint32_t step = given.steps[axis];
  require(extent >= 1 && extent <= std::uint64_t{1} << 32, "extent ", axis, " is ", extent, ", not 1 to 2^32");
  require(axis == 0 || (stride % chunk_bytes == 0 && stride < std::uint64_t{1} << 40), "the stride of axis ", axis,
          " is ", stride, " bytes, not a multiple of 16 below 2^40");
  require(step >= 1 && step <= 8, "element stride ", axis, " is ", step, ", not 1 to 8");
  tensor.extents[axis] = static_cast<std::int64_t>(extent);
  tensor.strides[axis] = static_cast<std::int64_t>(stride);
  tensor.steps[axis] = static_cast<std::uint8_t>(step);
}

void set_box(Tensor& tensor, std::uint32_t axis, std::uint32_t side, std::uint32_t most) {
  require(side >= 1 && side <= most, "box extent ", axis, " is ", side, ", not 1 to ", most);
  tensor.box[axis] = static_cast<std::int16_t>(side);
}

/// Of an im2col map's corners and offsets.
int im2col_bits(int rank) { return 16 / (rank - 2); }

/// `add_box(tensor)` does what is particular to the mode, and returns the rows that a box moves.
template <class AddBox>
CUresult encode(CUtensorMap* map, const Encoding& given, AddBox add_box) {
  const cudaError_t error = explain_failure([&] {
    const Card& card = current_card();
    require(card.compute_capability >= hopper, "the ", card.name, " has no TMA");
    require(map != nullptr && reinterpret_cast<std::uintptr_t>(map) % map_alignment == 0, "the map at ", map,
            " is null or not aligned to 64 bytes");
    require(given.rank >= 1 && given.rank <= 5, "the rank is ", given.rank, ", not 1 to 5");
    require(reinterpret_cast<std::uintptr_t>(given.base) % chunk_bytes == 0, "the base ", given.base,
            " is not aligned to 16 bytes");
    const std::uint32_t swizzle = given.swizzle == CU_TENSOR_MAP_SWIZZLE_NONE ? 0U : 16U << given.swizzle;
    Tensor tensor{.base = reinterpret_cast<std::uintptr_t>(given.base),
                  .signature = encoded_signature,
                  .rank = static_cast<std::uint8_t>(given.rank),
                  .swizzle = static_cast<std::uint8_t>(swizzle),
                  .holds_floats = given.type == CU_TENSOR_MAP_DATA_TYPE_FLOAT32};
    for (std::uint32_t axis = 0; axis < given.rank; ++axis) add_axis(tensor, axis, given);
    const std::int64_t rows = add_box(tensor);
    const std::int64_t box_bytes = rows * ceil_div(tensor.box[0], int{tensor.steps[0]}) * tensor.strides[0];
    require(tensor.row_bytes() % chunk_bytes == 0, "a row of the box is ", tensor.row_bytes(),
            " bytes, not a multiple of 16");
    require(swizzle == 0 || tensor.row_bytes() <= swizzle, "a row of the box is ", tensor.row_bytes(),
            " bytes, more than the swizzle's ", swizzle);
    require(box_bytes <= card.shared_bytes_per_multiprocessor, "the box is ", box_bytes,
            " bytes, more than shared memory");
    *map = {};
    std::memcpy(map, &tensor, sizeof tensor);
  });
  return error == cudaSuccess ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

void check_filter_position(const char* who, const Tensor& tensor, const Coordinates& at, int axis) {
  if (at.index[axis] < tensor.first_position(axis) || at.index[axis] > tensor.last_position(axis)) {
    fail(who, " starts at ", at.index[axis], " on axis ", axis, ", but the map's filter positions are from ",
         tensor.first_position(axis), " to ", tensor.last_position(axis));
  }
  if (const int limit = 1 << im2col_bits(at.rank); at.offsets[axis] >= limit) {
    fail(who, " has an offset of ", at.offsets[axis], ", but at rank ", at.rank, " it must be below ", limit);
  }
}

}  // namespace

BoxRows::BoxRows(const Tensor& tensor, const Coordinates& start) : tensor_(tensor), start_(start) {
  std::ranges::copy(start.index, position_.begin());
}

void BoxRows::advance() {
  for (int axis = 1; axis < tensor_.rank; ++axis) {
    std::int64_t& position = position_.at(axis) += tensor_.steps.at(axis);
    if (tensor_.is_spatial(axis)) {
      if (position <= tensor_.last_position(axis)) return;
      position = tensor_.first_position(axis);
    } else {
      if (tensor_.im2col || position - start_.index[axis] < tensor_.box.at(axis)) return;
      position = start_.index[axis];
    }
  }
}

Tensor decode_tensor_map(const char* who, const arch::TensorMap& map, const Coordinates& at) {
  Tensor tensor{};
  std::memcpy(static_cast<void*>(&tensor), &map, sizeof tensor);
  if (tensor.signature != encoded_signature) fail(who, " was given a tensor map that was never encoded");
  if (static_cast<int>(tensor.rank) != at.rank) {
    fail(who, " was given ", at.rank, " coordinates, so it takes a tensor map of rank ", at.rank, ", not ",
         int{tensor.rank});
  }
  if (tensor.im2col != at.im2col) {
    fail(who,
         at.im2col ? " was given an Im2colCoord, but a tiled map" : " was given an im2col map, but no Im2colCoord");
  }
  for (int axis = 0; axis < at.rank; ++axis) {
    if (tensor.is_spatial(axis)) {
      check_filter_position(who, tensor, at, axis);
    } else if (tensor.steps.at(axis) != 1) {
      fail(who, ": the simulator does not model element strides other than 1, but for an im2col map's filter");
    }
  }
  if (tensor.swizzle != 0 && tensor.row_bytes() != tensor.swizzle) {
    fail(who, ": the simulator does not model a box of ", tensor.row_bytes(), "-byte rows under a ",
         int{tensor.swizzle}, "-byte swizzle; make them equal");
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
  return encode(map, {type, rank, base, extents, strides, element_strides, swizzle}, [&](Tensor& tensor) {
    std::int64_t rows = 1;
    for (std::uint32_t axis = 0; axis < rank; ++axis) {
      set_box(tensor, axis, box[axis], 256);
      if (axis > 0) rows *= estoc::ceil_div(box[axis], element_strides[axis]);
    }
    return rows;
  });
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* base,
                                 const cuuint64_t* extents, const cuuint64_t* strides, const int* lower_corner,
                                 const int* upper_corner, cuuint32_t channels, cuuint32_t pixels,
                                 const cuuint32_t* element_strides, CUtensorMapInterleave /*interleave*/,
                                 CUtensorMapSwizzle swizzle, CUtensorMapL2promotion /*promotion*/,
                                 CUtensorMapFloatOOBfill /*fill*/) {
  return encode(map, {type, rank, base, extents, strides, element_strides, swizzle}, [&](Tensor& tensor) {
    require(rank >= 3, "the rank is ", rank, ", not 3 to 5");
    tensor.im2col = true;
    set_box(tensor, 0, channels, 256);
    set_box(tensor, 1, pixels, 1024);
    const int limit = 1 << (im2col_bits(tensor.rank) - 1);
    for (int axis = 1; tensor.is_spatial(axis); ++axis) {
      const int lower = lower_corner[axis - 1], upper = upper_corner[axis - 1];
      require(std::min(lower, upper) >= -limit && std::max(lower, upper) < limit, "the corners of axis ", axis, " are ",
              lower, " and ", upper, ", not ", -limit, " to ", limit - 1);
      tensor.corners.at(axis - 1) = {static_cast<std::int16_t>(lower), static_cast<std::int16_t>(upper)};
      require(lower <= tensor.last_position(axis), "the corners of axis ", axis, " leave the filter no position");
    }
    return pixels;
  });
}

}  // namespace estoc_simulated_cuda
