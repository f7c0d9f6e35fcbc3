// How the optional parts of a `Scaled` line up with its data.
#pragma once

#include <estoc/view.hpp>

namespace estoc::detail {

/// The axis along which a weight's blocks run, which is K: the rows if they are one column wide, and else the columns.
inline MatrixAxis depth_axis(const Scaled& scaled) {
  return scaled.block[1] == 1 && scaled.block[0] != 1 ? MatrixAxis::rows : MatrixAxis::columns;
}

// Each of these gives a part that is present, with axes of extent 1 added so that it broadcasts to the data.
View aligned_tensor_scale(const Scaled& scaled);
View aligned_group_index(const Scaled& scaled);

}  // namespace estoc::detail
