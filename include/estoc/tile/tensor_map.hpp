// Describing a matrix, or a tensor of rank 1 to 5, in global memory to TMA.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <cstring>
#include <string>

#include <estoc/arch/types.hpp>
#include <estoc/layout/host.hpp>  // As in launch.hpp.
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

/// A tensor of rank 1 to 5. As in `arch::Coord` the contiguous axis comes first, so `strides[0]` is 1. Strides count
/// elements, need not ascend, and may be 0 to repeat.
template <int Rank>
struct TmaTensor {
  static_assert(Rank >= 1 && Rank <= 5, "a tensor map has rank 1 to 5");
  const void* data = nullptr;
  std::int64_t extents[Rank] = {};
  std::int64_t strides[Rank] = {};
};

/// How much L2 fetches from memory on a miss (L2 promotion). The larger is quicker over a long stream, and slower to
/// start.
enum class L2Fetch : std::uint8_t { bytes_128, bytes_256 };

/// The rule of TMA that `tensor` breaks, or null if it breaks none.
template <int Rank>
const char* tma_rule_broken(const TmaTensor<Rank>& tensor, int element_bytes) {
  if (reinterpret_cast<std::uintptr_t>(tensor.data) % 16 != 0) return "its address must be a multiple of 16";
  for (const std::int64_t extent : tensor.extents) {
    if (extent < 1 || extent > INT32_MAX) return "its extents must be from 1 to 2^31 - 1";
  }
  if (tensor.strides[0] != 1) return "its first axis must have a stride of 1";
  for (int axis = 1; axis < Rank; ++axis) {
    const std::int64_t stride = tensor.strides[axis];
    if (stride < 0 || stride >= (std::int64_t{1} << 40) / element_bytes) return "its strides must be 0 to 2^40 bytes";
    if (stride * element_bytes % 16 != 0) return "its strides must be multiples of 16 bytes";
  }
  return nullptr;
}

namespace detail {

inline TmaTensor<3> tensor_of(const TmaSource& source) {
  return {source.data, {source.columns, source.rows, source.batches}, {1, source.row_stride, source.batch_stride}};
}

template <class Integer, int Count>
std::string in_brackets(const Integer (&values)[Count]) {
  std::string text = "(";
  for (const Integer value : values) text += (text.size() > 1 ? ", " : "") + std::to_string(value);
  return text + ')';
}

template <int Rank>
Error refusal_of(const TmaTensor<Rank>& tensor, const std::string& reason) {
  return {Error::Kind::value, "tensor map: the tensor has extents " + in_brackets(tensor.extents) + " and strides " +
                                  in_brackets(tensor.strides) + ", but " + reason};
}

inline std::string driver_refusal(const Box& box, CUresult status, const char* most) {
  return "the driver refuses it in boxes of " + std::to_string(box.rows) + "x" + std::to_string(box.columns) +
         " with status " + std::to_string(status) + "; a box has at most " + most;
}

/// Found at run time, so that a program starts on a machine with no driver.
template <class Function>
Function find_encoder(const char* name) {
  void* function = nullptr;
  check_cuda(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault, nullptr),
             "finding the driver's tensor map encoder");
  if (function == nullptr) throw Error(Error::Kind::device, "tensor map: the driver is older than CUDA 12");
  return reinterpret_cast<Function>(function);
}

/// What the driver's encoders share.
template <int Rank>
struct EncoderArguments {
  // Not the result itself: GCC does not always give a returned temporary the alignment that the driver needs.
  alignas(arch::TensorMap) CUtensorMap encoded;
  CUtensorMapDataType type;
  CUtensorMapSwizzle swizzle;
  CUtensorMapL2promotion promotion;
  cuuint64_t extents[Rank];
  cuuint64_t strides[Rank + 1] = {};  // The driver reads from the second on, and wants an address even at rank 1.
  cuuint32_t steps[Rank];

  // Loads and stores only move bits, so one type stands in for all of its size. Only floats are ever added.
  EncoderArguments(const TmaTensor<Rank>& tensor, const Box& box, L2Fetch fetch)
      : type(box.element_bytes == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
             : box.element_bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
             : box.element_bytes == 4 ? CU_TENSOR_MAP_DATA_TYPE_FLOAT32
                                      : CU_TENSOR_MAP_DATA_TYPE_UINT64),
        swizzle(box.swizzle_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                : box.swizzle_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                : box.swizzle_bytes == 32 ? CU_TENSOR_MAP_SWIZZLE_32B
                                          : CU_TENSOR_MAP_SWIZZLE_NONE),
        promotion(fetch == L2Fetch::bytes_128 ? CU_TENSOR_MAP_L2_PROMOTION_L2_128B
                                              : CU_TENSOR_MAP_L2_PROMOTION_L2_256B) {
    for (int axis = 0; axis < Rank; ++axis) {
      extents[axis] = static_cast<cuuint64_t>(tensor.extents[axis]);
      strides[axis] = static_cast<cuuint64_t>(tensor.strides[axis] * box.element_bytes);
      steps[axis] = 1;
    }
  }

