// The benchmark's attention: its names, its pages, and its check, given calls that go wrong on purpose.
#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "bench/attention_operands.hpp"
#include "bench/named_attention.hpp"

namespace estoc::cli {
namespace {

using testing::HasSubstr;

TEST(AttentionNames, GiveTheLengthsOfEachSequence) {
  using Pairs = std::vector<std::pair<std::int64_t, std::int64_t>>;
  const auto lengths = [](std::string_view name) {
    Pairs pairs;
    for (const auto& [queries, keys] : named_attention_shape(name).sequences) pairs.emplace_back(queries, keys);
    return pairs;
  };
  EXPECT_EQ(lengths("2x9x4/2x8/8:causal"), Pairs(2, {9, 9}));
  EXPECT_EQ(lengths("2x9x4/2x8/8:e4m3"), Pairs(2, {1, 9}));
  EXPECT_EQ(lengths("3x10x4/2x8/8:ragged"), (Pairs{{1, 3}, {1, 6}, {1, 10}}));
  EXPECT_EQ(lengths("f16:speculative:e4m3"), Pairs(32, {4, 4096}));
  Pairs chunk(64, {1, 2048});
  chunk.front() = {1024, 8192};
  EXPECT_EQ(lengths("chunk-and-decodes"), chunk);
  // The squares of 1 to 12 add up to 650.
  EXPECT_EQ(named_attention_shape("prompts").load().operations, 4.0 * 128 * 32 * 650 * (200 * 208 - 200 * 200 / 2.0));
}

TEST(AttentionPages, AreShuffledAndEachKeyHasASlotOfItsOwn) {
  const AttentionShape shape = named_attention_shape("4x200x4/2x8/8:ragged");
  const KeyPages pages(shape);
  EXPECT_EQ(pages.size, 16);
  EXPECT_EQ(pages.count, 4 + 7 + 10 + 13);
  std::set<std::int64_t> slots;
  for (std::int64_t sequence = 0; sequence < 4; ++sequence) {
    for (std::int64_t key = 0; key < shape.sequences[sequence].keys; ++key) slots.insert(pages.token(sequence, key));
  }
  EXPECT_EQ(slots.size(), 50 + 100 + 150 + 200);
  EXPECT_LT(*slots.rbegin(), pages.count * pages.size);
  EXPECT_FALSE(std::is_sorted(pages.table.end() - 13, pages.table.end()));
  EXPECT_EQ(KeyPages(named_attention_shape("1x200x4/1x576/512:decode")).size, 64);
}

class AttentionCheck : public testing::TestWithParam<Device> {
 protected:
  using Change = std::function<void(AttentionArguments&)>;

  void SetUp() override {
    if (GetParam().kind == Device::Kind::cuda && gpu_count() == 0) GTEST_SKIP() << "there is no GPU";
    device_ = make_bench_device(GetParam());
  }

  /// Why the check fails after `run` has had the operands.
  std::string failure(const AttentionShape& shape, const Change& run = &AttentionArguments::run) {
    device_->give_back_all();
    const AttentionOperands operands(*device_, shape);
    Provider provider;
    operands.judge(provider);
    provider.poison();
    AttentionArguments given = operands[0];
    run(given);
    return provider.check().failure;
  }

  static Change after(const Change& change) {
    return [change](AttentionArguments& given) {
      change(given);
      given.run();
    };
  }

