#include "bench/moe_shape.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include <estoc/moe.hpp>

#include "bench/shuffle.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

using Ids = std::vector<std::int32_t>;

Ids ids_among(Ids pool, const MoeShape& shape, std::mt19937_64& engine) {
  Ids ids;
  for (std::int64_t token = 0; token < shape.tokens; ++token) {
    choose_first(pool, static_cast<std::size_t>(shape.k), engine);
    ids.insert(ids.end(), pool.begin(), pool.begin() + shape.k);
  }
  return ids;
}

Ids rows_of_experts(const Ids& ids, std::int64_t experts) {
  Ids rows(static_cast<std::size_t>(experts));
  for (const std::int32_t id : ids) ++rows[id];
  return rows;
}

/// Draws among just `busy` experts, and gives each that was missed a slot of one that has several.
Ids ids_covering(Ids pool, const MoeShape& shape, std::mt19937_64& engine) {
  choose_first(pool, static_cast<std::size_t>(shape.busy), engine);
  pool.resize(static_cast<std::size_t>(shape.busy));
  Ids ids = ids_among(pool, shape, engine);
  Ids rows = rows_of_experts(ids, shape.experts);
  for (const std::int32_t expert : pool) {
    for (std::size_t slot = engine() % ids.size(); rows[expert] == 0; slot = (slot + 1) % ids.size()) {
      if (rows[ids[slot]] == 1) continue;
      --rows[ids[slot]];
      ids[slot] = expert;
      rows[expert] = 1;
    }
  }
  return ids;
}

/// Redrawing would never reach an unlikely number of busy experts, so it has a budget.
Ids random_ids(const MoeShape& shape, std::uint64_t seed) {
  std::mt19937_64 engine(seed);
  Ids all(static_cast<std::size_t>(shape.experts));
  std::iota(all.begin(), all.end(), 0);
  for (std::int64_t budget = 1 << 20; budget > 0; budget -= shape.tokens * shape.k + shape.experts) {
    Ids ids = ids_among(all, shape, engine);
    if (shape.experts - std::ranges::count(rows_of_experts(ids, shape.experts), 0) == shape.busy) return ids;
  }
  return ids_covering(all, shape, engine);
}

}  // namespace

GemmShape MoeShape::product(std::int64_t n, std::int64_t depth) const {
  GemmShape shape = form.grouped(GroupKind::ends, std::vector<std::int64_t>(static_cast<std::size_t>(experts), 1));
  shape.n = n;
  shape.k = depth;
  shape.batches = experts;
  return shape;
}

std::string MoeShape::name() const { return to_string(Dims{tokens, experts, k, width, inner}); }

std::string MoeShape::objection() const {
  constexpr std::int64_t largest = 1 << 24;
  if (std::min({tokens, k, width, inner}) < 1 || std::max({tokens, k, width, inner}) > largest) {
    return text("each of T, k, H and I must be from 1 to {}", largest);
  }
  if (experts < k || experts > most_experts) return text("E must be from k to {}", most_experts);
  if (tokens * k > largest) return text("T times k must be at most {}", largest);
  if (const std::int64_t most = std::min(experts, tokens * k); busy < k || busy > most) {
    return text("U, the number of experts that get any token, must be from {} to {}", k, most);
  }
  if (form.type == DType::f64 || form.type == DType::e5m2 || form.math == Math::tf32 || is_integer(form.type)) {
    return "a layer's type must be f32, f16, bf16, fp8 or a format";
  }
  const std::string first = product(2 * inner, width).objection();
  return first.empty() ? product(width, inner).objection() : first;
}

Routing random_routing(const MoeShape& shape, std::uint64_t seed) {
  Routing routing{random_ids(shape, seed), std::vector<float>(static_cast<std::size_t>(shape.tokens * shape.k))};
  for (std::int64_t first = 0; first < std::ssize(routing.weights); first += shape.k) {
    float* const own = &routing.weights[first];
    for (std::int64_t j = 0; j < shape.k; ++j) own[j] = std::exp(standard_normal(seed, first + j));
    const float total = std::accumulate(own, own + shape.k, 0.0F);
    for (std::int64_t j = 0; j < shape.k; ++j) own[j] /= total;
  }
  return routing;
}

}  // namespace estoc::cli
