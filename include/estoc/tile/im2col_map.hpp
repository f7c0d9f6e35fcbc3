// Describing a batch of channels-last images to TMA's im2col mode, which gathers the rows of a convolution's matrix.
//
//     const TmaTensor<4> x{data, {C, W, H, N}, {1, C, W * C, H * W * C}};
//     const FilterPositions along_w{.first = -1, .count = W}, along_h{.first = -1, .count = H};  // 3x3, padding 1.
//     const arch::TensorMap map = make_im2col_map(x, {along_w, along_h}, Tile::box());
//
//     // In a kernel: tap (r, s) of the outputs from (n, p, q) on, for the channels from c on.
//     arch::tma_load(tile.elements, map, arch::Im2colCoord<4>{{c, q - 1, p - 1, n}, {s, r}}, landed);
#pragma once

#include <estoc/tile/tensor_map.hpp>

namespace estoc {

/// Where the filter's first tap lies along one axis, for each output: at `first`, and then every `stride`.
struct FilterPositions {
  std::int64_t first = 0;
  std::int64_t count = 1;
  std::int64_t stride = 1;

  /// The last position, from the last pixel of an axis of this extent: the map's upper corner.
  [[nodiscard]] std::int64_t overhang(std::int64_t extent) const { return first + (count - 1) * stride - (extent - 1); }
};

/// An `arch::Im2colCoord`'s offsets are below this.
template <int Rank>
inline constexpr int im2col_offset_limit = Rank == 3   ? 1 << 16
                                           : Rank == 4 ? 1 << 8
                                                       : 1 << 5;

/// The rule of the im2col mode that these break, or null if they break none. The tensor's axes are the channels, the
/// spatial ones from the innermost on, and the images.
template <int Rank>
const char* im2col_rule_broken(const TmaTensor<Rank>& tensor, const FilterPositions (&positions)[Rank - 2],
                               int element_bytes) {
  if (const char* rule = tma_rule_broken(tensor, element_bytes)) return rule;
  for (int axis = 0; axis < Rank - 2; ++axis) {
    const FilterPositions& along = positions[axis];
    if (along.stride < 1 || along.stride > 8) return "the filter's stride must be from 1 to 8";
    if (along.count < 1 || along.count > INT32_MAX) return "the filter must have 1 to 2^31 - 1 positions on each axis";
    const auto fits = [](std::int64_t corner) {
      return corner >= -im2col_offset_limit<Rank> / 2 && corner < im2col_offset_limit<Rank> / 2;
    };
    if (!fits(along.first) || !fits(along.overhang(tensor.extents[axis + 1]))) {
      return "the filter's first and last positions must be within 32767, 127 or 15 of the ends of 1, 2 or 3 axes";
    }
  }
  return nullptr;
}

/// A box's rows are pixels, at most 1024, and its columns are channels. Whatever lies outside the tensor arrives as
/// zeros.
template <int Rank>
arch::TensorMap make_im2col_map(const TmaTensor<Rank>& tensor, const FilterPositions (&positions)[Rank - 2],
                                const Box& box, L2Fetch fetch = L2Fetch::bytes_256) {
  const auto refuse = [&](const std::string& reason) { return detail::refusal_of(tensor, reason); };
  if (const char* rule = im2col_rule_broken(tensor, positions, box.element_bytes)) throw refuse(rule);
  static const auto encode = detail::find_encoder<decltype(&cuTensorMapEncodeIm2col)>("cuTensorMapEncodeIm2col");

  detail::EncoderArguments<Rank> given(tensor, box, fetch);
  int lower[Rank - 2];
  int upper[Rank - 2];
  for (int axis = 0; axis < Rank - 2; ++axis) {
    lower[axis] = static_cast<int>(positions[axis].first);
    upper[axis] = static_cast<int>(positions[axis].overhang(tensor.extents[axis + 1]));
    given.steps[axis + 1] = static_cast<cuuint32_t>(positions[axis].stride);
  }
  const CUresult status =
      encode(&given.encoded, given.type, Rank, const_cast<void*>(tensor.data), given.extents, given.strides + 1, lower,
             upper, static_cast<cuuint32_t>(box.columns), static_cast<cuuint32_t>(box.rows), given.steps,
             CU_TENSOR_MAP_INTERLEAVE_NONE, given.swizzle, given.promotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS) throw refuse(detail::driver_refusal(box, status, "256 channels and 1024 pixels"));

  // Drivers up to 13.1 set a bit that takes the tensor's first 128 KiB to be mapped, even if it is shorter than that.
  arch::TensorMap map = given.map();
  int driver = 0;
  check_cuda(cudaDriverGetVersion(&driver), "finding the driver's version");
  double span = 1;
  for (int axis = 0; axis < Rank; ++axis) {
    span += static_cast<double>(tensor.extents[axis] - 1) * static_cast<double>(tensor.strides[axis]);
  }
  if (driver <= 13010 && span * box.element_bytes < 128 * 1024) map.opaque[1] &= ~(std::uint64_t{1} << 21);
  return map;
}

}  // namespace estoc
