// What is copied and what is not, the calls around a contraction, and its errors.
#include <gmock/gmock.h>

#include <estoc/mdspan.hpp>

#include "contraction/labelled.hpp"
#include "support/errors.hpp"

namespace estoc::test {
namespace {

using enum DType;
using Kind = Error::Kind;

static_assert(size_of(c64) == 8 && size_of(c128) == 16 && !is_floating(c64) &&
              detail::dtype_of<std::complex<double>>() == c128);

class Contraction : public DeviceTest {
 protected:
  Labelled input(const std::string& letters, const Dims& shape, DType type = f32, const Placement& placement = {}) {
    Labelled array(letters, type, shape, placement);
    array.fill(random_);
    return array;
  }

  static std::string subscripts_of(const Labelled& a, const Labelled& b, const Labelled& out) {
    return a.letters() + "," + b.letters() + "->" + out.letters();
  }

  /// The reference takes no scratch memory of its own, so all that its candidate needs is for copies.
  static std::string reference() { return on_gpu() ? "reference_gemm_cuda" : "reference_gemm_cpu"; }

  /// Checks the result, and returns the bytes of the copies.
  static std::size_t bytes_copied(const Labelled& a, const Labelled& b, Labelled out) {
    const std::string subscripts = subscripts_of(a, b, out);
    einsum(subscripts, a.view(), b.view(), out.view());
    EXPECT_TRUE(out.holds(contracted(a, b, out))) << subscripts;
    const std::vector<Candidate> all = einsum_candidates(subscripts, a.view(), b.view(), out.view());
    return all.at(std::ranges::find(all, reference(), &Candidate::name) - all.begin()).workspace_bytes;
  }

  /// The GEMM that a call folds into, as a tuning table spells it.
  static std::string folded(const Labelled& a, const Labelled& b, const Labelled& out) {
    TuningTable table;
    table.record_einsum(subscripts_of(a, b, out), a.view(), b.view(), out.view(), {.kernel = reference()}, 1);
    return table.text();
  }

  static void refused(Kind kind, std::initializer_list<std::string_view> parts, Labelled& out,
                      const std::function<void()>& call) {
    const std::vector<std::byte> before = out.parts.bytes();
    EXPECT_TRUE(throws(kind, parts, call));
    out.parts.download();
    EXPECT_TRUE(out.parts.bytes() == before);
  }

