// The extras of custom_gemm. Operands are small integers, so that sums are exact in any order, unless a test says not.
#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include <estoc/kernel/custom_gemm.hpp>

#include "support/array.hpp"
#include "support/errors.hpp"
#include "support/graph.hpp"
#include "support/random.hpp"
#include "support/workspace.hpp"

#if defined(ESTOC_SIMULATOR)
#include <estoc/sim/simulator.hpp>
#endif

namespace estoc::test {
namespace {

using Kind = Error::Kind;

void fill_whole(Array& array, std::uint64_t seed, int most = 2) {
  Random random(seed);
  array.fill([&](Index /*at*/) { return static_cast<double>(random.between(-most, most)); });
}

/// The element of a vector that has a row for each batch, or is shared by them.
double element(const Array& vector, std::int64_t batch, std::int64_t index) {
  return vector.get({0, vector.rows() == 1 ? 0 : batch, index});
}

struct Shape {
  std::int64_t batches, m, n, k;
};

struct Operands {
  Operands(DType type, Shape extents)
      : shape(extents), a(type, {shape.batches, shape.m, shape.k}), b(type, {shape.k, shape.n}, by_columns) {
    fill_whole(a, 1);
    fill_whole(b, 2);
  }

  [[nodiscard]] Dims matrix() const { return {shape.batches, shape.m, shape.n}; }

  [[nodiscard]] double product(Index at) const {
    double sum = 0;
    for (std::int64_t k = 0; k < shape.k; ++k) sum += a.get({at.batch, at.row, k}) * b.get({0, k, at.column});
    return sum;
  }

  /// Calls `visit(index, the product there)` for every element.
  template <class Visit>
  void for_each(Visit visit) const {
    for (std::int64_t index = 0; index < shape.batches * shape.m * shape.n; ++index) {
      const Index at{index / shape.n / shape.m, index / shape.n % shape.m, index % shape.n};
      visit(at, product(at));
    }
  }

  Shape shape;
  Array a;
  Array b;
};

/// Right results, one for each element of an array of vectors.
class Totals {
 public:
  Totals(Array& results, double identity) : results_(results), values_(results.size(), identity) {}

  double& operator()(std::int64_t batch, std::int64_t index) {
    return values_[results_.position({0, results_.rows() == 1 ? 0 : batch, index})];
  }
  testing::AssertionResult match() {
    return holds(results_, [&](Index at) { return values_[results_.position(at)]; });
  }

 private:
  Array& results_;
  std::vector<double> values_;
};

// One of each kind of extra, with an index, and a reducer of an author's own.

struct ArgMax {
  struct State {
    float value;
    std::int32_t index;
  };

  __device__ static State identity() { return {-INFINITY, INT32_MAX}; }
  __device__ static State combine(State a, State b) {
    return a.value > b.value || (a.value == b.value && a.index < b.index) ? a : b;
  }
  __device__ static std::int32_t finish(State best) { return best.index; }
};

struct OfEachKind {
  float offset;

  __device__ float operator()(float product, float scalar, float of_row, float of_column, float x, float& first,
                              float& second, float& total, ArgMax::State& best, float& column_sum,
                              ElementIndex at) const {
    first = product * scalar + of_row;
    second = product + x * of_column;
    total = product + offset;
    best = {second, at.column};
    column_sum = first;
    return product + static_cast<float>(at.batch + at.row - at.column);
  }
};

struct Formats {
  DType type = DType::bf16;
  Storage storage{};
  bool per_batch = true;  // Vectors and scalars.
};

struct EachKind : Operands {
  explicit EachKind(Shape extents, const Formats& formats = {})
      : Operands(DType::bf16, extents),
        scalar(formats.type, {formats.per_batch ? shape.batches : 1}, formats.storage),
        of_rows(formats.type, vectors(shape.m, formats), formats.storage),
        of_columns(formats.type, vectors(shape.n, formats), formats.storage),
        x(formats.type, formats.per_batch ? matrix() : Dims{shape.m, shape.n}, formats.storage),
        first(formats.type, matrix(), formats.storage),
        second(DType::f16, matrix()),
        d(formats.type, matrix(), formats.storage),
        total(DType::f32, {formats.per_batch ? shape.batches : 1}, formats.storage),
        best(DType::s32, {shape.batches, shape.m}, formats.storage),
        column_sums(formats.type, vectors(shape.n, formats), formats.storage) {
    std::uint64_t seed = 3;
    for (Array* input : {&scalar, &of_rows, &of_columns, &x}) fill_whole(*input, ++seed, 5);
  }