  std::unique_ptr<BenchDevice> device_;
};

TEST_P(AttentionCheck, PassesRightResultsAndCatchesAScaleThatIsALittleOff) {
  std::vector<AttentionShape> shapes;
  for (const std::string_view name : {"2x150x4/2x24/16", "f16:1x150x2/2x32/32:causal", "f32:1x1x1/1x8/8:backward",
                                      "3x100x4/2x32/32:ragged:e4m3", "2x70x4/1x576/512:decode", "prompts"}) {
    shapes.push_back(named_attention_shape(name));
  }
  shapes.back().sequences = {{5, 40}, {1, 17}, {9, 9}};
  for (const AttentionShape& shape : shapes) {
    EXPECT_EQ(failure(shape), "");
    if (shape.sequences.front().keys == 1) continue;
    const double scale = 1.02 / std::sqrt(shape.head_size);
    EXPECT_THAT(failure(shape, after([=](AttentionArguments& given) { given.options.scale = scale; })),
                HasSubstr("elements are wrong"));
  }
}

TEST_P(AttentionCheck, CatchesOnePageMissingFromALongCache) {
  const auto shortened = after([&](AttentionArguments& given) {
    const std::int32_t length = 16384 - 16;
    given.options.k_lengths = device_->upload(&length, DType::s32, {1});
  });
  const AttentionShape shape = named_attention_shape("1x16384x2/1x32/32:decode");
  EXPECT_EQ(failure(shape), "");
  EXPECT_THAT(failure(shape, shortened), HasSubstr("in token 0, head 0 of o, "));
}

TEST_P(AttentionCheck, CatchesEachGradientAlone) {
  for (const std::string_view name : {"2x90x4/2x24/16:backward", "f16:2x90x4/2x24/16:causal:backward"}) {
    const AttentionShape shape = named_attention_shape(name);
    EXPECT_EQ(failure(shape), "");
    for (const auto& [label, gradient] :
         {std::pair{"dq", &AttentionGradients::q}, std::pair{"dk", &AttentionGradients::k},
          std::pair{"dv", &AttentionGradients::v}}) {
      // The second call has a window that hides a few keys, and only one of its gradients is kept.
      const auto spoiled = [&, kept = gradient](AttentionArguments& given) {
        given.run();
        const AttentionArguments other = AttentionOperands(*device_, shape)[0];
        const View target = given.gradients.value().*kept;
        given.gradients = other.gradients;
        given.gradients.value().*kept = target;
        given.options.window.left = 80;
        given.run();
      };
      EXPECT_THAT(failure(shape, spoiled), HasSubstr(std::string(" of ") + label + ", "));
    }
  }
}

TEST_P(AttentionCheck, CatchesAnUnwrittenElementInAnyRowAndAWritePastTheEnd) {
  const auto failure_with = [&](std::int64_t element, std::uint16_t bits) {
    return failure(named_attention_shape("1x300x4/4x8/8"), [&](const AttentionArguments& given) {
      given.run();
      device_->copy(static_cast<std::uint16_t*>(given.o.data()) + element, &bits, sizeof(bits));
      device_->wait();
    });
  };
  constexpr std::int64_t elements = 300 * 4 * 8;
  EXPECT_THAT(failure_with(elements - 1, 0xffff), HasSubstr("in token 299, head 3 of o, 1 of 8 elements are wrong"));
  EXPECT_THAT(failure_with(8, 0xffff), HasSubstr("need only be finite, 1 of 9600 elements are wrong"));
  EXPECT_THAT(failure_with(elements, 0), HasSubstr("it wrote past the output"));
}

TEST_P(AttentionCheck, LatentValuesAreAViewOfTheKeys) {
  const AttentionOperands operands(*device_, named_attention_shape("1x64x2/1x576/512:decode"));
  EXPECT_EQ(operands[0].v.data(), operands[0].k.data());
  EXPECT_EQ(operands[0].v.strides(), operands[0].k.strides());
  EXPECT_EQ(operands.load().bytes, 2 * (64 * 576 + 2 * (576 + 512)));
  EXPECT_EQ(operands.load().copies, device_->on_gpu() ? 64 : 1);
}

INSTANTIATE_TEST_SUITE_P(On, AttentionCheck, testing::Values(Device::cpu(), Device::cuda()),
                         [](const auto& instance) { return instance.index == 0 ? "cpu" : "cuda"; });

}  // namespace
}  // namespace estoc::cli
