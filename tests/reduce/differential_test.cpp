// Seeded random reductions. ESTOC_FUZZ_CASES sets how many.
#include <algorithm>
#include <cmath>
#include <limits>

#include "reduce/reduce_case.hpp"
#include "support/draw.hpp"

namespace estoc::test {
namespace {

using enum DType;
using enum Reduction;
using ReduceDifferential = DeviceTest;

/// Spread evenly over the orders of magnitude, and often a multiple of a vector's width or next to one.
std::int64_t any_length(Random& random, std::int64_t most) {
  const auto length = static_cast<std::int64_t>(std::exp(random.uniform(0, std::log(static_cast<double>(most + 1)))));
  const std::int64_t unit = random.pick({1, 1, 1, 4, 8, 16, 16, 128});
  if (length < unit) return length;
  return std::clamp<std::int64_t>(length / unit * unit + (random.one_in(4) ? random.pick({-1, 1}) : 0), 1, most);
}

Dims shuffled(Random& random, Dims values) {
  for (int last = values.size() - 1; last > 0; --last) {
    std::swap(values[last], values[static_cast<int>(random.between(0, last))]);
  }
  return values;
}

Dims counting_down(int rank) {
  Dims axes;
  while (rank > 0) axes.push_back(--rank);
  return axes;
}

Dims any_shape(Random& random, std::int64_t most_elements) {
  const int rank = random.pick({0, 1, 1, 2, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 5, 6, 7, 8});
  Dims shape = counting_down(rank);
  std::int64_t room = random.one_in(4) ? any_length(random, most_elements) : most_elements;
  int left = rank;
  for (const std::int64_t axis : shuffled(random, shape)) {
    // The last axis to be drawn often takes the room that is left, which makes long sums and many outputs.
    std::int64_t extent = any_length(random, --left > 2 ? std::min<std::int64_t>(room, 6) : room);
    if (left == 0 && random.one_in(2)) extent = std::max(extent, room - any_length(random, room));
    if (left > 0 && room >= 16 && random.one_in(6)) extent = 16;
    shape[static_cast<int>(axis)] = random.one_in(100) ? 0 : extent;
    room /= extent;
  }
  return shape;
}

/// Half are packed. In the rest each irregularity is rare, so that it is often the only one.
Placement any_placement(Random& random, const Dims& shape, bool may_repeat) {
  if (random.one_in(2)) return {.offset = random.one_in(6) ? random.between(1, 15) : 0};
  const Dims order = counting_down(shape.size());
  Dims strides = shape;
  std::int64_t stride = random.one_in(8) ? random.between(2, 3) : 1;
  for (const std::int64_t number : random.one_in(2) ? shuffled(random, order) : order) {
    const auto axis = static_cast<int>(number);
    strides[axis] = may_repeat && random.one_in(12) ? random.pick({0, 0, 1}) : random.one_in(6) ? -stride : stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
    if (stride < 16 && !random.one_in(8)) continue;
    if (random.one_in(3)) stride = random.one_in(2) ? (stride + 15) / 16 * 16 : stride + random.pick({1, 3, 4, 16});
  }
  return {strides, random.one_in(4) ? random.between(1, 15) : 0};
}

std::optional<Dims> any_axes(Random& random, int rank) {
  if (random.one_in(10)) return std::nullopt;
  Dims axes;
  for (const std::int64_t axis : shuffled(random, counting_down(rank))) {
    const bool chosen = axes.size() == 0 ? !random.one_in(12) : random.one_in(rank == 2 ? 10 : 2);
    if (chosen) axes.push_back(random.one_in(4) ? axis - rank : axis);
  }
  return axes;
}

ReduceSpec any_problem(Random& random) {
  ReduceSpec spec{.type = random.pick({f32, f32, f32, f32, bf16, bf16, f16, f64, e4m3, e5m2, s8, u8, s32, s64}),
                  .shape = any_shape(random, random.one_in(simulated() ? 6 : 12) ? (simulated() ? 70'000 : 600'000)
                                                                                 : (simulated() ? 6'000 : 40'000))};
  spec.axes = any_axes(random, spec.shape.size());
  spec.reduction = spec.terms() == 0
                       ? random.pick({sum, mean, prod, sumsq})
                       : random.pick({sum, sum, sum, mean, prod, min, max, absmax, sumsq, argmin, argmax});
  spec.keeps_axes = random.one_in(3);
  spec.x_placement = any_placement(random, spec.shape, true);
  spec.out_placement = any_placement(random, spec.out_shape(), false);
  spec.c_placement = any_placement(random, spec.out_shape(), true);
  if (is_integer(reduced_type(spec.type, spec.reduction))) {
    const bool takes_s32 = spec.type != s64 && spec.reduction != argmin && spec.reduction != argmax;
    if (random.one_in(3)) spec.out_type = takes_s32 ? random.pick({s32, s64}) : s64;
    return spec;
  }
  if (random.one_in(2)) spec.out_type = random.pick({f32, f32, f32, f64, f16, bf16});
  if (random.one_in(3)) {
    if (!random.one_in(3)) spec.alpha = random.uniform(-2, 2);
    spec.c = random.pick({Addend::none, Addend::separate, Addend::in_place});
    if (spec.c != Addend::none && random.one_in(2)) spec.beta = random.one_in(4) ? 0 : random.uniform(-2, 2);
  }
  return spec;
}

/// Draws elements such that a term that is lost, repeated or made up changes the result.
class Values {
 public:
  Values(Random& random, const ReduceSpec& spec)
      : random_(random),
        spec_(spec),
        rarely_(static_cast<int>(std::max<std::int64_t>(spec.terms(), 2))),
        whole_(!random.one_in(4)),
        ties_(random.one_in(3)),
        specials_(random.one_in(5)),
        sign_(random.pick({-1, 0, 0, 1})) {}

