// The names of numeric/ and layout/ in release 0.1.0. Add to this file, but never change what it says.
#include <estoc/layout/algebra.hpp>
#include <estoc/layout/at.hpp>
#include <estoc/layout/banks.hpp>
#include <estoc/layout/expression.hpp>
#include <estoc/layout/layout.hpp>
#include <estoc/layout/modes.hpp>
#include <estoc/layout/swizzle.hpp>
#include <estoc/layout/text.hpp>
#include <estoc/layout/tiler.hpp>
#include <estoc/layout/tuple.hpp>
#include <estoc/numeric/activate.hpp>
#include <estoc/numeric/arithmetic.hpp>
#include <estoc/numeric/fast_divisor.hpp>
#include <estoc/numeric/floats.hpp>
#include <estoc/numeric/fraction.hpp>
#include <estoc/numeric/packed.hpp>
#include <estoc/numeric/ratio.hpp>

#include "pins.hpp"

namespace estoc {
namespace {

using std::int64_t, std::string, std::uint32_t, std::uint8_t;

PIN_FUNCTION(activate<float>, float(Activation, float));
static_assert(min(1, 2L) == 1 && max(1, 2L) == 2 && ceil_div(7, 2) == 4 && round_up(7, 4) == 8 && gcd(4, 6) == 2);
static_assert(floor_log2(9) == 3 && is_power_of_two(8));
static_assert(FastDivisor<uint32_t>(3).divisor() == 3 && FastDivisor<uint32_t>(3).divide(7) == 2);
PIN_TYPE(Division<uint32_t>, FastDivisor<uint32_t>().divmod(7));
static_assert(Division<int>{1, 2}.quotient == 1 && Division<int>{1, 2}.remainder == 2);
static_assert(Fraction<>{}.numerator == 0 && Fraction<>{}.denominator == 1);
static_assert(lowest_terms(Fraction<>{4, 6}).numerator == 2 && Fraction<int>{4, 6}.denominator == 6);

template <class T, int Bits>
constexpr bool is_narrow_float = bits_of<T> ==
                                 Bits&& std::is_same_v<T, NarrowFloat<typename T::Format>>&&
                                     std::is_same_v<decltype(T::bits), typename T::Storage>&& requires(const T x) {
  T(1.0F), T(1.0), T(1), T(f16{}), T::from_bits(x.bits), static_cast<float>(x), static_cast<double>(x), -x;
  (x == x) && (x < x) && (x <= x) && (x > x) && (x >= x);
};
static_assert(is_narrow_float<tf32, 32> && is_narrow_float<f16, 16> && is_narrow_float<bf16, 16> &&
              is_narrow_float<e5m2, 8> && is_narrow_float<e4m3, 8> && is_narrow_float<e3m2, 6> &&
              is_narrow_float<e2m3, 6> && is_narrow_float<e2m1, 4> && is_narrow_float<e8m0, 8> && bits_of<int> == 32);
using E4m3Limits = Limits<e4m3>;
static_assert(E4m3Limits::digits == 4 && E4m3Limits::is_signed && !E4m3Limits::has_infinity && E4m3Limits::has_nan);
static_assert(E4m3Limits::lowest() == -E4m3Limits::max() && E4m3Limits::denorm_min() < E4m3Limits::min());
static_assert(E4m3Limits::epsilon() == e4m3(0.125) && E4m3Limits::nan() != E4m3Limits::nan());
PIN_TYPE(f16, Limits<f16>::infinity());
PIN_FUNCTION(pack_pair<bf16>, uint32_t(float, float));

PIN_FUNCTION(packed_bytes<e2m1>, int64_t(int64_t));
PIN_FUNCTION(load_packed<e2m1>, e2m1(const uint8_t*, int64_t));
PIN_FUNCTION(store_packed<e2m1>, void(uint8_t*, int64_t, e2m1));
using Nibbles = PackedArray<e2m1, 8>;
static_assert(Nibbles::size == 8 && sizeof(Nibbles::bytes) == 4);
PIN_TYPE(void, any<Nibbles>().set(0, any<const Nibbles>().get(1)));

constexpr Constant<6> six = constant<6>;
constexpr Constant<4> four;
constexpr Ratio<3, 2> half_again = ratio(six, four);
static_assert(half_again.numerator == 3 && half_again.denominator == 2 && six.value == 6);
static_assert(static_cast<int>(six) == 6 && static_cast<Fraction<>>(half_again).denominator == 2);
static_assert(lowest_terms(unreduced_ratio(six, four)) == half_again && abs(-six) == 6 && log2(four) == 2);
static_assert(six + four == 10 && six - four == 2 && six * four == 24 && six / four == 1 && six % four == 2);
static_assert(six + 4 == 10 && six - 4 == 2 && six * 4 == 24 && six / 2 == 3);
static_assert(four < six && six > four && four <= six && six >= four);
static_assert(gcd(six, four) == 2 && min(six, four) == 4 && max(six, four) == 6);
static_assert(ceil_div(six, four) == 2 && round_up(six, four) == 8);
PIN_TYPE(string, to_string(half_again));
PIN_TYPE(std::ostream&, any<std::ostream>() << half_again);

static_assert(whole == INT64_MIN && Tuple::max_leaves == 32 && Tuple::max_depth == 16);
static_assert(max_layout_text == 4096 && max_expression_depth == 32);
constexpr Tuple pair{2, 3};
static_assert(pair.leaf_count == 2 && !pair.is_malformed && pair.leaves[1] == 3 && pair.opens[0] == pair.closes[1]);
static_assert(!pair.is_integer() && pair.rank() == 2 && pair.depth() == 1 && pair.is_nested_like(pair));
static_assert(Layout().shape == Tuple(1) && Layout().stride == Tuple(0));
constexpr Layout rows{pair, {3, 1}};
static_assert(at<rows>(1, 2) == 5);
constexpr Swizzle swizzle{2, 3, 4};
static_assert(swizzle.bits == 2 && swizzle.base == 3 && swizzle.shift == 4 && Swizzle() == Swizzle(0, 0, 0));
constexpr SwizzledLayout swizzled{swizzle, rows};
static_assert(swizzled.swizzle == swizzle && swizzled.layout == rows);
static_assert(Slice{rows, 2}.offset == 2 && Slice{rows}.offset == 0 && Slice{rows}.layout == rows);
constexpr BankConflicts conflicts{1, 2, 3};
static_assert(conflicts.ways == 1 && conflicts.passes == 2 && conflicts.ideal_passes == 3);
static_assert(BankConflicts{}.ways == 0 && BankConflicts{}.passes == 0 && BankConflicts{}.ideal_passes == 0);
static_assert(Access{8, 4}.element_bits == 8 && Access{8, 4}.vector == 4);
static_assert(Access{}.element_bits == 32 && Access{}.vector == 1);
static_assert(std::is_same_v<LayoutValue, std::variant<int64_t, Tuple, Layout, Tiler, Swizzle, SwizzledLayout>>);
static_assert(std::is_base_of_v<Error, TextError>);

[[maybe_unused]] void calls(Tuple& tuple, const Layout& layout, const Tiler& tile, std::ostream& stream) {
  PIN_TYPE(Tuple, Tuple(2, false, pair.leaves, pair.opens, pair.closes));
  PIN_TYPE(int, pair.end_of_mode(0));
  PIN_TYPE(void, tuple.push(1), tuple.push(pair), tuple.push_mode(pair, 0), tuple.push_part(pair, 0, 1, 1));
  PIN_TYPE(void, tuple.enclose(0));
  PIN_TYPE(int, layout.rank() + swizzled.rank() + swizzle(1));
  PIN_TYPE(Layout, layout.mode(0));
  PIN_TYPE(int64_t, layout(pair) + layout(1, 2, 3) + swizzled(pair) + swizzled(1, 2, 3));
  PIN_TYPE(bool, tile == Tiler(tile.entries) && tile == Tiler() && swizzled == SwizzledLayout{});
  PIN_TYPE(Layout, column_major(1, 2, 3));
  PIN_TYPE(Layout, row_major(1, 2, 3));
  PIN_TYPE(Layout, concat(layout, layout, layout));
  PIN_TYPE(Tiler, tiler(layout, 2));
  PIN_TYPE(SwizzledLayout, compose(swizzled, tile));
  PIN_TYPE(BankConflicts, bank_conflicts(layout));
  PIN_TYPE(BankConflicts, bank_conflicts(swizzled, Access{}));
  PIN_TYPE(std::size_t, TextError(1, string()).column());
  PIN_TYPE(std::ostream&, stream << pair << layout << tile << swizzle << swizzled);
  PIN_TYPE(string, to_string(pair) + to_string(layout) + to_string(tile) + to_string(swizzle) + to_string(swizzled));
  PIN_TYPE(string, to_string(LayoutValue()));
}

using OfOne = Layout(const Layout&);
using OfTwo = Layout(const Layout&, const Layout&);
using ByTiler = Layout(const Layout&, const Tiler&);
PIN_FUNCTION(size, int64_t(const Layout&));
PIN_FUNCTION(size, int64_t(const SwizzledLayout&));
PIN_FUNCTION(cosize, int64_t(const Layout&));
PIN_FUNCTION(cosize, int64_t(const SwizzledLayout&));
PIN_FUNCTION(column_major, Layout(const Tuple&));
PIN_FUNCTION(row_major, Layout(const Tuple&));
PIN_FUNCTION(flatten, OfOne);
PIN_FUNCTION(group, Layout(const Layout&, int64_t, int64_t));
PIN_FUNCTION(select, Layout(const Layout&, const Tuple&));
PIN_FUNCTION(slice, Slice(const Layout&, const Tuple&));
PIN_FUNCTION(coalesce, OfOne);
PIN_FUNCTION(coalesce_modes, OfOne);
PIN_FUNCTION(compose, OfTwo);
PIN_FUNCTION(compose, ByTiler);
PIN_FUNCTION(complement, Layout(const Layout&, int64_t));
PIN_FUNCTION(right_inverse, OfOne);
PIN_FUNCTION(left_inverse, OfOne);
PIN_FUNCTION(logical_divide, OfTwo);
PIN_FUNCTION(logical_divide, ByTiler);
PIN_FUNCTION(zipped_divide, OfTwo);
PIN_FUNCTION(zipped_divide, ByTiler);
PIN_FUNCTION(tiled_divide, OfTwo);
PIN_FUNCTION(tiled_divide, ByTiler);
PIN_FUNCTION(logical_product, OfTwo);
PIN_FUNCTION(blocked_product, OfTwo);
PIN_FUNCTION(raked_product, OfTwo);
PIN_FUNCTION(recast, Layout(const Layout&, int64_t, int64_t));
PIN_FUNCTION(recast, Layout(const Layout&, Fraction<>));
PIN_FUNCTION(recast, Swizzle(const Swizzle&, int64_t, int64_t));
PIN_FUNCTION(recast, SwizzledLayout(const SwizzledLayout&, int64_t, int64_t));
PIN_FUNCTION(parse_tuple, Tuple(std::string_view));
PIN_FUNCTION(parse_layout, Layout(std::string_view));
PIN_FUNCTION(evaluate_layout_expression, LayoutValue(std::string_view));

}  // namespace
}  // namespace estoc
