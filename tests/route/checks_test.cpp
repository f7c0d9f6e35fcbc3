// What `route` refuses, and the calls that have nothing to do.
#include "support/array.hpp"
#include "support/errors.hpp"

namespace estoc::test {
namespace {

class RouteChecks : public DeviceTest {
 protected:
  static View unread(DType type, const Dims& shape) { return {static_cast<void*>(nullptr), type, shape, device()}; }
};

TEST_F(RouteChecks, ErrorsNameTheArgumentAndLeaveTheOutputs) {
  const Array logits(DType::f32, {3, 8});
  const Array other(DType::f32, {7});
  const Array whole(DType::s32, {8});
  const Array few(DType::f32, {3, 2});
  const Array many(DType::f16, {3, most_experts + 1});
  Array ids(DType::s32, {3, 4});
  Array weights(DType::f32, {3, 4});
  const View x = logits.view();
  const View i = ids.view();
  const View w = weights.view();
  const auto refuses = [&](std::string_view text, const View& from, const View& to_ids, const View& to_weights,
                           const RouteOptions& options = {}, Error::Kind kind = Error::Kind::value) {
    EXPECT_TRUE(throws(kind, {"route: ", text}, [&] { route(from, to_ids, to_weights, options); }));
  };
  refuses("logits is a vector of 7, but it must be [T, E]", other.view(), i, w);
  refuses("logits is 3x8193, but a call has at most 8192 experts", many.view(), i, w);
  refuses("ids is a vector of 8, but it must be [T, k], where T is 3", x, whole.view(), w);
  refuses("weights is 3x2, but it must be [T, k], which is 3x4", x, i, few.view());
  refuses("k is 4, but there are only 2 experts", few.view(), i, w);
  refuses("logits is s32", i, i, w, {}, Error::Kind::type);
  refuses("ids is f32", x, w, w, {}, Error::Kind::type);
  refuses("weights is s32", x, i, i, {}, Error::Kind::type);
  refuses("weights at ", w, i, w);
  refuses("bias is a vector of 7, but it must be [E], which is 8", x, i, w, {.bias = other.view()});
  refuses("scale is -1e+39, but it must be finite", x, i, w, {.scale = -1e39});
  refuses("bias is s32", x, i, w, {.bias = whole.view()}, Error::Kind::type);
  refuses("groups is (0, 0), but their count must be from 1 to 1024", x, i, w, {.groups = {{0, 0}}});
  refuses("groups is (3, 2), but their count must divide the 8 experts", x, i, w, {.groups = {{3, 2}}});
  refuses("groups is (2, 3), but from 1 to 2 of them must be kept", x, i, w, {.groups = {{2, 3}}});
  refuses("groups is (4, 1), but those kept hold 2 experts, and k is 4", x, i, w, {.groups = {{4, 1}}});
  refuses("score is 2", x, i, w, {.score = static_cast<RouteScore>(2)});
  refuses("max_sms is -1", x, i, w, {.max_sms = -1});
  refuses("kernel is \"reference_gemm_cpu\", which is not a router", x, i, w, {.kernel = "reference_gemm_cpu"});
  EXPECT_TRUE(holds_within(ids, [](Index) { return unwritten; }));
  EXPECT_TRUE(holds_within(weights, [](Index) { return unwritten; }));
}

TEST_F(RouteChecks, NoTokensOrNoSlotsNeedNoMemory) {
  EXPECT_NO_THROW(route(unread(DType::bf16, {0, 8}), unread(DType::s32, {0, 2}), unread(DType::f32, {0, 2})));
  EXPECT_NO_THROW(route(unread(DType::bf16, {5, 0}), unread(DType::s32, {5, 0}), unread(DType::f32, {5, 0})));
}

TEST_F(RouteChecks, TheReferenceIsTheLastCandidate) {
  const Array logits(DType::bf16, {3, 8});
  const Array ids(DType::s64, {3, 2});
  const Array weights(DType::f32, {3, 2});
  const std::vector<Candidate> all = route_candidates(logits.view(), ids.view(), weights.view());
  ASSERT_EQ(all.size(), 2);
  EXPECT_EQ(all[0].name, on_gpu() ? "sm80_route" : "cpu_route");
  EXPECT_EQ(all[1].name, on_gpu() ? "reference_route_cuda" : "reference_route_cpu");
}

}  // namespace
}  // namespace estoc::test
