#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include <estoc/buffer.hpp>
#include <estoc/view.hpp>

namespace estoc::cli {

/// Throws, naming `subject`, if the count does not fit in 63 bits.
std::uint64_t bytes_of(DType type, const Dims& shape, std::string_view subject);

/// The number of 3-D batches that an array is made of: the product of the extents before its last three.
std::int64_t count_batches(const Dims& shape);

/// The last three axes of `view`, at the place of batch `number` in an array of `shape`, to which it broadcasts.
View batch_at(const View& view, const Dims& shape, std::int64_t number);

/// A view that keeps its memory alive. The elements fill that memory, in whichever order of axes.
class Tensor {
 public:
  enum class Order { row_major, column_major };

  /// Uninitialised.
  Tensor(DType type, const Dims& shape, Device device = {}, Order order = Order::row_major);

  [[nodiscard]] const View& view() const { return view_; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  [[nodiscard]] Tensor transposed() const;
  /// The same elements with other extents, for a tensor that is row-major or a vector.
  [[nodiscard]] Tensor reshaped(const Dims& shape) const;
  /// The same bytes as row-major codes of 4 or 8 bits, with each row starting on a byte.
  [[nodiscard]] Tensor as_codes(DType type, const Dims& shape) const;
  /// Copies, unless it is there already. One of the two devices is the CPU.
  [[nodiscard]] Tensor on(Device device) const;
  /// For a floating-point tensor on the CPU.
  [[nodiscard]] Tensor as_f32() const;

 private:
  [[nodiscard]] Tensor laid_out_alike(DType type, std::size_t bytes, Device device) const;

  std::size_t bytes_;
  std::shared_ptr<Buffer> memory_;
  View view_;
};

}  // namespace estoc::cli
