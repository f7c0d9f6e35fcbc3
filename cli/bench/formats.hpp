// The kinds of product whose weights are narrow or sparse, or whose activations are quantised in the call.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "bench/cases.hpp"
#include "bench/gemm_shape.hpp"

namespace estoc::cli {

struct Format {
  std::string_view name;
  GemmShape form;  // All but the extents.

  [[nodiscard]] GemmShape sized(std::int64_t m, std::int64_t n, std::int64_t k, std::int64_t batches = 1) const;
};

const std::vector<Format>& formats();

/// In either case. Null if there is none.
const Format* find_format(std::string_view name);
/// The same, for a name in the program's own text.
const Format& format_named(std::string_view name);

/// For errors.
std::string format_names();

/// Named "type:MxNxK". `shape` is of some format.
Case format_case(const GemmShape& shape, std::string_view type);

}  // namespace estoc::cli
