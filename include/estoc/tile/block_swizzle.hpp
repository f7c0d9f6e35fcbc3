// Maps from a block's index to the tile that it works on. Each is made on the host, passed to a kernel by value, and
// hits every tile once as the index runs from 0 to `size()`.
#pragma once

#include <cstdint>
#include <string>

#include <estoc/config.hpp>
#include <estoc/error.hpp>
#include <estoc/numeric/arithmetic.hpp>
#include <estoc/numeric/fast_divisor.hpp>

namespace estoc {

struct TileIndex {
  int row = 0;
  int column = 0;
  int batch = 0;
};

namespace detail {

inline std::uint32_t tile_count(std::int64_t outer, std::int64_t inner) {
  if (outer < 0 || inner < 0 || max(outer, inner) > INT32_MAX || outer * inner > INT32_MAX) {
    throw Error(Error::Kind::value, "block swizzle: there are " + std::to_string(outer) + "x" + std::to_string(inner) +
                                        " tiles, but there must be from 0 to 2^31 - 1");
  }
  return static_cast<std::uint32_t>(outer * inner);
}

/// An empty grid is never divided, but its divisors must still exist.
inline FastDivisor<std::uint32_t> divisor_of(std::int64_t count) {
  return FastDivisor<std::uint32_t>(static_cast<std::uint32_t>(max(count, 1)));
}

}  // namespace detail

/// Row by row.
class LinearSwizzle {
 public:
  LinearSwizzle() = default;
  LinearSwizzle(std::int64_t rows, std::int64_t columns)
      : size_(detail::tile_count(rows, columns)), columns_(detail::divisor_of(columns)) {}

  [[nodiscard]] ESTOC_HOST_DEVICE std::uint32_t size() const { return size_; }

  ESTOC_HOST_DEVICE TileIndex operator()(std::uint32_t index) const {
    const auto [row, column] = columns_.divmod(index);
    return {static_cast<int>(row), static_cast<int>(column)};
  }

 private:
  std::uint32_t size_ = 0;
  FastDivisor<std::uint32_t> columns_;
};

/// In bands of `height` rows, column by column within a band, so that the blocks that run together share few rows and
/// columns and find them in L2. Every other band runs backwards, to start on the columns that were read last.
class BandedSwizzle {
 public:
  BandedSwizzle() = default;
  BandedSwizzle(std::int64_t rows, std::int64_t columns, std::int64_t height)
      : size_(detail::tile_count(rows, columns)),
        last_column_(static_cast<std::uint32_t>(columns - 1)),
        height_(detail::divisor_of(min(height, rows))),
        last_height_(detail::divisor_of(rows % height_.divisor())),
        band_(detail::divisor_of(height_.divisor() * columns)),
        full_bands_(static_cast<std::uint32_t>(rows / height_.divisor())) {
    if (height < 1) {
      throw Error(Error::Kind::value,
                  "block swizzle: height is " + std::to_string(height) + ", but it must be positive");
    }
  }

  [[nodiscard]] ESTOC_HOST_DEVICE std::uint32_t size() const { return size_; }

  ESTOC_HOST_DEVICE TileIndex operator()(std::uint32_t index) const {
    const auto [band, within] = band_.divmod(index);
    const auto [column, row] = band < full_bands_ ? height_.divmod(within) : last_height_.divmod(within);
    return {static_cast<int>(band * height_.divisor() + row),
            static_cast<int>(band % 2 == 0 ? column : last_column_ - column)};
  }

 private:
  std::uint32_t size_ = 0;
  std::uint32_t last_column_ = 0;
  FastDivisor<std::uint32_t> height_;
  FastDivisor<std::uint32_t> last_height_;
  FastDivisor<std::uint32_t> band_;
  std::uint32_t full_bands_ = 0;
};

/// Batch by batch, each in the order of another swizzle.
template <class Inner>
class BatchedSwizzle {
 public:
  BatchedSwizzle() = default;
  BatchedSwizzle(const Inner& inner, std::int64_t batches)
      : inner_(inner), size_(detail::tile_count(batches, inner.size())), batch_(detail::divisor_of(inner.size())) {}

  [[nodiscard]] ESTOC_HOST_DEVICE std::uint32_t size() const { return size_; }

  ESTOC_HOST_DEVICE TileIndex operator()(std::uint32_t index) const {
    const auto [batch, within] = batch_.divmod(index);
    const TileIndex tile = inner_(within);
    return {tile.row, tile.column, static_cast<int>(batch)};
  }

 private:
  Inner inner_;
  std::uint32_t size_ = 0;
  FastDivisor<std::uint32_t> batch_;
};

}  // namespace estoc
