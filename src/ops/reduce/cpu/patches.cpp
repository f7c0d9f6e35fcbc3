#include "ops/reduce/cpu/patches.hpp"

#include <algorithm>
#include <array>

#include "ops/reduce/cpu/narrow_extremum.hpp"
#include "ops/reduce/reducers.hpp"

namespace estoc::detail::cpu {
namespace {

constexpr std::int64_t vector_length = 16;
constexpr std::int64_t least_patch = 128;  // Elements that repay finding a patch.
constexpr std::int64_t most_lines = 128;   // It bounds how many additions follow one another, and so their error.
constexpr std::int64_t lookahead_bytes = 4096;

/// The innermost axis that fills a vector, or else the longest.
template <class Place>
int long_axis(const AxisList<Place>& list) {
  int longest = 0;
  for (int axis = 0; axis < list.rank && list[longest].extent < vector_length; ++axis) {
    if (list[axis].extent > list[longest].extent) longest = axis;
  }
  return longest;
}

}  // namespace

Patches::Patches(const ReduceProblem& problem) {
  int kept_axis = 0;
  int reduced_axis = 0;
  const auto too_small = [&] {
    return problem.kept[kept_axis].extent * problem.reduced[reduced_axis].extent < least_patch;
  };
  if (too_small()) reduced_axis = long_axis(problem.reduced);
  if (too_small()) kept_axis = long_axis(problem.kept);
  const auto& kept = problem.kept[kept_axis];
  const auto& reduced = problem.reduced[reduced_axis];

  // Vectors follow memory, unless the axis that does so is short and the other is longer.
  const bool terms_are_nearer = kept.stride.x == 0 || (reduced.stride.x != 0 && reduced.stride.x < kept.stride.x);
  const std::int64_t nearer_extent = terms_are_nearer ? reduced.extent : kept.extent;
  along_terms = nearer_extent >= vector_length / 2 ? terms_are_nearer : reduced.extent > kept.extent;
  const bool dense = kept.stride.x == 1 && reduced.stride.x == kept.extent;
  if (dense && kept.extent <= 4 * vector_length && reduced.extent >= 4 * vector_length &&
      !finds_index(problem.reduction)) {
    along_terms = false;
    lines_abreast = vector_length;
  }
  const DType type = folded_type(problem.x_type, problem.reduction);
  along_terms |= reduced.stride.x == 1 && kept.stride.x == reduced.extent &&
                 sums_short_runs(problem.reduction, type, reduced.extent);
  widened = (along_terms ? reduced.stride.x : kept.stride.x) != 1 || problem.x_type != type;

  // A copy should fit in L1. A patch that is read where it lies has a page or more for each of the eight streams.
  // An extremum takes so little time, and has no rounding error, that its patch is larger still.
  const bool exact = finds_extremum(problem.reduction);
  const std::int64_t elements = (widened ? 16384 : exact ? 131072 : 32768) / size_of(type);
  std::int64_t depth = 0;
  std::int64_t width = 0;
  if (along_terms) {
    // An output's run is read to its end before the next is begun, unless the two are interleaved.
    const std::int64_t interleaved = terms_are_nearer ? 1 : kept.extent;
    depth = min(reduced.extent, elements / interleaved);
    width = depth < reduced.extent ? interleaved : min(elements / depth, most_patch_outputs);
  } else if (terms_are_nearer) {
    depth = reduced.extent;
    width = min(elements / depth, most_patch_outputs);
  } else {
    // Long lines are worth more than a copy that stays in L1.
    width = min(kept.extent, most_patch_outputs);
    const std::int64_t lines = round_up(ceil_div(elements, lines_abreast * width), 8);
    depth = lines_abreast * std::clamp<std::int64_t>(lines, widened ? 8 : 16, exact ? 8 * most_lines : most_lines);
  }
  outputs = {problem.kept, kept_axis, width};
  terms = {problem.reduced, reduced_axis, depth};

  // What is read next is either further along a line of the patch, or a few lines on.
  const auto [step, pitch, length] = along_terms ? std::array{reduced.stride.x, kept.stride.x, terms.longest()}
                                                 : std::array{kept.stride.x, reduced.stride.x, outputs.longest()};
  const std::int64_t bytes = size_of(problem.x_type);
  if (step == 0 || step * bytes > 64) return;
  const std::int64_t ahead = lookahead_bytes / bytes;
  const bool goes_on = pitch <= length * step || (along_terms && length < reduced.extent);
  lookahead = goes_on ? ahead : pitch * ceil_div(ahead, length * step);
}

}  // namespace estoc::detail::cpu
