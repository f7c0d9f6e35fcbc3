#include "core/scaled.hpp"

#include <estoc/detail/matrix.hpp>

#include "core/message.hpp"

namespace estoc {
namespace detail {
namespace {

/// `view` with a new axis of extent 1, which has `after` axes behind it.
View with_unit_axis(const View& view, int after) {
  Dims shape;
  Dims strides;
  for (int axis = 0; axis <= view.rank(); ++axis) {
    const int place = view.rank() - after;
    const int own = axis < place ? axis : axis - 1;
    shape.push_back(axis == place ? 1 : view.shape()[own]);
    strides.push_back(axis == place ? 0 : view.strides()[own]);
  }
  if (view.writable()) return {view.data(), view.dtype(), shape, strides, view.device()};
  return {static_cast<const void*>(view.data()), view.dtype(), shape, strides, view.device()};
}

/// Whether a view has elements of its own along an axis, counted from the last as -1, and is not broadcast along it.
bool runs_along(const View& view, int from_last) {
  return view.rank() >= -from_last && view.shape()[view.rank() + from_last] != 1;
}

View sliced_unless_broadcast(const View& view, int from_last, std::int64_t begin, std::int64_t end) {
  return runs_along(view, from_last) ? view.slice(from_last, begin, end) : view;
}

}  // namespace

View aligned_tensor_scale(const Scaled& scaled) {
  View view = *scaled.tensor_scale;
  if (view.rank() >= 2) return view;
  if (view.rank() == 0) view = with_unit_axis(view, 0);
  if (scaled.data.rank() > 2) return with_unit_axis(with_unit_axis(view, 0), 0);
  return with_unit_axis(view, depth_axis(scaled) == MatrixAxis::columns ? 0 : 1);
}

View aligned_group_index(const Scaled& scaled) {
  const View& view = *scaled.group_index;
  return with_unit_axis(view, depth_axis(scaled) == MatrixAxis::columns ? 1 : 0);
}

}  // namespace detail

Scaled Scaled::transposed() const {
  Scaled result{data.transposed(), scales.transposed(), {block[1], block[0]}, {origin[1], origin[0]}};
  if (zeros) result.zeros = zeros->transposed();
  if (tensor_scale) result.tensor_scale = detail::aligned_tensor_scale(*this).transposed();
  result.group_index = group_index;  // It runs along K, wherever the blocks put that.
  return result;
}

Scaled Scaled::slice(int axis, std::int64_t begin, std::int64_t end) const {
  using detail::sliced_unless_broadcast;
  Scaled result = *this;
  result.data = data.slice(axis, begin, end);
  const int from_last = axis < 0 ? axis : axis - data.rank();
  if (tensor_scale) {
    result.tensor_scale = sliced_unless_broadcast(detail::aligned_tensor_scale(*this), from_last, begin, end);
  }
  if (from_last < -2) {
    result.scales = sliced_unless_broadcast(scales, from_last, begin, end);
    if (zeros) result.zeros = sliced_unless_broadcast(*zeros, from_last, begin, end);
    if (group_index) result.group_index = sliced_unless_broadcast(*group_index, from_last + 1, begin, end);
    return result;
  }
  const std::size_t side = from_last == -2 ? 0 : 1;
  if (group_index && (side == 0) == (detail::depth_axis(*this) == detail::MatrixAxis::rows)) {
    result.group_index = group_index->slice(-1, begin, end);  // Any block may be among those that are left.
    return result;
  }
  if (block[side] < 1) {
    detail::fail("slice: block is ", Dims{block[0], block[1]}, ", but its extents must be positive");
  }
  // Only the scales that it needs are kept, so a later call could not tell that the blocks are wrong.
  const std::int64_t extent = data.shape()[data.rank() + from_last];
  const std::int64_t needed = detail::Blocking{block[side], origin[side]}.count(extent);
  const std::int64_t given = scales.rank() < 2 ? needed : scales.shape()[scales.rank() + from_last];
  if (block[side] > 1 && extent > 0 && given != needed) {
    detail::fail("slice: an axis of ", extent, " has ", given, " scales, but in blocks of ", block[side], " it needs ",
                 needed);
  }
  result.origin[side] = (begin + origin[side]) % block[side];
  const std::int64_t count = detail::Blocking{block[side], result.origin[side]}.count(end - begin);
  const std::int64_t first = count == 0 ? 0 : detail::Blocking{block[side], origin[side]}.block_of(begin);
  result.scales = scales.slice(from_last, first, first + count);
  if (zeros) result.zeros = zeros->slice(from_last, first, first + count);
  return result;
}

}  // namespace estoc
