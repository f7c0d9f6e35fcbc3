// Every path with one operand whose lines are so far apart that the last starts past 2^31 elements. The memory between
// them is never touched, so the host needs only the addresses.
#include <optional>
#include <set>

#include "gemm/entry_problems.hpp"
#include "quantize/quantize_case.hpp"
#include "support/memory.hpp"

namespace estoc::test {
namespace {

using enum DType;

constexpr std::int64_t far = std::int64_t{1} << 31;

/// A copy of an array with its batches, or else its lines, spread over `arena`.
class Spread {
 public:
  Spread(const Array& array, Buffer& arena) : arena_(arena), host_(array.host_view()), view_(host_) {
    const Dims& shape = host_.shape();
    Dims strides = host_.strides();
    axis_ = shape.size() == 2 && strides[0] == 1 ? 1 : 0;
    strides[axis_] = (far / (shape[axis_] - 1) / 128 + 1) * 128;
    view_ = {arena.data(), array.type(), shape, strides, device()};
    for_each_piece(
        [&](std::byte* host, std::size_t bytes, std::size_t offset) { arena_.copy_from_host(host, bytes, offset); });
  }

  [[nodiscard]] const View& view() const { return view_; }

  void gather_into(Array& array) const {
    for_each_piece(
        [&](std::byte* host, std::size_t bytes, std::size_t offset) { arena_.copy_to_host(host, bytes, offset); });
    array.upload();
  }

 private:
  template <class Copy>
  void for_each_piece(Copy copy) const {
    const int size = size_of(host_.dtype());
    std::int64_t span = 1;
    for (int axis = 0; axis < host_.rank(); ++axis)
      span += axis == axis_ ? 0 : (host_.shape()[axis] - 1) * host_.strides()[axis];
    for (std::int64_t i = 0; i < host_.shape()[axis_]; ++i) {
      copy(static_cast<std::byte*>(host_.data()) + i * host_.strides()[axis_] * size, span * size,
           i * view_.strides()[axis_] * size);
    }
  }

  Buffer& arena_;
  View host_;
  View view_;
  int axis_ = 0;
};

/// An operand with other values, and the same scales if it has any.
class Moved {
 public:
  Moved(Operand operand, const View& values)
      : scaled_(operand.scaled() != nullptr), as_scaled_(scaled_ ? *operand.scaled() : Scaled{values, values}) {
    as_scaled_.data = values;
  }

  [[nodiscard]] Operand operand() const { return scaled_ ? Operand(as_scaled_) : Operand(as_scaled_.data); }

 private:
  bool scaled_;
  Scaled as_scaled_;
};

class FarOffsets : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (IsSkipped()) return;
    if (memory_bytes() < 10 * gigabyte) GTEST_SKIP() << "it needs 10 GB";
    widest = memory_bytes() < 20 * gigabyte ? 4 : 8;
    arena = Buffer(device(), (far + (1 << 20)) * widest);
  }

  /// Spreads A, B or D, and runs each entry that has not yet been `tried` and still takes the problem.
  void expect_product(GemmCase& problem, int which, std::set<std::string>& tried) {
    std::vector<std::string> entries;
    for (const std::string& schedule : problem.schedules()) {
      if (!tried.contains(schedule.substr(0, schedule.find('/')))) entries.push_back(schedule);
    }
    Array& moved = *std::array{&problem.a.values, &problem.b.values, &problem.d}.at(which);
    // The library lays a prepacked weight out for itself, and `Spread` moves whole bytes.
    const FactorSpec& weight = problem.spec.factors.b;
    if (which == 1 && (weight.prepacked || weight.sparse || is_sub_byte(weight.type))) return;
    if (size_of(moved.type()) > widest) return;
    std::optional<Spread> spread;
    for (const std::string& schedule : entries) {
      const std::string entry = schedule.substr(0, schedule.find('/'));
      if (!tried.insert(entry).second) continue;
      problem.reset_output();
      if (!spread || which == 2) spread.emplace(moved, arena);
      std::array operands{problem.a.operand(), problem.b.operand(), problem.output()};
      const Moved far_operand(operands.at(which), spread->view());
      operands.at(which) = far_operand.operand();
      try {
        problem.call(operands[0], operands[1], operands[2], problem.options(schedule));
      } catch (const Error& error) {
        if (error.kind() != Error::Kind::unsupported || is_reference(entry)) throw;
        continue;
      }
      if (which == 2) spread->gather_into(problem.d);
      ASSERT_TRUE(problem.check()) << "\n  by " << schedule << ", with operand " << which << " spread";
    }
  }

