// Seeded random calls of `einsum`, and of `gemm` in all of `numpy.matmul`'s shapes, each checked in every element.
#include <numeric>

#include "contraction/labelled.hpp"
#include "support/draw.hpp"

namespace estoc::test {
namespace {

using ContractionDifferential = DeviceTest;

template <class Items>
void shuffle(Random& random, Items& items) {
  for (std::int64_t last = std::ssize(items) - 1; last > 0; --last)
    std::swap(items[last], items[random.between(0, last)]);
}

/// Often packed, so that axes merge; and else in any order, with gaps, backwards or, for an input, broadcast.
Placement any_placement(Random& random, const Dims& shape, bool is_input) {
  if (random.one_in(3)) return {};
  std::vector<int> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  if (!random.one_in(3)) shuffle(random, order);
  Dims strides = shape;
  std::int64_t stride = random.one_in(8) ? 2 : 1;
  for (const int axis : order) {
    strides[axis] = is_input && random.one_in(16) ? 0 : random.one_in(10) ? -stride : stride;
    stride = stride * std::max<std::int64_t>(shape[axis], 1) + (random.one_in(5) ? random.pick({1, 3, 16}) : 0);
  }
  return {strides, random.pick({0, 0, 0, 1, 3})};
}

/// Of A, B and D.
std::array<DType, 3> any_types(Random& random) {
  using enum DType;
  const auto wide = [&] { return random.pick({f32, f32, bf16, bf16, f16, f64}); };
  const auto complex = [&] { return random.pick({c64, c64, c128}); };
  switch (random.between(0, 9)) {
    case 0: return {random.pick({s8, u8}), random.pick({s8, u8}), s32};
    case 1: return {random.pick({e4m3, e5m2}), random.pick({e4m3, e4m3, bf16}), wide()};
    case 2: return {wide(), wide(), wide()};
    case 3:
    case 4: return {complex(), complex(), complex()};
    case 5:
      return random.one_in(2) ? std::array{complex(), wide(), complex()} : std::array{wide(), complex(), complex()};
    default: {
      const DType type = wide();
      return {type, type, random.one_in(3) ? f32 : type};
    }
  }
}

/// The letters of a call's arrays. Those in `unbroadcast` have their whole extent in each operand.
struct Letters {
  std::string a;
  std::string b;
  std::string d;
  std::string unbroadcast{};
};

Letters any_matmul(Random& random) {
  const std::string batch = std::string("pqrs").substr(random.pick({0, 1, 2, 2, 2, 3, 4}));
  const auto some_batch = [&] { return batch.substr(random.one_in(2) ? 0 : random.between(0, std::ssize(batch))); };
  const std::string rows = random.one_in(5) ? "" : "m";
  const std::string columns = random.one_in(5) ? "" : "n";
  return {rows.empty() ? "k" : some_batch() + "mk", columns.empty() ? "k" : some_batch() + "kn", batch + rows + columns,
          "mnk"};
}

Letters any_einsum(Random& random) {
  Letters letters;
  const std::int64_t count = random.between(0, 6);
  for (char letter = 'a'; letter < 'a' + count; ++letter) {
    const std::string_view owners =
        random.pick({"ab", "ab", "ab", "ad", "ad", "ad", "bd", "bd", "bd", "abd", "abd", "a", "b"});
    for (const char owner : owners) (owner == 'a' ? letters.a : owner == 'b' ? letters.b : letters.d) += letter;
  }
  for (std::string* operand : {&letters.a, &letters.b}) {
    if (!operand->empty() && random.one_in(8)) *operand += (*operand)[random.bits() % operand->size()];
  }
  if (!random.one_in(3)) {
    for (std::string* array : {&letters.a, &letters.b, &letters.d}) shuffle(random, *array);
  }
  return letters;
}

class RandomCall {
 public:
  explicit RandomCall(std::uint64_t seed)
      : random_(seed),
        is_matmul_(random_.one_in(2)),
        letters_(is_matmul_ ? any_matmul(random_) : any_einsum(random_)),
        types_(any_types(random_)),
        extents_(any_extents()),
        a_(any_input(letters_.a, types_[0], operand_shape(letters_.a))),
        b_(any_input(letters_.b, types_[1], operand_shape(letters_.b))),
        d_(any_output()) {
    draw_epilogue();
    if (is_matmul_ && is_floating(types_[2])) {
      a_scales_ = any_scales(a_);
      b_scales_ = any_scales(b_);
    }
    options_.max_threads = static_cast<int>(random_.between(0, 3));
    options_.max_sms = random_.one_in(4) ? static_cast<int>(random_.between(1, 9)) : 0;
    options_.constant_b = random_.one_in(3);
  }

