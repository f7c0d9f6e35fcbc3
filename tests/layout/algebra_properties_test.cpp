// The algebra against brute force: what it returns is right, and what it refuses has no answer.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>
#include <set>

#include "estoc/layout/algebra.hpp"
#include "layout/random_layouts.hpp"

namespace estoc {
namespace {

using namespace test;  // NOLINT(google-build-using-namespace)
using ::testing::ElementsAre;

constexpr int trials = 3000;

/// Whether any layout has these values, by trying every extent for its first leaf.
bool is_some_layout(const Offsets& values) {
  if (values.size() == 1) return true;
  for (std::size_t extent = 2; extent <= values.size(); ++extent) {
    bool fits = values.size() % extent == 0;
    Offsets rest;
    for (std::size_t i = 0; fits && i < values.size(); ++i) {
      if (i % extent == 0) rest.push_back(values[i]);
      fits = values[i] == rest.back() + static_cast<std::int64_t>(i % extent) * values[1];
    }
    if (fits && is_some_layout(rest)) return true;
  }
  return false;
}

/// Every sum of one from each, with the first varying fastest.
Offsets sums(const Offsets& first, const Offsets& second) {
  Offsets all;
  for (const std::int64_t b : second) {
    for (const std::int64_t a : first) all.push_back(a + b);
  }
  return all;
}

Offsets map_through(const Layout& layout, Offsets indices) {
  for (std::int64_t& index : indices) index = offset_by_definition(layout, index);
  return indices;
}

bool composition_exists(const Layout& outer, const Layout& inner) {
  Offsets total{0};
  for (int mode = 0; mode < inner.rank(); ++mode) {
    const Offsets values = map_through(outer, offsets_of(inner.mode(mode)));
    if (!is_some_layout(values)) return false;
    total = sums(total, values);
  }
  return total == map_through(outer, offsets_of(inner));
}

/// Puts a copy of `offsets` at the first free place until there is no gap and `extent` is reached.
std::optional<Offsets> complement_by_search(const Offsets& offsets, std::int64_t extent) {
  std::set<std::int64_t> taken;
  Offsets starts;
  const std::int64_t give_up = 4 * (extent + *std::max_element(offsets.begin(), offsets.end()));
  for (std::int64_t place = 0; place <= give_up; ++place) {
    if (taken.contains(place)) continue;
    if (place >= extent && place == std::ssize(taken)) return starts;
    starts.push_back(place);
    for (const std::int64_t offset : offsets) {
      if (!taken.insert(place + offset).second) return std::nullopt;
    }
  }
  return std::nullopt;
}

Offsets offsets_without_broadcast(const Layout& layout) {
  Tuple shape = layout.shape;
  for (int leaf = 0; leaf < shape.leaf_count; ++leaf) {
    if (layout.stride.leaves[leaf] == 0) shape.leaves[leaf] = 1;
  }
  return offsets_of({shape, layout.stride});
}

Offsets first_integers(std::int64_t count) {
  Offsets integers(count);
  std::iota(integers.begin(), integers.end(), 0);
  return integers;
}

TEST(LayoutProperties, EvaluationFollowsTheDefinition) {
  RandomLayouts random(1);
  for (int trial = 0; trial < trials; ++trial) {
    const Layout layout = random.any(200);
    const Offsets offsets = offsets_of(layout);
    ASSERT_EQ(cosize(layout), *std::max_element(offsets.begin(), offsets.end()) + 1) << layout;
    const std::int64_t index = random.below(3 * size(layout));
    ASSERT_EQ(layout(index), offset_by_definition(layout, index)) << layout;

    Tuple coordinate;
    std::int64_t rest = index % size(layout);
    for (const std::int64_t extent : mode_sizes(layout)) {
      coordinate.push(rest % extent);
      rest /= extent;
    }
    coordinate.enclose(0);
    ASSERT_EQ(layout(coordinate), offsets[index % size(layout)]) << layout << " at " << coordinate;
  }
}

TEST(LayoutProperties, RearrangingKeepsTheFunction) {
  RandomLayouts random(2);
  for (int trial = 0; trial < trials; ++trial) {
    const Layout layout = random.any(200);
    const Offsets offsets = offsets_of(layout);
    const Layout simplest = coalesce(layout);
    ASSERT_EQ(offsets_of(simplest), offsets) << layout;
    ASSERT_EQ(simplest.rank(), simplest.shape.leaf_count) << layout;
    for (int leaf = 1; leaf < simplest.rank(); ++leaf) {
      const std::int64_t* extents = simplest.shape.leaves;
      ASSERT_GT(std::min(extents[leaf - 1], extents[leaf]), 1) << layout;
      ASSERT_NE(simplest.stride.leaves[leaf], extents[leaf - 1] * simplest.stride.leaves[leaf - 1]) << layout;
    }
    ASSERT_EQ(offsets_of(coalesce_modes(layout)), offsets) << layout;
    ASSERT_EQ(mode_sizes(coalesce_modes(layout)), mode_sizes(layout)) << layout;
    ASSERT_EQ(offsets_of(flatten(layout)), offsets) << layout;
    ASSERT_EQ(offsets_of(group(layout, random.below(layout.rank()), layout.rank())), offsets) << layout;
  }
}

TEST(LayoutProperties, ASliceIsTheLayoutWithSomeDigitsFixed) {
  RandomLayouts random(3);
  for (int trial = 0; trial < trials; ++trial) {
    const Layout layout = random.any(200);
    Tuple coordinate = layout.shape;
    Offsets expected{0};
    for (int leaf = 0; leaf < coordinate.leaf_count; ++leaf) {
      const Layout digit{layout.shape.leaves[leaf], layout.stride.leaves[leaf]};
      const std::int64_t index = random.below(2) == 0 ? whole : random.below(size(digit));
      coordinate.leaves[leaf] = index;
      expected = sums(expected, index == whole ? offsets_of(digit) : Offsets{offset_by_definition(digit, index)});
    }
    const Slice part = slice(layout, coordinate);
    ASSERT_EQ(sums(offsets_of(part.layout), {part.offset}), expected) << layout << " at " << coordinate;
  }
}

TEST(LayoutProperties, ComposeAnswersExactlyWhenALayoutExists) {
  RandomLayouts random(4);
  int answered = 0;
  constexpr int pairs = 10 * trials;
  for (int trial = 0; trial < pairs; ++trial) {
    const Layout outer = random.any(400);
    const Layout inner = random.any(48);
    const auto result = attempt([&] { return compose(outer, inner); });
    ASSERT_EQ(result.has_value(), composition_exists(outer, inner)) << outer << " after " << inner;
    if (!result) continue;
    ++answered;
    ASSERT_EQ(offsets_of(*result), map_through(outer, offsets_of(inner))) << outer << " after " << inner;
    if (inner.shape.is_integer()) {
      ASSERT_EQ(*result, coalesce(*result)) << outer << " after " << inner;
    } else {
      ASSERT_EQ(mode_sizes(*result), mode_sizes(inner)) << outer << " after " << inner;
    }
  }
  EXPECT_GT(answered, pairs / 5);
  EXPECT_LT(answered, pairs * 4 / 5);
}

TEST(LayoutProperties, ComplementAnswersExactlyWhenCopiesCanFillTheRange) {
  RandomLayouts random(5);
  for (int trial = 0; trial < trials; ++trial) {
    const Layout layout = random.any(48);
    const std::int64_t extent = 1 + random.below(200);
    const auto expected = complement_by_search(offsets_without_broadcast(layout), extent);
    const auto result = attempt([&] { return complement(layout, extent); });
    ASSERT_EQ(result.has_value(), expected.has_value()) << layout << " in " << extent;
    if (!result) continue;
    ASSERT_EQ(offsets_of(*result), *expected) << layout << " in " << extent;
    ASSERT_EQ(*result, coalesce(*result)) << layout << " in " << extent;
  }
}

TEST(LayoutProperties, InversesInvert) {
  RandomLayouts random(6);
  for (int trial = 0; trial < trials; ++trial) {
    const bool must_answer = trial % 2 == 0;
    const Layout layout = must_answer ? random.stacked(200, true) : random.arbitrary(200);
    const Offsets offsets = offsets_of(layout);
    const auto right = attempt([&] { return right_inverse(layout); });
    const auto left = attempt([&] { return left_inverse(layout); });
    ASSERT_TRUE(!must_answer || (right && left)) << layout;
    if (right) {
      ASSERT_EQ(map_through(layout, offsets_of(*right)), first_integers(size(*right))) << layout;
      ASSERT_EQ(std::count(offsets.begin(), offsets.end(), size(*right)), 0) << layout << " has a larger inverse";
    }
    if (left) {
      ASSERT_EQ(map_through(*left, offsets), first_integers(size(layout))) << layout;
    }
  }
}

TEST(LayoutProperties, DivisionComposesWithTheTileAndItsComplement) {
  RandomLayouts random(7);
  for (int trial = 0; trial < trials; ++trial) {
    const Layout layout = random.any(200);
    const Layout tile = random.stacked(12, true);
    const Layout tiling = concat(tile, complement(tile, size(layout)));
    const auto result = attempt([&] { return logical_divide(layout, tile); });
    ASSERT_EQ(result.has_value(), composition_exists(layout, tiling)) << layout << " by " << tile;
    if (!result) continue;
    ASSERT_EQ(offsets_of(*result), map_through(layout, offsets_of(tiling))) << layout << " by " << tile;
    ASSERT_EQ(mode_sizes(*result), mode_sizes(tiling)) << layout << " by " << tile;
    ASSERT_EQ(offsets_of(tiled_divide(layout, tile)), offsets_of(*result)) << layout << " by " << tile;
  }
}

TEST(LayoutProperties, ATilerDividesEachModeByItself) {
  RandomLayouts random(8);
  for (int trial = 0; trial < trials; ++trial) {
    const Layout rows = random.any(16);
    const Layout columns = random.any(16);
    const Layout kept = random.any(3);
    const Tiler tiles = tiler(random.stacked(4, false), 1 + random.below(4));
    const auto down = attempt([&] { return logical_divide(rows, tiles.entries.mode(0)); });
    const auto across = attempt([&] { return logical_divide(columns, tiles.entries.mode(1)); });
    const Layout layout = concat(rows, columns, kept);
    if (!down || !across) {
      ASSERT_THROW(zipped_divide(layout, tiles), Error) << layout << " by " << tiles;
      continue;
    }
    const Layout tile = concat(down->mode(0), across->mode(0));
    ASSERT_EQ(logical_divide(layout, tiles), concat(*down, *across, kept));
    ASSERT_EQ(zipped_divide(layout, tiles), concat(tile, concat(down->mode(1), across->mode(1), kept)));
    ASSERT_EQ(tiled_divide(layout, tiles), concat(tile, down->mode(1), across->mode(1), kept));
  }
}

TEST(LayoutProperties, ProductsPlaceCopiesOfTheBlock) {
  RandomLayouts random(9);
  for (int trial = 0; trial < trials; ++trial) {
    const Layout block = random.stacked(16, true);
    const Layout pattern = concat(random.any(6), random.any(6));
    const Layout starts = complement(block, size(block) * cosize(pattern));
    const auto result = attempt([&] { return logical_product(block, pattern); });
    ASSERT_EQ(result.has_value(), composition_exists(starts, pattern)) << block << " as " << pattern;
    if (!result) continue;
    ASSERT_EQ(offsets_of(*result), sums(offsets_of(block), map_through(starts, offsets_of(pattern))));
    ASSERT_THAT(mode_sizes(*result), ElementsAre(size(block), size(pattern)));

    const Layout blocked = blocked_product(block, pattern);
    const Layout raked = raked_product(block, pattern);
    ASSERT_EQ(blocked.rank(), std::max(block.rank(), 2));
    for (int mode = 0; mode < blocked.rank(); ++mode) {
      const Offsets within = mode < block.rank() ? offsets_of(block.mode(mode)) : Offsets{0};
      const Offsets copies = mode < 2 ? map_through(starts, offsets_of(pattern.mode(mode))) : Offsets{0};
      ASSERT_EQ(offsets_of(blocked.mode(mode)), sums(within, copies)) << block << " as " << pattern;
      ASSERT_EQ(offsets_of(raked.mode(mode)), sums(copies, within)) << block << " as " << pattern;
    }
  }
}

TEST(LayoutProperties, RecastCoversTheSameBits) {
  const auto bits_under = [](const Layout& layout, std::int64_t width) {
    Offsets bits = sums(first_integers(width), map_through(Layout{1, width}, offsets_of(layout)));
    std::sort(bits.begin(), bits.end());
    return bits;
  };
  constexpr int widths[] = {1, 4, 6, 8, 16, 32};
  RandomLayouts random(10);
  int answered = 0;
  for (int trial = 0; trial < trials; ++trial) {
    const Layout layout = random.any(48);
    const int from = widths[random.below(std::size(widths))];
    const int to = widths[random.below(std::size(widths))];
    const auto result = attempt([&] { return recast(layout, from, to); });
    if (!result) continue;
    ++answered;
    ASSERT_EQ(bits_under(*result, to), bits_under(layout, from)) << layout << " from " << from << " to " << to;
  }
  EXPECT_GT(answered, trials / 4);
}

TEST(LayoutProperties, ASwizzlePermutesAndStaysWithinItsCosize) {
  RandomLayouts random(11);
  for (int trial = 0; trial < trials / 10; ++trial) {
    const std::int64_t distance = 1 + random.below(4);
    const Swizzle swizzle{random.below(4), random.below(3), random.below(2) == 0 ? distance : -distance};
    Offsets images;
    for (const std::int64_t offset : first_integers(512)) images.push_back(swizzle(offset));
    std::sort(images.begin(), images.end());
    ASSERT_EQ(images, first_integers(512)) << swizzle;

    const SwizzledLayout swizzled{swizzle, random.any(200)};
    for (const std::int64_t index : first_integers(size(swizzled))) {
      ASSERT_LT(swizzled(index), cosize(swizzled)) << swizzled;
    }
  }
}

}  // namespace
}  // namespace estoc