  int widest = 0;
  Buffer arena;
};

TEST_F(FarOffsets, InEveryFormOfEveryGemm) {
  for (const Form& form : forms()) {
    std::array<std::set<std::string>, 3> tried;
    for (const Factors& factors : form.families) {
      GemmSpec spec = form.variants[0];
      // The last row is in a group, and few lines make few copies.
      if (spec.shares_rows()) spec = grouped(spec, GroupKind::ends, {3, 0, 18});
      if (!spec.groups || spec.along_k()) spec.m = 24;
      GemmCase problem(with_factors(spec, factors));
      for (int which = 0; which < 3; ++which) expect_product(problem, which, tried.at(which));
      ASSERT_FALSE(HasFailure());
    }
    EXPECT_GT(tried[0].size(), 1) << form.name;
  }
}

TEST_F(FarOffsets, InMaskedGroupsAndLists) {
  for (const Factors& factors : {blockwise_factors(), plain_factors(bf16, bf16)}) {
    GemmCase masked(grouped({.n = 72, .k = 144, .factors = factors}, GroupKind::counts, {2, 0, 19}, 1));
    for (int which = 0; which < 3; ++which) {
      std::set<std::string> tried;
      expect_product(masked, which, tried);
    }

    GemmCase near({24, 72, 144, factors});
    GemmCase distant({24, 72, 144, factors});
    const Spread d(distant.d, arena);
    gemm_list(std::array{GemmItem{near.a.operand(), near.b.operand(), near.output()},
                         GemmItem{distant.a.operand(), distant.b.operand(), d.view()}});
    d.gather_into(distant.d);
    EXPECT_TRUE(near.check());
    EXPECT_TRUE(distant.check());
  }
}

TEST_F(FarOffsets, InQuantisersAndBack) {
  const QuantizeSpec specs[] = {
      {.shape = {3, 20, 256}, .options = {.swiglu = true}, .groups = groups_of(GroupKind::counts, {2, 0, 20})},
      {{144, 144}, in_blocks_of(128, 128)},
      {{144, 144}, in_blocks_of(128, 1, e4m3, by_columns)}};
  for (const QuantizeSpec& spec : specs) {
    QuantizeCase problem(spec);
    ASSERT_TRUE(problem.run());
    Array& codes = problem.out.values;
    const std::vector<std::byte> right = codes.bytes();
    const Operand out = problem.out.operand();

    codes.poison();
    quantize(Spread(problem.x, arena).view(), *out.scaled(), problem.spec.options);
    codes.download();
    EXPECT_TRUE(codes.bytes() == right);

    codes.poison();
    const Spread far_codes(codes, arena);
    const Moved far_out(out, far_codes.view());
    quantize(problem.x.view(), *far_out.operand().scaled(), problem.spec.options);
    far_codes.gather_into(codes);
    EXPECT_TRUE(codes.bytes() == right);

    if (spec.groups) continue;
    Array wide(f32, spec.shape);
    dequantize(*far_out.operand().scaled(), wide.view());
    EXPECT_TRUE(holds(wide, [&](Index at) { return problem.out.value(at); }));
  }
}

}  // namespace
}  // namespace estoc::test