  testing::AssertionResult run() {
    const std::vector<Value> expected = contracted(
        a_, b_, d_, [this](const LetterIndex& index, Value sum) { return finished(index, sum); },
        [this](const LetterIndex& index) { return scale_at(a_scales_, index) * scale_at(b_scales_, index); });
    const std::vector<Candidate> offered = candidates();
    std::optional<Strided> workspace;
    if (!offered.empty() && random_.one_in(2)) {
      // A candidate runs in exactly the workspace that it asks for.
      const auto runnable = std::ranges::count(offered, "", &Candidate::refusal);
      const Candidate& chosen = offered.at(random_.one_in(2) ? 0 : random_.between(0, runnable - 1));
      options_.kernel = chosen.name;
      workspace.emplace(DType::u8, Dims{static_cast<std::int64_t>(chosen.workspace_bytes)}).upload();
      options_.workspace = std::span(static_cast<std::byte*>(workspace->view().data()), chosen.workspace_bytes);
    } else if (random_.one_in(3)) {
      // Loops then take the place of every copy that they can.
      options_.workspace = std::span<std::byte>();
    }
    testing::AssertionResult result = call(expected);
    if (result && workspace) {
      workspace->download();
      if (!workspace->guards_intact()) result = testing::AssertionFailure() << "the workspace was overrun";
    }
    return result ? result : result << description();
  }

 private:
  struct BlockScales {
    Labelled values;
    std::array<std::int64_t, 2> block;
  };

  LetterIndex any_extents() {
    std::string all;
    for (const char letter : letters_.a + letters_.b + letters_.d) {
      if (all.find(letter) == std::string::npos) all += letter;
    }
    LetterIndex extents{};
    for (const char letter : all) {
      extents[letter] = random_.one_in(70)  ? 0
                        : random_.one_in(3) ? random_.pick({8, 16, 17, 33, 64, 130})
                                            : random_.between(1, 5);
    }
    const auto volume = [&](const std::string& some) {
      std::int64_t product = 1;
      for (const char letter : some) product *= std::max<std::int64_t>(extents[letter], 1);
      return product;
    };
    // A simulated launch takes milliseconds, and each tile of a batch as long.
    const std::int64_t most_batches = simulated() ? 24 : 400;
    const auto batches = [&] {
      std::string shorter = letters_.d;
      std::ranges::sort(shorter, std::greater(), [&](char letter) { return extents[letter]; });
      return volume(shorter.substr(std::min<std::size_t>(shorter.size(), 2)));
    };
    while (std::max({volume(all), volume(letters_.a), volume(letters_.b)}) > 20'000 || batches() > most_batches) {
      std::int64_t& extent = extents[all[random_.bits() % all.size()]];
      extent = (extent + 1) / 2;
    }
    return extents;
  }

  Dims operand_shape(const std::string& letters, std::string_view unbroadcast, int one_in) {
    LetterIndex own = extents_;
    for (const char letter : letters) {
      if (unbroadcast.find(letter) == std::string_view::npos && random_.one_in(one_in)) own[letter] = 1;
    }
    Dims shape;
    for (const char letter : letters) shape.push_back(own[letter]);
    return shape;
  }

  Dims operand_shape(const std::string& letters) {
    return operand_shape(letters, letters_.unbroadcast, is_matmul_ ? 4 : 10);
  }

  Labelled any_input(const std::string& letters, DType type, const Dims& shape) {
    Labelled input(letters, type, shape, any_placement(random_, shape, true));
    input.fill(random_);
    return input;
  }

  Labelled any_output() {
    // Only `gemm` lets the output be larger than both operands.
    for (const char letter : is_matmul_ ? std::string() : letters_.d) {
      const auto has = [&](const Labelled& operand) {
        const std::size_t axis = operand.letters().find(letter);
        return axis != std::string::npos && operand.view().shape()[static_cast<int>(axis)] != 1;
      };
      if (!has(a_) && !has(b_)) extents_[letter] = 1;
    }
    const Dims shape = operand_shape(letters_.d, letters_.d, 1);
    return {letters_.d, types_[2], shape, any_placement(random_, shape, false)};
  }

  void draw_epilogue() {
    if (random_.one_in(2)) options_.alpha = random_.pick({-1.0, 2.0});
    if (random_.one_in(5)) {
      d_.fill(random_);
      addend_ = &d_;
    } else if (random_.one_in(2)) {
      const std::string letters = letters_.d.substr(random_.one_in(2) ? 0 : random_.between(0, std::ssize(letters_.d)));
      addend_ = &c_.emplace(any_input(letters, types_[2], operand_shape(letters, "", 3)));
    }
    if (addend_ != nullptr) {
      options_.c = addend_->view();
      if (random_.one_in(2)) options_.beta = random_.pick({0.0, -1.0, 3.0});
    }
    if (!is_matmul_ || is_complex(types_[2])) return;
    if (random_.one_in(3)) {
      const Dims columns{letters_.b == "k" ? 1 : extents_['n']};
      options_.bias = bias_.emplace(any_input("n", types_[2], columns)).view();
    }
    if (random_.one_in(4)) options_.activation = Activation::relu;
  }

