#include <estoc/numeric/arithmetic.hpp>
#include <estoc/quantize.hpp>

#include "core/message.hpp"

namespace estoc {

ScaleLayout scale_layout(const Dims& shape, std::array<std::int64_t, 2> block) {
  if (shape.size() < 2 || shape.size() > 3 || *std::min_element(shape.begin(), shape.end()) < 0) {
    detail::fail("scale_layout: shape is ", shape,
                 ", but it must have 2 axes, or 3 with the batch first, none negative");
  }
  const int row_axis = shape.size() - 2;
  const int column_axis = row_axis + 1;
  ScaleLayout layout{shape, shape};
  for (const int side : {0, 1}) {
    // As in a `Scaled`, a block may be as empty as its axis.
    if (block[side] < 1 && (block[side] != 0 || shape[row_axis + side] != 0)) {
      detail::fail("scale_layout: block is ", Dims{block[0], block[1]}, ", but its extents must be positive");
    }
    layout.shape[row_axis + side] = ceil_div(shape[row_axis + side], block[side]);
  }
  double count = 1;
  for (const std::int64_t extent : layout.shape) count *= std::max(static_cast<double>(extent), 1.0);
  if (count > 0x1p56) detail::fail("scale_layout: shape is ", shape, ", but a view spans at most 2^56 elements");

  // TMA loads a tile's scales in one piece if they are contiguous, and each run of them starts on 16 bytes.
  const int inner = block[0] == 1 ? row_axis : column_axis;
  const int outer = block[0] == 1 ? column_axis : row_axis;
  layout.strides[inner] = 1;
  layout.strides[outer] = round_up(layout.shape[inner], block[0] == 1 || block[1] == 1 ? 4 : 1);
  layout.elements = layout.strides[outer] * layout.shape[outer];
  if (shape.size() == 3) {
    layout.strides[0] = layout.elements;
    layout.elements *= shape[0];
  }
  return layout;
}

}  // namespace estoc