  Number operator()(std::size_t /*element*/) const {
    constexpr Number infinity = std::numeric_limits<Number>::infinity();
    if (is_integer(spec_.type)) return integer();
    if (specials_ && random_.one_in(rarely_))
      return random_.pick({std::nanl(""), -std::nanl(""), infinity, -infinity, 0.0L, -0.0L});
    const Number sign = sign_ != 0 ? sign_ : random_.pick({-1, 1});
    switch (spec_.reduction) {
      case prod: return sign * (random_.between(1, rarely_) <= 4 ? random_.pick({0.5, 2.0, 3.0}) : 1);
      case sum:
      case mean:
      case sumsq: return sign * (whole_ ? static_cast<Number>(random_.between(1, 4)) : random_.uniform(0, 2));
      default: break;
    }
    if (!ties_) return sign * random_.uniform(1, 2) * (random_.one_in(rarely_) ? random_.pick({0.25, 4.0}) : 1);
    return random_.between(1, rarely_) <= 3 ? random_.pick({0.0L, -0.0L}) : sign;
  }

 private:
  [[nodiscard]] Number integer() const {
    const int bits = 8 * size_of(spec_.type);
    const auto any = static_cast<std::int64_t>(random_.bits()) >> (64 - bits);
    if (spec_.reduction == prod) return static_cast<Number>(any | 1);
    if (specials_ && random_.one_in(rarely_)) return -std::ldexp(1.0L, bits - 1);
    const std::int64_t value = ties_ ? any % 3 : any / 2;
    return static_cast<Number>(sign_ == 0 ? value : sign_ * (std::abs(value) + 1));
  }

  Random& random_;
  const ReduceSpec& spec_;
  int rarely_;  // About once for each output.
  bool whole_;
  bool ties_;
  bool specials_;
  int sign_;  // Of every element; 0 for both.
};

TEST_F(ReduceDifferential, RandomProblemsMatchAnIndependentComputation) {
  const std::vector<std::string> kernels = reduce_kernels();
  const Buffer workspace(device(), 1 << 20);
  int failures = 0;
  for (const std::int64_t number : fuzz_cases(simulated() ? 1000 : 1500)) {
    Random random(number);
    const ReduceSpec spec = any_problem(random);
    ReduceCase problem(spec, Values(random, spec));
    ReduceOptions options{.max_threads = static_cast<int>(random.between(0, 3))};
    if (random.one_in(4)) {
      // What earlier cases left in it stays there.
      const std::span all(static_cast<std::byte*>(workspace.data()), workspace.size());
      options.workspace = all.subspan(random.between(0, 9), random.pick({0, 2000, 1'000'000, 1'000'000}));
    }
    testing::AssertionResult result = problem.run(options);
    options.kernel = kernels[random.bits() % kernels.size()];
    if (result && (!simulated() || random.one_in(3))) result = problem.run(options);
    EXPECT_TRUE(result) << "case " << number;
    if (!result && ++failures == 5) break;
  }
}

}  // namespace
}  // namespace estoc::test
