#include "bench/regimes.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include <estoc/numeric/arithmetic.hpp>

#include "bench/named_case.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

/// The standard fixes this engine's numbers, but not those of its distributions, so none of them is used.
class Dice {
 public:
  explicit Dice(std::seed_seq& seeds) : engine_(seeds) {}

  std::size_t below(std::size_t count) { return engine_() % count; }
  bool heads() { return below(2) == 0; }

  /// Log-uniform, with both ends included.
  std::int64_t between(std::int64_t least, std::int64_t most) {
    const double uniform = static_cast<double>(engine_() >> 11) * 0x1p-53;
    const auto first = static_cast<double>(least);
    return static_cast<std::int64_t>(first * std::pow(static_cast<double>(most + 1) / first, uniform));
  }

 private:
  std::mt19937_64 engine_;
};

/// Most real extents are round, and most that are drawn are not. So half of the shapes are made so.
GemmShape perhaps_aligned(Dice& dice, GemmShape shape) {
  if (dice.heads()) return shape;
  for (std::int64_t* extent : {&shape.m, &shape.n, &shape.k}) {
    if (*extent > 8) *extent = round_up(*extent, *extent > 256 ? 64 : 8);
  }
  return shape;
}

GemmShape in_any_order(Dice& dice, GemmShape shape) {
  shape.a.k_major = dice.heads();
  shape.b.k_major = dice.heads();
  return shape;
}

GemmShape long_k(Dice& dice) {
  const GemmShape shape{dice.between(1, 512), dice.between(1, 512), dice.between(8192, 4'000'000)};
  return in_any_order(dice, perhaps_aligned(dice, shape));
}

GemmShape few_rows(Dice& dice) {
  GemmShape shape{dice.between(1, 128), dice.between(512, 32768), dice.between(256, 32768)};
  if (dice.below(4) == 0) std::swap(shape.m, shape.n);
  return in_any_order(dice, perhaps_aligned(dice, shape));
}

GemmShape tiny_batches(Dice& dice) {
  GemmShape shape{dice.between(1, 64), dice.between(1, 64), dice.between(1, 256)};
  if (dice.heads()) shape.n = shape.k = shape.m;
  shape.batches = dice.between(100, 200'000);
  return in_any_order(dice, perhaps_aligned(dice, shape));
}

GemmShape tall(Dice& dice) {
  GemmShape shape{dice.between(4096, 4'000'000), dice.between(1, 64), dice.between(1, 64)};
  if (dice.heads()) (dice.heads() ? shape.n : shape.k) = dice.between(64, 8192);
  if (dice.below(4) == 0) std::swap(shape.m, shape.n);
  return in_any_order(dice, perhaps_aligned(dice, shape));
}

GemmShape small_or_unaligned(Dice& dice) {
  GemmShape shape{dice.between(16, 2048), dice.between(16, 2048), dice.between(16, 2048)};
  if (dice.below(3) == 0) shape.batches = dice.between(2, 512);
  return in_any_order(dice, dice.heads() ? shape : perhaps_aligned(dice, shape));
}

GemmShape weight_gradient(Dice& dice) {
  GemmShape shape = perhaps_aligned(dice, {dice.between(64, 8192), dice.between(8, 8192), dice.between(1024, 262'144)});
  shape.a.k_major = shape.b.k_major = false;
  return shape;
}

GemmShape between_round_sizes(Dice& dice) {
  GemmShape shape{dice.between(129, 8192), 128 * dice.between(4, 96), 128 * dice.between(4, 96)};
  shape.b.k_major = dice.below(4) != 0;
  return shape;
}

struct Regime {
  std::string_view name;
  GemmShape (*draw)(Dice&);
};

// A regime's place is part of its seed, so new ones go at the end.
constexpr std::array<Regime, 7> regimes{{{"long-k", long_k},
                                         {"few-rows", few_rows},
                                         {"tiny-batches", tiny_batches},
                                         {"tall", tall},
                                         {"small", small_or_unaligned},
                                         {"weight-gradient", weight_gradient},
                                         {"mid-size", between_round_sizes}}};

constexpr std::array<OperandType, 5> wide_types{
    {{DType::f64}, {DType::f32}, {DType::f32, Math::tf32}, {DType::f16}, {DType::bf16}}};

/// Whether an H100 needs no more than about a millisecond, so that a sweep of hundreds of cases stays short.
bool is_quick(const GemmShape& shape) {
  const double most_operations = size_of(shape.type) <= 2 ? 6e11 : shape.math == Math::tf32 ? 3e11 : 5e10;
  const double operations = 2 * static_cast<double>(shape.batches * shape.m * shape.n) * static_cast<double>(shape.k);
  return operations <= most_operations &&
         shape.stored_a().bytes() + shape.stored_b().bytes() + shape.stored_d().bytes() <= 600'000'000;
}

Case drawn_case(const Regime& regime, Dice& dice, std::span<const OperandType> types) {
  const OperandType type = types[dice.below(types.size())];
  GemmShape shape;
  do {
    shape = regime.draw(dice);
    shape.type = type.type;
    shape.math = type.math;
  } while (!is_quick(shape));
  Case drawn = fully_named_case(shape);
  drawn.suite = text("random-{}", regime.name);
  return drawn;
}

/// Their places in `regimes`.
std::vector<std::uint32_t> regimes_named(std::span<const std::string> names) {
  for (const std::string& name : names) {
    if (name != "all" && std::ranges::count(regimes, name, &Regime::name) == 0) {
      fail<UsageError>("--regime is \"{}\", but the regimes are {}", name, regime_names());
    }
  }
  const auto listed = [&](std::string_view name) { return std::ranges::count(names, name) > 0; };
  std::vector<std::uint32_t> places;
  for (std::uint32_t place = 0; place < regimes.size(); ++place) {
    if (listed("all") || listed(regimes[place].name)) places.push_back(place);
  }
  return places;
}

}  // namespace

std::string regime_names() {
  std::string names = "all";
  for (const Regime& regime : regimes) append(names, regime.name);
  return names;
}

std::vector<Case> regime_cases(std::span<const std::string> names, int count, std::uint64_t seed,
                               std::span<const OperandType> types) {
  const std::vector<std::uint32_t> places = regimes_named(names);
  if (types.empty()) types = wide_types;
  std::vector<Case> cases;
  for (std::size_t turn = 0; turn < places.size(); ++turn) {
    std::seed_seq seeds{static_cast<std::uint32_t>(seed), static_cast<std::uint32_t>(seed >> 32), places[turn]};
    Dice dice(seeds);
    for (std::size_t number = turn; number < static_cast<std::size_t>(count); number += places.size()) {
      cases.push_back(drawn_case(regimes[places[turn]], dice, types));
    }
  }
  return cases;
}

}  // namespace estoc::cli