  [[nodiscard]] Dims vectors(std::int64_t length, const Formats& formats) const {
    return formats.per_batch ? Dims{shape.batches, length} : Dims{length};
  }

  [[nodiscard]] std::vector<View> extras() const {
    return {scalar.view(), of_rows.view(), of_columns.view(), x.view(),          first.view(),
            second.view(), total.view(),   best.view(),       column_sums.view()};
  }

  void run(const std::vector<View>& views, const GemmOptions& options = {}) const {
    using namespace epilogue;
    custom_gemm<DType::bf16, 64>(a.view(), b.view(), d.view(), OfEachKind{1}, options, epilogue::scalar(views[0]),
                                 per_row(views[1]), per_column(views[2]), input(views[3]), output(views[4]),
                                 output(views[5]), reduce_all<Sum>(views[6]), reduce_per_row<ArgMax>(views[7]),
                                 reduce_per_column<Sum>(views[8]));
  }

  [[nodiscard]] double right_first(Index at) const {
    return product(at) * scalar.get({0, 0, scalar.size() == 1 ? 0 : at.batch}) + element(of_rows, at.batch, at.row);
  }
  [[nodiscard]] double right_second(Index at) const {
    return product(at) + x.get(at) * element(of_columns, at.batch, at.column);
  }

  void verify() {
    EXPECT_TRUE(holds(first, [&](Index at) { return right_first(at); }));
    EXPECT_TRUE(holds(second, [&](Index at) { return right_second(at); }));
    EXPECT_TRUE(holds(d, [&](Index at) { return product(at) + static_cast<double>(at.batch + at.row - at.column); }));
    Totals totals(total, 0), largest(best, -INFINITY), places(best, INT32_MAX), sums(column_sums, 0);
    for_each([&](Index at, double value) {
      totals(0, total.size() == 1 ? 0 : at.batch) += value + 1;
      sums(at.batch, at.column) += right_first(at);
      if (right_second(at) <= largest(at.batch, at.row)) return;
      largest(at.batch, at.row) = right_second(at);
      places(at.batch, at.row) = static_cast<double>(at.column);
    });
    EXPECT_TRUE(totals.match());
    EXPECT_TRUE(places.match());
    EXPECT_TRUE(sums.match());
  }

  void check(const GemmOptions& options = {}) {
    run(extras(), options);
    verify();
  }

  /// After a run.
  std::vector<std::vector<std::byte>> results() {
    std::vector<std::vector<std::byte>> all;
    for (Array* output : {&first, &second, &d, &total, &best, &column_sums}) {
      output->download();
      all.push_back(output->bytes());
    }
    return all;
  }

