// Tile orders (rasterization): maps from a CTA's index to the tile that it works on. Each hits every tile once as the
// index runs from 0 to `size()`. The host makes one, with the constructors in tile/block_swizzle.hpp, and passes it to
// a kernel by value.
#pragma once

#include <cstdint>

#include <estoc/config.hpp>
#include <estoc/numeric/device/fast_divisor.hpp>

namespace estoc {

struct TileIndex {
  int row = 0;
  int column = 0;
  int batch = 0;
};

/// Row by row.
class LinearSwizzle {
 public:
  LinearSwizzle() = default;
  LinearSwizzle(std::int64_t rows, std::int64_t columns);

  [[nodiscard]] ESTOC_HOST_DEVICE std::uint32_t size() const { return size_; }

  ESTOC_HOST_DEVICE TileIndex operator()(std::uint32_t index) const {
    const auto [row, column] = columns_.divmod(index);
    return {static_cast<int>(row), static_cast<int>(column)};
  }

 private:
  std::uint32_t size_ = 0;
  FastDivisor<std::uint32_t> columns_;
};

/// Grouped rasterization: bands of `height` rows, column by column within a band, so that the CTAs that run together
/// share few rows and columns and find them in L2. Every other band runs backwards, to start on the columns read last.
class BandedSwizzle {
 public:
  BandedSwizzle() = default;
  BandedSwizzle(std::int64_t rows, std::int64_t columns, std::int64_t height);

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
  BatchedSwizzle(const Inner& inner, std::int64_t batches);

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
