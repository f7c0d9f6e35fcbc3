// Inputs that have broken attention kernels, and those that random cases seldom reach, on every candidate.
#include <cmath>

#include "fixture.hpp"
#include "support/random.hpp"

namespace estoc::test {
namespace {

using enum DType;

/// By the row of an output, which counts heads within tokens.
using Expected = std::function<double(std::int64_t)>;

Interval near(double value, double error) {
  return std::isinf(value) ? Interval{value, value} : Interval{value - error, value + error};
}

class AttentionCases : public AttentionTest {
 protected:
  /// q has one head.
  void expect(const View& q, const View& k, const View& v, const AttentionOptions& given, const Expected& of_o,
              const Expected& of_lse, double error = 1e-5) {
    const std::int64_t size = q.shape()[q.rank() - 1];
    const Tensor o = empty(f32, q.shape());
    const Tensor lse = empty(f32, q.rank() == 3 ? Dims{1, q.shape()[0]} : Dims{q.shape()[0], 1, q.shape()[1]});
    for_each_candidate(attention_candidates(q, k, v, o, given), size, given, [&](const AttentionOptions& options) {
      o.rows.poison();
      lse.rows.poison();
      attention(q, k, v, o, lse, options);
      EXPECT_TRUE(holds_within(o.rows, [&](Index at) { return near(of_o(at.row), of_o(at.row) == 0 ? 0 : error); }));
      EXPECT_TRUE(holds_within(lse.rows, [&](Index at) { return near(of_lse(lse.rows.position(at)), 1e-4); }));
    });
  }

  struct Gradients {
    Tensor q;
    Tensor k;
    Tensor v;
  };

  /// Calls `check(gradients)` after each backward kernel.
  template <class Check>
  void differentiate(const View& q, const View& k, const View& v, const View& d_o, const AttentionOptions& given,
                     Check check) {
    const Dims& shape = q.shape();
    const View o = empty(q.dtype(), shape);
    const View lse = empty(f32, q.rank() == 3 ? Dims{shape[1], shape[0]} : Dims{shape[0], shape[2], shape[1]});
    attention(q, k, v, o, lse, given);
    const Gradients of{empty(f32, shape), empty(f32, k.shape()), empty(f32, v.shape())};
    const AttentionGradients gradients{d_o, of.q, of.k, of.v};
    for_each_candidate(attention_backward_candidates(q, k, v, o, lse, gradients, given), shape[q.rank() - 1], given,
                       [&](const AttentionOptions& options) {
                         const auto run = [&](int max_sms) {
                           AttentionOptions limited = options;
                           limited.max_sms = max_sms;
                           for (Array* rows : {&of.q.rows, &of.k.rows, &of.v.rows}) rows->poison();
                           attention_backward(q, k, v, o, lse, gradients, limited);
                           for (Array* rows : {&of.q.rows, &of.k.rows, &of.v.rows}) rows->download();
                         };
                         run(0);
                         check(of, run, options.kernel);
                       });
  }

