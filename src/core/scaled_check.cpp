#include "core/scaled_check.hpp"

#include <estoc/detail/scaled_element.hpp>

#include "core/message.hpp"
#include "core/scaled.hpp"

namespace estoc::detail {
namespace {

class ScaledCheck {
 public:
  ScaledCheck(const Argument& data, const Scaled& scaled)
      : data_(data),
        scaled_(scaled),
        scales_(data.scales(scaled)),
        // One scale for a whole axis is a block of the axis's extent, and stays valid when that is 0.
        rows_{scaled.block[0] == 0 && data.rows() == 0 ? 1 : scaled.block[0], scaled.origin[0]},
        columns_{scaled.block[1] == 0 && data.columns() == 0 ? 1 : scaled.block[1], scaled.origin[1]},
        scattered_(scaled.group_index ? depth_axis(scaled) : MatrixAxis::none) {}

  [[nodiscard]] ScaledMatrix matrix() const {
    check_blocks();
    check_scales();
    ScaledMatrix matrix{matrix_of(data_.view), matrix_of(scaled_.scales), rows_, columns_};
    if (scaled_.zeros) matrix.zeros = checked_zeros(data_.part(*scaled_.zeros, ".zeros"));
    if (scaled_.tensor_scale) {
      matrix.tensor_scale = checked_tensor_scale(data_.part(*scaled_.tensor_scale, ".tensor_scale"));
    }
    if (scaled_.group_index) add_group_index(data_.part(*scaled_.group_index, ".group_index"), matrix);
    return matrix;
  }

 private:
  [[nodiscard]] Dims block() const { return {rows_.block, columns_.block}; }
  [[nodiscard]] std::string origin() const { return message("(", rows_.origin, ", ", columns_.origin, ")"); }

  void check_blocks() const {
    for (const Blocking& axis : {rows_, columns_}) {
      if (axis.block < 1 || axis.block > std::int64_t{1} << 62) {
        fail(data_.subject(), ".block is ", block(), ", but its extents must be from 1 to 2^62");
      }
      if (axis.origin < 0 || axis.origin >= axis.block) {
        fail(data_.subject(), ".origin is ", origin(), ", but it must lie inside one ", block(), " block");
      }
    }
    if (scattered_ == MatrixAxis::none) return;
    if ((rows_.block == 1) == (columns_.block == 1)) {
      fail(data_.subject(), ".block is ", block(), ", but with group_index it must be 1 along just one axis");
    }
    if (rows_.origin != 0 || columns_.origin != 0) {
      fail(data_.subject(), ".origin is ", origin(), ", but with group_index it must be (0, 0)");
    }
  }

  void check_scales() const {
    require_type(scales_, {DType::f32, DType::f16, DType::bf16, DType::e4m3, DType::e8m0});
    require_reachable(scales_, data_);
    if (data_.view.rank() <= 3 || scales_.view.rank() < 2) require_matrix(scales_);
    require_batches_of(scales_, data_);
    const auto needed = [&](MatrixAxis side, const Blocking& axis, std::int64_t extent, std::int64_t given) {
      if (side == scattered_) return extent == 0 ? given : max(given, 1);
      return extent == 0 && given == 1 ? 1 : axis.count(extent);
    };
    const Dims given{scales_.rows(), scales_.columns()};
    const Dims wanted{needed(MatrixAxis::rows, rows_, data_.rows(), given[0]),
                      needed(MatrixAxis::columns, columns_, data_.columns(), given[1])};
    if (given == wanted) return;
    fail(scales_.subject(), " is ", given, ", but a ", Dims{data_.rows(), data_.columns()}, " matrix in ", block(),
         " blocks", rows_.origin != 0 || columns_.origin != 0 ? " from origin " + origin() : "", " needs ", wanted);
  }

  [[nodiscard]] Matrix checked_zeros(const Argument& zeros) const {
    if (!is_integer(data_.view.dtype())) {
      fail<Error::Kind::type>(data_.subject(), " has zeros, but it is ", data_.view.dtype(),
                              ", and only integers take them");
    }
    require_type(zeros, {DType::u8, DType::s8, DType::u4, DType::s4});
    require_reachable(zeros, data_);
    if (zeros.view.shape() != scales_.view.shape()) {
      fail(zeros.subject(), " is ", zeros.view.shape(), ", but it must have the scales' shape, ", scales_.view.shape());
    }
    return matrix_of(zeros.view);
  }