  [[nodiscard]] arch::TensorMap map() const {
    arch::TensorMap result;
    std::memcpy(&result, &encoded, sizeof(result));
    return result;
  }
};

/// `refuse(reason)` makes the error to throw.
template <int Rank, class Refuse>
arch::TensorMap encode_tensor_map(TmaTensor<Rank> tensor, const Box& box, const int (&box_extents)[Rank], L2Fetch fetch,
                                  Refuse refuse) {
  // Hopper's TMA has no 4-bit type, so packed elements move as bytes.
  const int packed = box.elements_per_byte;
  cuuint32_t sides[Rank];
  for (int axis = 0; axis < Rank; ++axis) {
    std::int64_t& length = axis == 0 ? tensor.extents[0] : tensor.strides[axis];
    if (length % packed != 0) throw refuse("its rows of 4-bit elements must start and end on whole bytes");
    length /= packed;
    sides[axis] = static_cast<cuuint32_t>(box_extents[axis] / (axis == 0 ? packed : 1));
  }
  if (const char* rule = tma_rule_broken(tensor, box.element_bytes)) throw refuse(rule);

  static const auto encode = find_encoder<decltype(&cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
  EncoderArguments<Rank> given(tensor, box, fetch);
  const CUresult status = encode(&given.encoded, given.type, Rank, const_cast<void*>(tensor.data), given.extents,
                                 given.strides + 1, sides, given.steps, CU_TENSOR_MAP_INTERLEAVE_NONE, given.swizzle,
                                 given.promotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS) throw refuse(driver_refusal(box, status, "256 elements each way"));
  return given.map();
}

}  // namespace detail

inline const char* tma_rule_broken(const TmaSource& source, int element_bytes) {
  return tma_rule_broken(detail::tensor_of(source), element_bytes);
}

/// A map of rank 3, for instructions that take an `arch::BoxOrigin`.
inline arch::TensorMap make_tensor_map(const TmaSource& source, const Box& box, L2Fetch fetch = L2Fetch::bytes_256) {
  const auto refuse = [&](const std::string& reason) {
    return Error(Error::Kind::value, "tensor map: the matrix is " + std::to_string(source.rows) + "x" +
                                         std::to_string(source.columns) + " with a row stride of " +
                                         std::to_string(source.row_stride) + ", but " + reason);
  };
  return detail::encode_tensor_map(detail::tensor_of(source), box, {box.columns, box.rows, 1}, fetch, refuse);
}

/// A map whose box has these extents along the tensor's axes. The first is `box.columns`, and the others multiply to
/// `box.rows`: a tile's rows may be a patch of an image, say, and follow one another with the earlier axis fastest.
template <int Rank>
arch::TensorMap make_tensor_map(const TmaTensor<Rank>& tensor, const Box& box, const int (&box_extents)[Rank],
                                L2Fetch fetch = L2Fetch::bytes_256) {
  const auto refuse = [&](const std::string& reason) { return detail::refusal_of(tensor, reason); };
  double rows = 1;  // An integer could overflow.
  for (int axis = 1; axis < Rank; ++axis) rows *= box_extents[axis];
  if (box_extents[0] != box.columns || rows != box.rows) {
    throw refuse("the box's extents " + detail::in_brackets(box_extents) + " must make " + std::to_string(box.rows) +
                 " rows of " + std::to_string(box.columns) + " columns");
  }
  return detail::encode_tensor_map(tensor, box, box_extents, fetch, refuse);
}

/// A map whose box has its columns along the tensor's first axis, and its rows along the second.
template <int Rank>
arch::TensorMap make_tensor_map(const TmaTensor<Rank>& tensor, const Box& box, L2Fetch fetch = L2Fetch::bytes_256) {
  int box_extents[Rank];
  for (int axis = 0; axis < Rank; ++axis) box_extents[axis] = axis == 0 ? box.columns : axis == 1 ? box.rows : 1;
  return make_tensor_map(tensor, box, box_extents, fetch);
}

}  // namespace estoc