  View numbered(const Dims& shape) {
    return filled(bf16, shape, [](Index at) { return static_cast<double>(at.row); });
  }
};

TEST_F(AttentionCases, MasksAlignAsTheySay) {
  const auto check = [&](std::int64_t keys, const AttentionOptions& options, std::vector<double> means,
                         std::vector<double> counts) {
    const View v = numbered({1, keys, 1, 8});
    expect(
        filled(bf16, {1, std::ssize(means), 1, 8}, {0}), v, v, options, [&](std::int64_t row) { return means[row]; },
        [&](std::int64_t row) { return std::log(counts[row]); });
  };
  check(5, {.causal = Causal::bottom_right}, {1.5, 2}, {4, 5});
  check(2, {.causal = Causal::bottom_right}, {0, 0, 0, 0, 0.5}, {0, 0, 0, 1, 2});
  check(2, {.causal = Causal::top_left}, {0, 0.5, 0.5, 0.5, 0.5}, {1, 2, 2, 2, 2});
  check(6, {.causal = Causal::bottom_right, .window = {2}}, {0, 0.5, 1, 2, 3, 4}, {1, 2, 3, 3, 3, 3});
  check(8, {}, {3.5}, {8});
  check(2, {.mask = filled(u8, {2, 1}, {1, 0})}, {0.5, 0}, {2, 0});
}

TEST_F(AttentionCases, UnusedSlotsMayHoldNaN) {
  const auto cache = [&](double value) {
    return filled(bf16, {1, 128, 1, 64}, [&](Index at) { return at.row < 33 ? value : std::nan(""); });
  };
  expect(
      filled(bf16, {1, 1, 1, 64}, {0}), cache(0), cache(1), {.k_lengths = filled(s32, {1}, {33})},
      [](std::int64_t) { return 1; }, [](std::int64_t) { return std::log(33); });
}

TEST_F(AttentionCases, TheLastColumnOfAnOddHeadCounts) {
  for (const std::int64_t size : {40, 72, 80, 96}) {
    const auto in_last_column = [&](std::int64_t rows, double value) {
      return filled(f16, {1, rows, 1, size},
                    [&](Index at) { return at.row == rows - 1 && at.column == size - 1 ? value : 0; });
    };
    const View v = filled(f16, {1, 2, 1, size}, [](Index at) { return 4.0 * static_cast<double>(at.row); });
    expect(
        in_last_column(1, 1), in_last_column(2, 1), v, {.scale = std::log(3)}, [](std::int64_t) { return 3; },
        [](std::int64_t) { return std::log(4); }, 3 * 0x1p-11);
  }
}

/// Whichever way a kernel walks the keys, one of the two queries meets ever larger scores, and must rescale.
TEST_F(AttentionCases, ScoresMayRiseOrFallSteeply) {
  constexpr std::int64_t keys = 700;
  const View q = filled(f16, {1, 2, 1, 64}, [](Index at) { return at.column > 0 ? 0 : at.row == 0 ? 1 : -1; });
  const View k = filled(f16, {1, keys, 1, 64}, [](Index at) { return static_cast<double>(at.row); });
  const View v = filled(f16, k.shape(), [](Index at) { return static_cast<double>(at.row % 7) / 8; });
  for (const double scale : {0.02, 0.1}) {
    const auto sum = [&](std::int64_t query, bool weighted) {
      double total = 0;
      for (int key = 0; key < keys; ++key)
        total += std::exp((query == 0 ? scale : -scale) * key) * (weighted ? key % 7 / 8.0 : 1);
      return total;
    };
    const double means[] = {sum(0, true) / sum(0, false), sum(1, true) / sum(1, false)};
    expect(
        q, k, v, {.scale = scale}, [&](std::int64_t row) { return means[row]; },
        [&](std::int64_t row) { return std::log(sum(row, false)); }, 0x1p-11);
  }
}

/// More sequences than a warp has lanes, of which one is far longer than the rest, and some are empty.
TEST_F(AttentionCases, ManyUnequalSequencesEachGetTheirOwnKeys) {
  constexpr std::int64_t count = 70;
  const auto length = [](std::int64_t sequence) { return sequence == 40 ? 3000 : sequence % 9 * 5; };
  std::vector<double> ends;
  std::vector<double> owners;
  for (std::int64_t sequence = 0; sequence < count; ++sequence) {
    owners.insert(owners.end(), length(sequence), static_cast<double>(sequence));
    ends.push_back(static_cast<double>(owners.size()));
  }
  const View v = filled(bf16, {std::ssize(owners), 1, 8}, [&](Index at) { return owners[at.row]; });
  const View one_each = filled(s32, {count}, [](Index at) { return static_cast<double>(at.column + 1); });
  expect(
      filled(bf16, {count, 1, 8}, {0}), v, v, {.q_ends = one_each, .k_ends = filled(s64, {count}, ends)},
      [&](std::int64_t row) { return length(row) == 0 ? 0 : row; },
      [&](std::int64_t row) { return std::log(length(row)); }, 1e-4);
}

TEST_F(AttentionCases, KeysOfSequencesWithNoQueriesGetZeros) {
  for (const std::int64_t size : {64, 256}) {
    const View ones = filled(bf16, {12, 1, size});
    differentiate(filled(bf16, {2, 1, size}, {0}), ones, ones, filled(bf16, {2, 1, size}),
                  {.q_ends = filled(s32, {3}, {0, 2, 2}), .k_ends = filled(s32, {3}, {3, 7, 12})},
                  [](const Gradients& of, const auto&, const std::string&) {
                    EXPECT_TRUE(holds_within(
                        of.v.rows, [](Index at) { return at.row >= 3 && at.row < 7 ? near(0.5, 1e-6) : near(0, 0); }));
                    EXPECT_TRUE(holds(of.k.rows, 0));
                    EXPECT_TRUE(holds(of.q.rows, 0));
                  });
  }
}

TEST_F(AttentionCases, VeryNegativeScoresGiveFiniteGradients) {
  const Dims shape{1, 192, 1, 64};
  const View ones = filled(bf16, shape);
  const View q = filled(bf16, shape, {4});
  const View k = filled(bf16, shape, {-4});
  expect(
      q, k, ones, {}, [](std::int64_t) { return 1; }, [](std::int64_t) { return std::log(192) - 128; });
  differentiate(q, k, ones, ones, {}, [](const Gradients& of, const auto&, const std::string&) {
    EXPECT_TRUE(holds_within(of.v.rows, [](Index) { return near(1, 0x1p-8); }));
    EXPECT_TRUE(holds(of.k.rows, 0));
    EXPECT_TRUE(holds(of.q.rows, 0));
  });
}

/// On the simulator, each launch also runs its CTAs in another order.
TEST_F(AttentionCases, GradientsHaveTheSameBitsOnEveryRun) {
  const bool is_hardware = on_gpu() && !simulated();
  const std::int64_t tokens = is_hardware ? 2048 : 400;
  Random random(1);
  const auto drawn = [&](std::int64_t heads) {
    return filled(bf16, {1, tokens, heads, 64}, [&](Index) { return random.uniform(-2, 2); });
  };
  const std::int64_t heads = is_hardware ? 8 : 2;
  const std::int64_t kv_heads = is_hardware ? 2 : 1;
  const View q = drawn(heads);
  const View k = drawn(kv_heads);
  const View v = drawn(kv_heads);
  differentiate(q, k, v, drawn(heads), {.causal = Causal::bottom_right},
                [&](const Gradients& of, const auto& run, const std::string& kernel) {
                  const auto bits = [&] { return std::tuple(of.q.rows.bytes(), of.k.rows.bytes(), of.v.rows.bytes()); };
                  const auto first = bits();
                  for (int again = 1; again < (is_hardware ? 20 : 3) && !kernel.starts_with("reference"); ++again) {
                    run(again % 3 == 0 ? 0 : again);
                    ASSERT_TRUE(bits() == first) << "run " << again;
                  }
                });
}

/// The results mean nothing, but each call ends, and touches only its own arrays. Anything else that it read would be
/// NaN.
TEST_F(AttentionCases, AGpuSurvivesAnyEndsLengthsAndPages) {
  if (!on_gpu()) GTEST_SKIP() << "the CPU refuses them";
  const auto is_in_bounds = [](Array& rows) {
    rows.download();
    bool has_nan = false;
    rows.for_each([&](Index at) { has_nan = has_nan || (!rows.is_poison(at) && std::isnan(rows.get(at))); });
    return has_nan ? testing::AssertionFailure() << "an element is NaN" : rows.guards_intact();
  };
  const View q = filled(bf16, {150, 1, 16}, {0});
  const View flat = filled(bf16, {600, 1, 16});
  const View pages = filled(bf16, {6, 16, 1, 16});
  for (int seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const auto numbers = [&](const Dims& shape, std::int64_t most) {
      return filled(s64, shape, [&](Index) {
        return random.one_in(5) ? random.pick({-1e12, 1e12}) : static_cast<double>(random.between(-1, most));
      });
    };
    AttentionOptions given{.q_ends = numbers({5}, 150), .k_lengths = numbers({5}, 600)};
    const bool is_paged = seed % 3 == 0;
    is_paged ? given.page_table = numbers({5, 9}, 7) : given.k_ends = numbers({5}, 600);
    const View& k = is_paged ? pages : flat;
    const Tensor o = empty(f32, q.shape());
    for_each_candidate(attention_candidates(q, k, k, o, given), 16, given, [&](const AttentionOptions& options) {
      o.rows.poison();
      attention(q, k, k, o, options);
      EXPECT_TRUE(is_in_bounds(o.rows));
    });
    if (is_paged) continue;
    differentiate(q, k, k, q, given, [](const Gradients& of, const auto&, const std::string&) {
      for (const Array* rows : {&of.q.rows, &of.k.rows, &of.v.rows}) EXPECT_TRUE(rows->guards_intact());
    });
  }
}

}  // namespace
}  // namespace estoc::test
