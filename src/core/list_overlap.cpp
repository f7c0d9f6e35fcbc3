// Views that share a byte also share its address modulo any period. So the arguments are cut into sets that cannot
// meet, by address and by address modulo a stride, which parts a matrix's rows and its columns. Only what stays
// together is compared pair by pair.
#include "core/list_overlap.hpp"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "core/overlap.hpp"

namespace estoc::detail {
namespace {

struct Place {
  const ListedArgument* listed;
  ByteRange bytes;
  ByteRange folded{};  // Modulo the latest period. It may end past that, and so wrap round.
};

using Places = std::vector<Place>;

constexpr std::int64_t no_period = INT64_MAX;

/// In bytes, and 0 for an axis that goes nowhere.
std::int64_t step_of(const View& view, int axis) {
  return view.shape()[axis] > 1 ? std::abs(view.strides()[axis]) * size_of(view.dtype()) : 0;
}

/// The sets whose addresses modulo `period` cannot meet.
std::vector<Places> cut_apart(Places places, std::int64_t period) {
  std::int64_t furthest = 0;
  for (Place& place : places) {
    const View view = in_whole_bytes(place.listed->argument.view);
    const std::int64_t first = place.bytes.first % period;
    place.folded = {first, first + size_of(view.dtype()) - 1};
    for (int axis = 0; axis < view.rank(); ++axis)
      place.folded.last += step_of(view, axis) % period * (view.shape()[axis] - 1);
    furthest = std::max<std::int64_t>(furthest, place.folded.last);
  }
  std::ranges::stable_sort(places, {}, [](const Place& place) { return place.folded.first; });
  // The first set starts with whatever wraps round, which is in the last set.
  std::vector<Places> sets(1);
  std::int64_t reach = std::max<std::int64_t>(furthest - period, places.front().folded.first);
  for (const Place& place : places) {
    if (place.folded.first > reach) sets.emplace_back();
    sets.back().push_back(place);
    reach = std::max<std::int64_t>(reach, place.folded.last);
  }
  if (furthest >= period && sets.size() > 1) {
    sets.front().insert(sets.front().end(), sets.back().begin(), sets.back().end());
    sets.pop_back();
  }
  return sets;
}

/// A sweep through memory, which compares only arguments whose first and last bytes enclose a common address.
void compare_pairs(Places places) {
  std::ranges::sort(places, {}, [](const Place& place) { return std::pair(place.bytes.first, place.listed); });
  // Inputs are kept apart from outputs, so that many items can share one without being compared.
  Places open_outputs;
  Places open_inputs;
  for (const Place& place : places) {
    const bool written = place.listed->written;
    const auto compare_with = [&](Places& open) {
      std::erase_if(open, [&](const Place& earlier) { return earlier.bytes.last < place.bytes.first; });
      for (const Place& earlier : open) {
        const Argument& output = (written ? place : earlier).listed->argument;
        const Argument& other = (written ? earlier : place).listed->argument;
        if (output.item != other.item) require_apart(output, other);
      }
    };
    compare_with(open_outputs);
    if (written) compare_with(open_inputs);
    (written ? open_outputs : open_inputs).push_back(place);
  }
}

}  // namespace

void require_outputs_apart(std::span<const ListedArgument> arguments) {
  std::vector<Places> pending(1);
  for (const ListedArgument& listed : arguments) {
    if (!listed.argument.view.empty()) pending.front().push_back({&listed, range_of(listed.argument.view)});
  }
  while (!pending.empty()) {
    Places places = std::move(pending.back());
    pending.pop_back();
    const auto output = std::ranges::find_if(places, [](const Place& place) { return place.listed->written; });
    if (output == places.end() || places.size() == 1) continue;
    const View& view = output->listed->argument.view;
    std::vector<Places> sets = cut_apart(places, no_period);
    for (int axis = 0; axis < view.rank() && sets.size() == 1; ++axis) {
      if (const std::int64_t step = step_of(view, axis); step > 0) sets = cut_apart(places, step);
    }
    if (sets.size() == 1) {
      compare_pairs(std::move(places));
    } else {
      std::move(sets.rbegin(), sets.rend(), std::back_inserter(pending));
    }
  }
}

}  // namespace estoc::detail
