#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <estoc/layout/banks.hpp>
#include <estoc/layout/swizzle.hpp>

namespace estoc::cli {

/// A layout as rows and columns of cells: its first mode runs down and the others across, and a lone mode is one row.
class Grid {
 public:
  /// The most cells that are visited one by one.
  static constexpr std::int64_t max_cells = 65536;

  struct Owner {
    std::int64_t thread;
    std::int64_t value;
  };

  Grid(const SwizzledLayout& layout, Access access);

  /// Hands the cells out by a thread-value map, from (thread, value) to an index of the layout.
  void share_among(const SwizzledLayout& map);

  [[nodiscard]] std::int64_t rows() const { return rows_; }
  [[nodiscard]] std::int64_t columns() const { return size(layout_) / rows_; }
  [[nodiscard]] std::int64_t offset(std::int64_t row, std::int64_t column) const;
  [[nodiscard]] int bank(std::int64_t row, std::int64_t column) const;

  [[nodiscard]] bool is_shared_out() const { return map_.has_value(); }
  /// Of the threads that hold a cell, the lowest.
  [[nodiscard]] std::optional<Owner> owner(std::int64_t row, std::int64_t column) const;

  /// Sentences on the sizes and the bank conflicts. Throws if the access does not suit the layout.
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  [[nodiscard]] std::string conflicts_of_owners() const;
  [[nodiscard]] std::string conflicts_of_walk(bool walks_down) const;

  SwizzledLayout layout_;
  Access access_;
  std::int64_t rows_;
  std::optional<SwizzledLayout> map_;
  std::vector<std::optional<Owner>> owners_;
};

}  // namespace estoc::cli