  Array scalar, of_rows, of_columns, x, first, second, d, total, best, column_sums;
};

TEST(Extras, TakeEveryTypeAndStride) {
  for (const DType type : {DType::bf16, DType::f16, DType::f32}) {
    for (const Storage& storage : {Storage{}, unaligned, by_columns, Storage{.step = 3, .directions = {-1, -1, -1}}}) {
      SCOPED_TRACE(testing::Message() << name_of(type) << ", " << storage);
      EachKind({2, 21, 168, 8}, {type, storage}).check();
    }
  }
}

TEST(Extras, LeaveOutWhatIsPastTheEdges) {
  for (const Shape shape : {Shape{1, 1, 1, 1}, {1, 128, 128, 8}, {1, 129, 33, 5}, {3, 15, 130, 8}, {1, 1, 600, 8}}) {
    SCOPED_TRACE(to_string(Dims{shape.batches, shape.m, shape.n}));
    EachKind(shape).check();
  }
}

TEST(Extras, AreSharedByTheBatchesIfTheyLackThatAxis) { EachKind({3, 70, 40, 8}, {.per_batch = false}).check(); }

TEST(Extras, ServeManyTilesOnOneSm) { EachKind({1, 290, 168, 8}).check({.max_sms = 1}); }

TEST(Extras, ReduceAnEmptyProductToTheIdentity) {
  for (const Shape shape : {Shape{1, 0, 40, 8}, {2, 5, 0, 8}}) EachKind(shape).check();
}

TEST(Extras, NeedSomeDepth) {
  EXPECT_TRUE(throws(Kind::unsupported, {"custom_gemm: K is 0"}, [] { EachKind({1, 5, 8, 0}).check(); }));
}

// One tile with a long K is split among a cluster, each of whose CTAs finishes some warps' rows.
constexpr Shape one_deep_tile{1, 100, 40, 2048};

TEST(Extras, AreRightUnderSplitK) { EachKind(one_deep_tile).check(); }

TEST(Extras, HaveTheSameBitsInEveryOrderOfEvents) {
  for (const Shape shape : {one_deep_tile, Shape{2, 150, 264, 8}}) {
    EachKind call(shape, {.type = DType::f32});
    Random random(7);
    for (Array* input : {&call.a, &call.b}) input->fill([&](Index /*at*/) { return random.uniform(-1, 1); });
    call.run(call.extras());
    const auto first = call.results();
    for (std::uint64_t seed = 1; seed <= 4; ++seed) {
#if defined(ESTOC_SIMULATOR)
      sim::configure({.multiprocessors = sim::settings().multiprocessors, .seed = seed});
#endif
      call.run(call.extras());
      EXPECT_TRUE(call.results() == first) << "seed " << seed;
    }
    if (shape.k != one_deep_tile.k) continue;
    call.run(call.extras(), {.batch_invariant = true});
    EXPECT_FALSE(call.results() == first) << "the planner no longer splits this K, so these tests need another shape";
  }
}

TEST(Extras, KeepToTheWorkspaceOfTheDocumentedSize) {
  EachKind call({1, 40, 136, 8});
  const Workspace cramped(256);
  EXPECT_TRUE(throws(Kind::unsupported, {"workspace has 256 aligned bytes, but it needs 3072"},
                     [&] { call.run(call.extras(), {.workspace = cramped.span()}); }));
  // In steps of 256 bytes: 3x3 floats for the total, 3x40 states of 8 bytes for the rows and 3x136 floats for the
  // columns.
  Workspace exact(256 + 1024 + 1792);
  call.check({.workspace = exact.span()});
  EXPECT_TRUE(exact.guards_intact());
}

TEST(Extras, CanBeCapturedInAGraph) {
  EachKind call({1, 40, 136, 8});
  const auto stream = make_stream();
  const auto graph = capture(stream.get(), [&] { call.run(call.extras(), {.stream = stream.get()}); });
  fill_whole(call.x, 99);
  replay(graph, stream);
  call.verify();
}

TEST(Extras, AreRefusedByNameBeforeAnythingIsWritten) {
  EachKind call({2, 24, 40, 8});
  const auto untouched = call.results();
  const auto refuses = [&](int index, const View& view, Kind kind, std::initializer_list<std::string_view> parts) {
    std::vector<View> views = call.extras();
    views[index] = view;
    EXPECT_TRUE(throws(kind, parts, [&] { call.run(views); }));
  };
  const Array spare(DType::f32, {4096});
  const auto view = [&](DType type, const Dims& shape) { return View(spare.view().data(), type, shape, device()); };
  const auto* const bytes = static_cast<const std::byte*>(spare.view().data());

  refuses(0, view(DType::f32, {3}), Kind::value, {"custom_gemm: extras[0] (scalar) is 3", "vector of 1, or of 2"});
  refuses(1, view(DType::f32, {40}), Kind::value, {"extras[1] (per_row) is 40", "vector of 24", "row", "2x24"});
  refuses(2, view(DType::f32, {3, 40}), Kind::value,
          {"extras[2] (per_column) is 3x40", "vector of 40", "column", "2x40"});
  refuses(3, view(DType::f32, {24, 41}), Kind::value, {"extras[3] (input) is 24x41", "broadcast", "2x24x40"});
  refuses(4, view(DType::f32, {24, 40}), Kind::value, {"extras[4] (output) is 24x40", "2x24x40"});
  refuses(8, view(DType::f32, {24}), Kind::value, {"extras[8] (reduce_per_column) is 24", "vector of 40"});
  refuses(3, view(DType::f64, {24, 40}), Kind::type, {"extras[3] (input) is f64", "f32, f16 or bf16"});
  refuses(6, view(DType::s32, {}), Kind::type, {"extras[6] (reduce_all) is s32", "f32, f16 or bf16"});
  refuses(7, view(DType::f32, {24}), Kind::type, {"extras[7] (reduce_per_row) is f32", "s32"});
  refuses(0, View(bytes, DType::f32, {1}), Kind::value, {"extras[0] (scalar) is on cpu", "one device"});
  refuses(0, View(bytes + 1, DType::f32, {1}, device()), Kind::value, {"extras[0] (scalar) starts at", "aligned to 4"});
  refuses(6, View(bytes, DType::f32, {1}, device()), Kind::value, {"extras[6] (reduce_all) is read-only"});
  refuses(8, View(spare.view().data(), DType::f32, {40}, {0}, device()), Kind::value,
          {"extras[8]", "overlap one another"});
  refuses(3, call.d.view(), Kind::value, {"d at", "overlaps extras[3] (input)"});
  refuses(4, call.d.view(), Kind::value, {"d at", "overlaps extras[4] (output)"});
  refuses(4, call.x.view(), Kind::value, {"extras[4] (output) at", "overlaps extras[3] (input)"});
  refuses(5, call.first.view(), Kind::value, {"extras[5] (output) at", "overlaps extras[4] (output)"});
  refuses(6, View(call.a.view().data(), DType::f32, {1}, device()), Kind::value,
          {"extras[6] (reduce_all) at", "overlaps a"});

  const std::span over_x(static_cast<std::byte*>(call.x.view().data()), 512);
  EXPECT_TRUE(throws(Kind::value, {"workspace at", "overlaps extras[3] (input)"},
                     [&] { call.run(call.extras(), {.workspace = over_x}); }));
  EXPECT_TRUE(
      throws(Kind::unsupported, {"SwiGLU"}, [&] { call.run(call.extras(), {.activation = Activation::swiglu}); }));
  EXPECT_TRUE(call.results() == untouched);
}

template <class Functor>
constexpr bool truncates = detail::Signature<Functor, std::index_sequence<0, 1>, float, float&>::truncates_an_input();

template <class Input, class... Index>
struct Takes {
  __device__ float operator()(float product, Input input, float& output, Index... at) const;
};

struct TakesAnything {
  template <class Input>
  __device__ float operator()(float product, Input input, float& output) const;
};

static_assert(truncates<Takes<int>> && truncates<Takes<bool>> && truncates<Takes<const std::int64_t&, ElementIndex>>);
static_assert(!truncates<Takes<float>> && !truncates<Takes<const double&, ElementIndex>> && !truncates<TakesAnything>);

// FP8's widest tile, which has two halves, with two matrices to read and no index.

struct Extremes {
  __device__ float operator()(float value, float x, float y, float& high, float& low, float& magnitude) const {
    high = low = magnitude = value + x * y;
    return high;
  }
};

TEST(Extras, FollowTheOptionsOfAnFp8Product) {
  // The offsets leave no term near the 0 that lies past the edges.
  for (const double offset : {-300, 300}) {
    const Operands operands(DType::e4m3, {1, 140, offset < 0 ? 424 : 301, 16});
    Array x(DType::bf16, operands.matrix()), y(DType::f32, {operands.shape.n}), bias(DType::f32, {operands.shape.n});
    Array d(DType::f16, operands.matrix()), highest(DType::f32, {operands.shape.n}), lowest(DType::f32, {1}),
        magnitudes(DType::f16, {140});
    fill_whole(x, 3);
    fill_whole(y, 4);
    fill_whole(d, 5);
    bias.fill(offset);
    Array c(DType::f16, operands.matrix());
    fill_whole(c, 5);
    using namespace epilogue;
    custom_gemm<DType::e4m3>(operands.a.view(), operands.b.view(), d.view(), Extremes{},
                             {.c = d.view(), .alpha = 2, .bias = bias.view(), .max_sms = 2}, input(x.view()),
                             input(y.view()), reduce_per_column<Max>(highest.view()), reduce_all<Min>(lowest.view()),
                             reduce_per_row<AbsMax>(magnitudes.view()));

    const auto right = [&](Index at) {
      return 2 * operands.product(at) + c.get(at) + offset + x.get(at) * element(y, 0, at.column);
    };
    EXPECT_TRUE(holds(d, right));
    Totals high(highest, -INFINITY), low(lowest, INFINITY), magnitude(magnitudes, 0);
    d.for_each([&](Index at) {
      high(0, at.column) = std::fmax(high(0, at.column), right(at));
      low(0, 0) = std::fmin(low(0, 0), right(at));
      magnitude(0, at.row) = std::fmax(magnitude(0, at.row), std::fabs(right(at)));
    });
    EXPECT_TRUE(high.match());
    EXPECT_TRUE(low.match());
    EXPECT_TRUE(magnitude.match());
  }
}

// No D.

struct Logits {
  __device__ void operator()(float logit, float& saved, float& of_row, float& of_column) const {
    saved = of_row = of_column = logit;
  }
};

void log_sum_exps(const Operands& operands, const View& saved, const View& rows, const View& columns,
                  const GemmOptions& options) {
  using namespace epilogue;
  custom_gemm<DType::f16, 128>(operands.a.view(), operands.b.view(), std::nullopt, Logits{}, options, output(saved),
                               reduce_per_row<LogSumExp>(rows), reduce_per_column<LogSumExp>(columns));
}

Interval log_sum_exp(const std::vector<double>& terms) {
  double largest = -INFINITY;
  double sum = 0;
  for (const double term : terms) largest = std::isnan(term) || term > largest ? term : largest;
  if (!std::isfinite(largest)) return {largest, largest};
  for (const double term : terms) sum += std::exp(term - largest);
  return {largest + std::log(sum) - 1e-4, largest + std::log(sum) + 1e-4};
}

TEST(Extras, TakeTheLogSumExpOfLargeAndInfiniteTerms) {
  constexpr int m = 37, n = 200;
  const Operands operands(DType::f16, {2, m, n, 8});
  Array mask(DType::f32, {m, n}), saved(DType::bf16, operands.matrix()), rows(DType::f32, {2, m}),
      columns(DType::f32, {2, n});
  mask.fill([](Index at) -> double {
    if (at.row == 0 || at.column == 1 || (at.row == 1 && at.column < 150)) return -INFINITY;
    if (at.row == 2 && at.column == 70) return INFINITY;
    if (at.row == 3 && at.column == 199) return NAN;
    return at.row == 4 ? 300 : at.row == 5 ? -300 : 0;
  });
  log_sum_exps(operands, saved.view(), rows.view(), columns.view(), {.c = mask.view()});

  const auto logit = [&](Index at) { return operands.product(at) + mask.get(at); };
  const auto along = [&](int length, auto index_of) {
    std::vector<double> terms(length);
    for (int i = 0; i < length; ++i) terms[i] = logit(index_of(i));
    return log_sum_exp(terms);
  };
  EXPECT_TRUE(holds(saved, logit));
  EXPECT_TRUE(holds_within(rows, [&](Index at) {
    return along(n, [&](int i) { return Index{at.row, at.column, i}; });
  }));
  EXPECT_TRUE(holds_within(columns, [&](Index at) {
    return along(m, [&](int i) { return Index{at.row, i, at.column}; });
  }));
}

TEST(Extras, GiveARowTheSameBitsAmongAnyOthers) {
  std::vector<std::uint64_t> bits;
  for (const int m : {1, 40}) {
    const Operands operands(DType::f16, {1, m, 700, 8});
    Array saved(DType::bf16, operands.matrix()), rows(DType::f32, {m}), columns(DType::f32, {700});
    log_sum_exps(operands, saved.view(), rows.view(), columns.view(), {.alpha = 0.1, .batch_invariant = true});
    rows.download();
    bits.push_back(rows.bits({}));
  }
  EXPECT_EQ(bits[0], bits[1]);
}

TEST(Extras, CheckAProductThatHasNoD) {
  Operands operands(DType::f16, {1, 8, 16, 8});
  const Array saved(DType::bf16, operands.matrix()), rows(DType::f32, {8}), columns(DType::f32, {16}),
      c(DType::f32, {8, 17});
  const auto run = [&](const GemmOptions& options) {
    log_sum_exps(operands, saved.view(), rows.view(), columns.view(), options);
  };
  EXPECT_TRUE(throws(Kind::value, {"c is 8x17", "the product's shape, 1x8x16"}, [&] { run({.c = c.view()}); }));
  EXPECT_TRUE(throws(Kind::value, {"extras[0] (output) at", "overlaps c"}, [&] { run({.c = saved.view()}); }));
  operands.b = Array(DType::bf16, {8, 16});
  EXPECT_TRUE(throws(Kind::unsupported, {"a is f16 and b is bf16", "in tf32", "template's type gives one in f16"},
                     [&] { run({}); }));
  operands.b = Array(DType::f16, {9, 16});
  EXPECT_TRUE(throws(Kind::value, {"a is 1x8x8 and b is 9x16"}, [&] { run({}); }));
  operands.b = Array(DType::f16, {8});
  EXPECT_TRUE(throws(Kind::value, {"b is 8", "2 axes"}, [&] { run({}); }));
}

}  // namespace
}  // namespace estoc::test