  [[nodiscard]] Matrix checked_tensor_scale(const Argument& given) const {
    require_type(given, {DType::f32});
    require_reachable(given, data_);
    const View aligned = aligned_tensor_scale(scaled_);
    const Argument factors = data_.part(aligned, given.member);
    if (!broadcasts_to(aligned.shape(), data_.view.shape()) || (factors.rows() != 1 && factors.columns() != 1)) {
      fail(given.subject(), " is ", given.view.shape(), ", but it must be one value, or one for each matrix, row or ",
           "column of ", data_.view.shape());
    }
    return matrix_of(aligned);
  }

  void add_group_index(const Argument& index, ScaledMatrix& matrix) const {
    require_type(index, {DType::s32, DType::s64});
    require_reachable(index, data_);
    const bool down = scattered_ == MatrixAxis::rows;
    const std::int64_t depth = down ? data_.rows() : data_.columns();
    const int rank = index.view.rank();
    if (rank < 1 || rank > 2 || index.columns() != depth ||
        !broadcasts_to(batch_shape(index.view, 1), batch_shape(data_.view))) {
      fail(index.subject(), " is ", index.view.shape(), ", but it must be a vector of ", depth, ", one for each ",
           down ? "row" : "column", " of ", data_.view.shape(), ", or such a vector for each matrix");
    }
    matrix.group_index = matrix_of(aligned_group_index(scaled_));
    matrix.scattered = scattered_;
    matrix.scattered_blocks = down ? scales_.rows() : scales_.columns();
    if (index.view.device().kind == Device::Kind::cpu) require_blocks_named(index, matrix.scattered_blocks);
  }

  static void require_blocks_named(const Argument& index, std::int64_t blocks) {
    const Matrix numbers = matrix_of(index.view);
    const bool batched = index.view.rank() == 2;
    for (std::int64_t batch = 0; batch < (batched ? index.rows() : 1); ++batch) {
      for (std::int64_t k = 0; k < index.columns(); ++k) {
        const std::int64_t block = load_index(numbers, 0, batch, k);
        if (block >= 0 && block < blocks) continue;
        fail(index.subject(), "[", batched ? message(batch, ", ") : "", k, "] is ", block,
             ", but it must be a group from 0 to ", blocks - 1);
      }
    }
  }

  const Argument& data_;
  const Scaled& scaled_;
  Argument scales_;
  Blocking rows_;
  Blocking columns_;
  MatrixAxis scattered_;
};

}  // namespace

void require_codes(const Argument& data) {
  const DType type = data.view.dtype();
  if (is_fp8(type) || is_sub_byte(type) || type == DType::s8 || type == DType::u8) return;
  fail<Error::Kind::type>(data.subject(), " is ", type,
                          ", but it must be e4m3 or e5m2, or else e2m1, s8, u8, s4 or u4");
}

ScaledMatrix checked_scaled_matrix(const Argument& data, Operand operand) {
  if (operand.scaled() == nullptr) return {.values = matrix_of(data.view)};
  ScaledMatrix matrix = ScaledCheck(data, *operand.scaled()).matrix();
  const Packing packing = operand.packing();
  (packing.sparse ? matrix.sparse : matrix.shuffled) = packing.axis;
  matrix.for_fp8 = packing.for_fp8;
  matrix.sorted = packing.sorted;
  if (packing.sparse) std::swap(matrix.metadata, matrix.scales);
  return matrix;
}

ScaledMatrix checked_scaled_output(const Argument& data, const Scaled& scaled) {
  if (scaled.group_index) fail(data.subject(), " has a group_index, but an output's blocks must be contiguous");
  const ScaledMatrix matrix = checked_scaled_matrix(data, scaled);
  const auto require_every_batch = [&](const Argument& part, const View& aligned) {
    if (data.view.rank() <= 2 || broadcasts_to(batch_shape(data.view), batch_shape(aligned))) return;
    fail(part.subject(), " is ", part.view.shape(), ", but each of the ", batch_shape(data.view),
         " batches needs scales of its own");
  };
  require_every_batch(data.scales(scaled), scaled.scales);
  if (scaled.tensor_scale) {
    require_every_batch(data.part(*scaled.tensor_scale, ".tensor_scale"), aligned_tensor_scale(scaled));
  }
  data.for_each_part(&scaled, [&](const Argument& part) {
    if (part.member.empty()) return;
    require_output(part);
    data.for_each_part(&scaled, [&](const Argument& other) {
      if (other.member != part.member) require_apart(part, other);
    });
  });
  return matrix;
}

}  // namespace estoc::detail