 private:
  Random random_{1};
};

TEST_F(Contraction, AxesThatMergeAreOneGemmWithNoCopy) {
  const Labelled queries = input("bhqd", {2, 3, 5, 8});
  const Labelled keys = input("bkd", {2, 7, 8});
  EXPECT_EQ(bytes_copied(queries, keys, {"bhqk", f32, {2, 3, 5, 7}}), 0);
  EXPECT_THAT(folded(queries, keys, {"bhqk", f32, {2, 3, 5, 7}}),
              testing::AllOf(testing::HasSubstr("15x7x8"), testing::HasSubstr("batches=2")));
  EXPECT_EQ(bytes_copied(input("ijm", {3, 4, 5}), input("nij", {6, 3, 4}), {"nm", f32, {6, 5}}), 0);
  EXPECT_EQ(bytes_copied(input("iik", {4, 4, 6}), input("kn", {6, 5}), {"in", f32, {4, 5}}), 0);
  EXPECT_EQ(bytes_copied(input("mk", {4, 6}), input("kn", {6, 5}, c64), {"mn", c64, {4, 5}}), 0);
}

TEST_F(Contraction, OnlyTheSmallerOperandIsCopiedToMergeK) {
  const Labelled large = input("mij", {40, 8, 8});
  const Labelled small = input("jin", {8, 8, 2});
  EXPECT_EQ(bytes_copied(large, small, {"mn", f32, {40, 2}}), 8 * 8 * 2 * 4);
  EXPECT_EQ(bytes_copied(small, large, {"mn", f32, {40, 2}}), 8 * 8 * 2 * 4);
}

TEST_F(Contraction, OnlyOneSmallComplexArrayIsExpanded) {
  EXPECT_EQ(bytes_copied(input("km", {300, 4}, c64), input("kn", {300, 8}, c64), {"mn", c64, {4, 8}}), 2 * 4 * 8 * 8);
  EXPECT_EQ(bytes_copied(input("k", {48}, c64), input("kn", {48, 64}, c64), {"n", c64, {64}}), 2 * 64 * 8);
  EXPECT_EQ(bytes_copied(input("mk", {64, 32}, c64), input("k", {32}, c64), {"m", c64, {64}}), 2 * 32 * 8);
  EXPECT_EQ(bytes_copied(input("k", {32}, c64), input("nk", {64, 32}, c64), {"n", c64, {64}}), 2 * 32 * 8);
}

TEST_F(Contraction, AnAxisOfOneOperandIsSummedBeforeTheProduct) {
  EXPECT_THAT(folded(input("mki", {4, 6, 100}), input("jkn", {50, 6, 5}), {"mn", f32, {4, 5}}),
              testing::HasSubstr("4x5x6"));
}

TEST_F(Contraction, ASumBeforeTheProductIsNotRoundedToItsOperandsType) {
  Labelled terms("i", bf16, {257});
  for (std::size_t term = 0; term < 257; ++term) terms.parts.set(term, 1);
  terms.parts.upload();
  Labelled one("", bf16, {});
  one.parts.set(0, 1);
  one.parts.upload();
  for (const DType type : {f32, f64}) {
    Labelled out("", type, {});
    einsum("i,->", terms.view(), one.view(), out.view());
    EXPECT_TRUE(out.holds({257}));
  }
}

TEST_F(Contraction, ACopyMayHaveMoreAxesThanAView) {
  // Integers are summed inside the product, so A's copy has B's axes too.
  const Dims twos{2, 2, 2, 2, 2, 2, 2};
  const Placement apart{Dims{729, 243, 81, 27, 9, 3, 1}};
  EXPECT_GT(bytes_copied(input("abcdefg", twos, s8, apart), input("hijklmn", twos, s8, apart), {"a", s32, {2}}), 0);
}

TEST_F(Contraction, SwigluAndAnFp8OutputTakeAnyBatchAxes) {
  const Labelled a = input("pqmk", {2, 3, 4, 16}, bf16, {Dims{64, 128, 16, 1}});
  const Labelled b = input("qkn", {3, 16, 280}, bf16);
  const GemmOptions options{.alpha = 0.25, .activation = Activation::swiglu, .kernel = reference()};
  std::array<std::vector<std::byte>, 2> results;
  for (const bool whole : {true, false}) {
    Labelled codes("pqmn", e4m3, {2, 3, 4, 140});
    Labelled scales("pqmn", f32, {2, 3, 4, 2});
    if (whole) gemm(a.view(), b.view(), Scaled{codes.view(), scales.view(), {1, 128}}, options);
    for (std::int64_t p = 0; !whole && p < 2; ++p) {
      const auto part = [&](const Labelled& array) {
        const View one = array.view().slice(0, p, p + 1);
        const auto inner = [](const Dims& dims) { return Dims{dims[1], dims[2], dims[3]}; };
        return View(one.data(), one.dtype(), inner(one.shape()), inner(one.strides()), one.device());
      };
      gemm(part(a), b.view(), Scaled{part(codes), part(scales), {1, 128}}, options);
    }
    for (Labelled* output : {&codes, &scales}) {
      output->parts.download();
      results[whole].insert(results[whole].end(), output->parts.bytes().begin(), output->parts.bytes().end());
    }
  }
  EXPECT_TRUE(results[0] == results[1]);
}

TEST_F(Contraction, ABatchInvariantComplexRowDoesNotDependOnM) {
  Labelled a("mk", c64, {70, 40});
  Labelled b("kn", c64, {40, 9}, {Dims{1, 40}});
  Random random(2);
  for (Labelled* operand : {&a, &b}) {
    for (std::size_t part = 0; part < operand->parts.size(); ++part) operand->parts.set(part, random.uniform(-1, 1));
    operand->parts.upload();
  }
  Labelled all("mn", c64, {70, 9});
  Labelled first("mn", c64, {1, 9});
  gemm(a.view(), b.view(), all.view(), {.batch_invariant = true});
  gemm(a.view().slice(0, 0, 1), b.view(), first.view(), {.batch_invariant = true});
  all.parts.download();
  first.parts.download();
  for (std::size_t part = 0; part < first.parts.size(); ++part) EXPECT_EQ(first.parts.get(part), all.parts.get(part));
}

TEST_F(Contraction, ATuningTableChoosesTheGemm) {
  const Labelled a = input("pqmk", {2, 3, 4, 6});
  const Labelled b = input("k", {6});
  const Labelled d("pqm", f32, {2, 3, 4});
  TuningTable table;
  EXPECT_NE(GemmPlan(a.view(), b.view(), d.view(), {.tuning = &table}).choice().name, reference());
  table.record(a.view(), b.view(), d.view(), {.kernel = reference()}, 1);
  EXPECT_EQ(GemmPlan(a.view(), b.view(), d.view(), {.tuning = &table}).choice().name, reference());
  EXPECT_EQ(einsum_candidates("...k,k", a.view(), b.view(), d.view(), {.tuning = &table}).at(0).name, reference());
}

TEST_F(Contraction, ScratchMemoryIsOneAllocationBeforeAnyWork) {
  struct Counting final : Allocator {
    void* allocate(std::size_t bytes, Device where, Stream /*stream*/) override {
      return ++requests == 1 ? nullptr : (memory = Buffer(where, bytes)).data();
    }
    void release(void* /*data*/, Stream /*stream*/) noexcept override { ++releases; }
    Buffer memory;
    int requests = 0;
    int releases = 0;
  } allocator;
  const Labelled a = input("mij", {5, 3, 4}, c64);
  const Labelled b = input("njix", {6, 4, 3, 2}, c64);
  Labelled out("nm", c64, {6, 5});
  const auto call = [&] { einsum("mij,njix->nm", a.view(), b.view(), out.view(), {.allocator = &allocator}); };
  refused(Kind::device, {"einsum: ", "out of memory"}, out, call);
  call();
  EXPECT_TRUE(out.holds(contracted(a, b, out)));
  EXPECT_EQ(allocator.requests, 2);
  EXPECT_EQ(allocator.releases, 1);
}

TEST(EinsumLabels, SpellOutWhatTheSubscriptsLeaveUnsaid) {
  const auto spelled = [](std::string_view subscripts, int rank_a, int rank_b) {
    const EinsumLabels labels = einsum_labels(subscripts, rank_a, rank_b);
    return labels.a + "," + labels.b + "->" + labels.out;
  };
  EXPECT_EQ(spelled("zj, jB", 2, 2), "zj,jB->Bz");
  EXPECT_EQ(spelled("ii,j", 2, 1), "ii,j->j");
  EXPECT_EQ(spelled("...Aj,j...", 4, 2), "BCAj,jC->BCA");
  EXPECT_EQ(spelled("i...,...->i...", 2, 0), "iA,->iA");
  EXPECT_EQ(spelled(",", 0, 0), ",->");
}

TEST_F(Contraction, BadSubscriptsAreNamed) {
  const Labelled a = input("mk", {4, 6});
  const Labelled b = input("kn", {6, 5});
  Labelled out("mn", f32, {4, 5});
  for (const auto& [subscripts, rule] : std::initializer_list<std::pair<std::string_view, std::string_view>>{
           {"mk->m", "is \"mk->m\", but it must name 2 operands, not 1"},
           {"mk,kn,n->m", "2 operands, not 3"},
           {"m1,1n->mn", "\"m1\" must be only letters"},
           {"m..,kn->mn", "\"m..\" must be only letters"},
           {"mk,kn->m->n", "\"m->n\" must be only letters"},
           {"...m...,kn", "with at most one \"...\""},
           {"mkj,kn->mn", "it names 3 axes of a, which has 2"},
           {"mk,k->m", "it names 1 axes of b, which has 2"},
           {"mk,kn->mm", "the output must not repeat m"},
           {"mk,kn->mx", "the output's x must be in an operand"},
           {"...k,kn->n", "the output must have \"...\" too"},
           {"mm,kn->mn", "a is 4x6, but its axes 0 and 1 are both m"},
           {"mk,nk->mn", "a is 4x6 and b is 6x5, but \"mk,nk->mn\" pairs axis 1 of a with axis 1 of b"},
           {"mk,kn->nm", "out is 4x5, but \"mk,kn->nm\" of 4x6 and 6x5 is 5x4"}}) {
    refused(Kind::value, {"einsum: ", rule}, out,
            [&, text = subscripts] { einsum(text, a.view(), b.view(), out.view()); });
  }
  refused(Kind::value, {"the output would have 10 axes"}, out, [] { einsum_labels("abcde,fghij", 5, 5); });
  refused(Kind::value, {"einsum: b has -1 axes"}, out, [] { einsum_labels("...,...", 0, -1); });
}

TEST_F(Contraction, BadOperandsOfEinsumAreNamed) {
  const Labelled a = input("mij", {4, 2, 3});
  const Labelled b = input("jin", {3, 2, 5});
  Labelled out("mn", f32, {4, 5});
  const auto option_refused = [&](Kind kind, std::string_view rule, const EinsumOptions& options) {
    refused(kind, {"einsum: ", rule}, out, [&] { einsum("mij,jin->mn", a.view(), b.view(), out.view(), options); });
  };
  option_refused(Kind::value, "c is 4, but it must broadcast to out's shape, 4x5", {.c = input("m", {4}).view()});
  option_refused(Kind::type, "c is f16, but it must have out's type, f32", {.c = input("n", {5}, f16).view()});
  option_refused(Kind::value, "unless c is exactly out", {.c = out.view().slice(0, 0, 1)});
  option_refused(Kind::value, "beta is 2, but there is no c", {.beta = 2});
  option_refused(Kind::value, "workspace has 0 aligned bytes, but the call's copies need 256",
                 {.workspace = std::span<std::byte>()});
  option_refused(Kind::value, "kernel is \"fastest\", which is not a GEMM", {.kernel = "fastest"});
  option_refused(Kind::value, "max_sms is -1", {.max_sms = -1});
  refused(Kind::value, {"einsum: out at", "overlaps a at"}, out,
          [&] { einsum("mn,mn->mn", out.view(), out.view(), out.view()); });
  const View endless(a.view().data(), f32, {std::int64_t{1} << 40}, {0}, device());
  refused(Kind::value, {"a sum has at most 2^56 terms"}, out, [&] { einsum("i,j->", endless, endless, out.view()); });
}

TEST_F(Contraction, BadOperandsOfGemmAreNamed) {
  const Labelled a = input("pqmk", {2, 3, 4, 6});
  const Labelled b = input("kn", {6, 5});
  const Labelled vector = input("k", {6});
  Labelled d("pqmn", f32, {2, 3, 4, 5});
  const auto gemm_refused = [&](Kind kind, std::string_view rule, Operand left, Operand right,
                                const GemmOptions& options = {}) {
    refused(kind, {"gemm: ", rule}, d, [&] { gemm(left, right, d.view(), options); });
  };
  gemm_refused(Kind::value, "a is 2x3x4x6 and b is 5, but b must have as many rows", a.view(), input("n", {5}).view());
  gemm_refused(Kind::value, "d is 2x3x4x5, but for the product of 2x3x4x6 and 6 it must be 2x3x4x4", a.view(),
               vector.view());
  gemm_refused(Kind::value, "b is 2x6x5 and d is 2x3x4x5, but the batch", a.view(), input("qkn", {2, 6, 5}).view());
  gemm_refused(Kind::value, "a is 6, but it must have at least 2 axes, since it has scales",
               Scaled{vector.view(), vector.view(), {1, 1}}, b.view());
  gemm_refused(Kind::value, "a.scales is 2x1x1 and a is 2x3x4x6",
               Scaled{a.view(), input("qmk", {2, 1, 1}).view(), {4, 6}}, b.view());
  gemm_refused(Kind::value, "c is 3x1x1x1, but it must broadcast to d's shape, 2x3x4x5", a.view(), b.view(),
               {.c = input("pqmn", {3, 1, 1, 1}).view()});
  gemm_refused(Kind::value, "unless c is exactly d", a.view(), b.view(), {.c = d.view().slice(0, 0, 1)});
  gemm_refused(Kind::type, "d is f32, but with a complex operand it must be c64 or c128", a.view(),
               input("kn", {6, 5}, c64).view());
}

TEST_F(Contraction, WhatAComplexProductLacksIsNamed) {
  const Labelled a = input("mk", {4, 6}, c64);
  const Labelled real = input("kn", {6, 6});
  Labelled d("mn", c64, {4, 6});
  const auto gemm_refused = [&](Kind kind, std::string_view rule, Operand left, Operand right,
                                const GemmOptions& options = {}) {
    refused(kind, {"gemm: ", rule}, d, [&] { gemm(left, right, d.view(), options); });
  };
  gemm_refused(Kind::type, "d is c64, but it must be f64", real.view().slice(0, 0, 4), real.view());
  gemm_refused(Kind::type, "b is s8, but it must be c128, c64", a.view(), input("kn", {6, 6}, s8).view());
  gemm_refused(Kind::type, "there are scales", a.view(), Scaled{real.view(), real.view(), {1, 1}});
  gemm_refused(Kind::type, "there is a bias", a.view(), real.view(), {.bias = input("n", {6}).view()});
  gemm_refused(Kind::value, "activation is relu, but with a complex", a.view(), real.view(),
               {.activation = Activation::relu});
  refused(Kind::type, {"gemm_list: items[0].a is c64"}, d, [&] {
    gemm_list(std::array{GemmItem{a.view(), real.view(), d.view()}});
  });
  refused(Kind::type, {"reduce: x is c64"}, d, [&] { reduce(a.view(), Reduction::sum, d.view(), {.axes = Dims{}}); });
}

}  // namespace
}  // namespace estoc::test
