// Each macro turns on one mistake, which must fail to compile. With none, the file compiles.
#include "estoc/layout/algebra.hpp"

namespace estoc {

ESTOC_DEVICE int offset(int index) {
#if defined(BAD_COMPOSITION)
  constexpr Layout layout = compose(Layout{{4, 6, 8}, {2, 3, 5}}, Layout{6, 3});
#elif defined(BAD_DIVISION)
  constexpr Layout layout = zipped_divide(row_major(128, 64), Layout{48, 1});
#elif defined(NO_COMPLEMENT)
  constexpr Layout layout = complement(Layout{{2, 2}, {2, 3}}, 12);
#elif defined(UNLIKE_NESTING)
  constexpr Layout layout{{4, {2, 3}}, {1, 4}};
#elif defined(SPLIT_ELEMENT)
  constexpr Layout layout = recast(row_major(8, 6), 8, 32);
#elif defined(WRONG_INDEX_COUNT)
  constexpr Layout layout = row_major(8, 8, 8);
#else
  constexpr Layout layout = row_major(8, 8);
#endif
  return at<layout>(index, index);
}

}  // namespace estoc