  std::optional<BlockScales> any_scales(const Labelled& operand) {
    const int rank = operand.view().rank();
    if (rank < 2 || !random_.one_in(is_fp8(operand.view().dtype()) ? 1 : 4)) return std::nullopt;
    const std::array<std::int64_t, 2> block{random_.pick({1, 1, 3, 128}), random_.pick({1, 3, 128, 128})};
    const auto first = static_cast<int>(random_.one_in(2) ? 0 : random_.between(0, rank - 2));
    Dims shape;
    for (int axis = first; axis < rank; ++axis) {
      const std::int64_t extent = operand.view().shape()[axis];
      shape.push_back(axis >= rank - 2 ? ceil_div(extent, block[axis - (rank - 2)]) : random_.one_in(4) ? 1 : extent);
    }
    return BlockScales{any_input(operand.letters().substr(first), DType::f32, shape), block};
  }

  static double scale_at(const std::optional<BlockScales>& scales, const LetterIndex& index) {
    if (!scales) return 1;
    LetterIndex of_block = index;
    for (const int side : {0, 1}) of_block[scales->values.letters().end()[side - 2]] /= scales->block[side];
    return scales->values.at(of_block).real();
  }

  static HeldOperand operand_of(const Labelled& values, const std::optional<BlockScales>& scales) {
    if (!scales) return values.view();
    return Scaled{values.view(), scales->values.view(), scales->block};
  }

  [[nodiscard]] Value finished(const LetterIndex& index, Value sum) const {
    Value value = options_.alpha * sum;
    if (addend_ != nullptr) value += options_.beta.value_or(1) * addend_->at(index);
    if (bias_) value += bias_->at(index);
    return options_.activation == Activation::relu ? std::max(value.real(), 0.0) : value;
  }

  [[nodiscard]] std::string subscripts() const { return letters_.a + "," + letters_.b + "->" + letters_.d; }

  [[nodiscard]] EinsumOptions einsum_options() const {
    return {.c = options_.c,
            .alpha = options_.alpha,
            .beta = options_.beta,
            .workspace = options_.workspace,
            .kernel = options_.kernel,
            .max_threads = options_.max_threads,
            .max_sms = options_.max_sms};
  }

  [[nodiscard]] std::vector<Candidate> candidates() const {
    return is_matmul_ ? gemm_candidates(operand_of(a_, a_scales_), operand_of(b_, b_scales_), d_.view(), options_)
                      : einsum_candidates(subscripts(), a_.view(), b_.view(), d_.view(), einsum_options());
  }

  testing::AssertionResult call(const std::vector<Value>& expected) {
    const std::vector<std::byte> before = d_.parts.bytes();
    try {
      if (!is_matmul_) {
        einsum(subscripts(), a_.view(), b_.view(), d_.view(), einsum_options());
      } else if (random_.one_in(3)) {
        GemmPlan(operand_of(a_, a_scales_), operand_of(b_, b_scales_), d_.view(), options_).run();
      } else {
        gemm(operand_of(a_, a_scales_), operand_of(b_, b_scales_), d_.view(), options_);
      }
    } catch (const Error& error) {
      d_.parts.download();
      // A real `gemm` has one K, so it never needs a copy.
      const bool may_need_copies = !is_matmul_ || (is_complex(types_[0]) && is_complex(types_[1]));
      const bool lacks_room = options_.kernel.empty() && options_.workspace &&
                              std::string_view(error.what()).find("copies need") != std::string_view::npos;
      if (may_need_copies && lacks_room && d_.parts.bytes() == before) return testing::AssertionSuccess();
      return testing::AssertionFailure() << error.what();
    }
    return d_.holds(expected);
  }

  [[nodiscard]] std::string description() const {
    std::string text = "\nin " + std::string(is_matmul_ ? "gemm " : "einsum ") + subscripts() + " " + options_.kernel;
    for (const Labelled* array : {&a_, &b_, &d_, addend_}) {
      if (array == nullptr) continue;
      const View& view = array->view();
      text +=
          "\n  " + to_string(view.shape()) + " " + name_of(view.dtype()) + " with strides " + to_string(view.strides());
    }
    return text;
  }

  Random random_;
  bool is_matmul_;
  Letters letters_;
  std::array<DType, 3> types_;
  LetterIndex extents_;
  Labelled a_;
  Labelled b_;
  Labelled d_;
  std::optional<Labelled> c_;
  const Labelled* addend_ = nullptr;  // `c_` or `d_`.
  std::optional<Labelled> bias_;
  std::optional<BlockScales> a_scales_;
  std::optional<BlockScales> b_scales_;
  GemmOptions options_;
};

TEST_F(ContractionDifferential, RandomCallsAreRightInEveryElement) {
  int failures = 0;
  for (const std::int64_t number : fuzz_cases(simulated() ? 300 : 3000)) {
    const testing::AssertionResult result = RandomCall(number).run();
    EXPECT_TRUE(result) << "case " << number;
    if (!result && ++failures == 5) break;
  }
}

}  // namespace
}  // namespace estoc::test
