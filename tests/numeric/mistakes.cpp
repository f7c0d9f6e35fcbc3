// Each macro turns on one mistake, which must fail to compile. With none, the file compiles.
#include "estoc/dtype.hpp"
#include "estoc/numeric/ratio.hpp"

namespace estoc {

#if defined(ZERO_DENOMINATOR)
constexpr auto number = ratio(constant<1>, constant<0>);
#elif defined(DIVISION_BY_ZERO)
constexpr auto number = constant<1> / constant<0>;
#elif defined(PRODUCT_OVERFLOWS)
constexpr auto number = constant<INT64_MAX> * Ratio<3, 2>{};
#elif defined(SIZE_OF_NARROW_TYPE)
constexpr int number = size_of(DType::u4);
#endif

}  // namespace estoc
