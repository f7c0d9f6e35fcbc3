#include "checkpoint/scale_shapes.hpp"

#include <algorithm>
#include <vector>

#include <estoc/numeric/arithmetic.hpp>

#include "core/message.hpp"

namespace estoc::detail {
namespace {

struct Reading {
  const char* unit;  // What has one scale.
  ScaleLayout layout;
};

/// The readings in which a scale covers whole rows or whole columns.
std::vector<Reading> unblocked_readings(const Dims& weight, const Dims& found) {
  const bool batched = weight.size() == 3;
  const std::int64_t rows = std::max<std::int64_t>(weight[weight.size() - 2], 1);
  const std::int64_t columns = std::max<std::int64_t>(weight[weight.size() - 1], 1);
  if (std::all_of(found.begin(), found.end(), [](std::int64_t extent) { return extent == 1; })) {
    return {{"weight", {{rows, columns}, {1, 1}}}};
  }
  std::vector<Reading> readings;
  const auto consider = [&](const char* unit, const ScaleBlock& block, std::initializer_list<Dims> other_forms) {
    const Dims grid = scale_grid(weight, block);
    if (found == grid || std::ranges::count(other_forms, found) > 0) readings.push_back({unit, {block, grid}});
  };
  if (batched) {
    consider("matrix", {rows, columns}, {Dims{weight[0]}, Dims{weight[0], 1}});
    if (found == Dims{rows}) readings.push_back({"row", {{1, columns}, {rows, 1}}});
    if (rows > 1) consider("row", {1, columns}, {Dims{weight[0], rows}, Dims{weight[0], 1, rows}});
  } else {
    consider("row", {1, columns}, {Dims{rows}, Dims{1, rows}});
  }
  if (columns > 1) consider("column", {rows, 1}, {});
  return readings;
}

}  // namespace

Dims without_modelopt_axes(const Dims& shape) {
  return shape.size() == 4 && shape[1] == 1 && shape[3] == 1 ? Dims{shape[0], shape[2]} : shape;
}

Dims scale_grid(Dims weight, const ScaleBlock& block) {
  const int rows = weight.size() - 2;
  weight[rows] = ceil_div(weight[rows], block[0]);
  weight[rows + 1] = ceil_div(weight[rows + 1], block[1]);
  return weight;
}

std::optional<ScaleLayout> scale_layout(const Dims& weight, const StoredScales& scales,
                                        const std::optional<ScaleBlock>& stated) {
  const bool exponents = scales.type == DType::e8m0 || scales.type == DType::u8;
  if (!exponents && !is_floating(scales.type)) {
    fail<Error::Kind::type>(scales.name, " is ", scales.type, ", but scales must be floating-point, or e8m0 in bytes");
  }
  if (stated && std::min((*stated)[0], (*stated)[1]) < 1) {
    fail("the block is ", (*stated)[0], "x", (*stated)[1], ", but its extents must be positive");
  }
  const Dims found = without_modelopt_axes(scales.shape);
  std::vector<ScaleBlock> blocks{stated.value_or(usual_weight_block)};
  if (!stated) blocks.push_back({1, 128});
  if (!stated && exponents) blocks.push_back({1, 32});
  for (const ScaleBlock& block : blocks) {
    if (found == scale_grid(weight, block)) return ScaleLayout{block, found};
  }

  const std::vector<Reading> readings = unblocked_readings(weight, found);
  if (readings.empty()) return std::nullopt;
  if (readings.size() == 1) return readings.front().layout;
  std::string choices;
  for (const auto& [unit, layout] : readings) {
    if (layout.block == stated) return layout;
    choices += message(choices.empty() ? "" : " or ", layout.block[0], "x", layout.block[1]);
  }
  fail(scales.name, " is ", scales.shape, ", which for a ", weight, " weight may be one scale for each ",
       readings[0].unit, " or for each ", readings[1].unit, "; state the block, ", choices);
}

}  // namespace estoc::detail
