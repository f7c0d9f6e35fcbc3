#include "support/picked_rows.hpp"

#include <numeric>

namespace estoc::test {

std::ostream& operator<<(std::ostream& out, const PickSpec& spec) {
  return out << "from " << spec.rows << " rows by " << name_of(spec.type) << " " << spec.storage
             << (spec.garbage ? ", with garbage" : "");
}

std::int64_t any_stray_number(Random& random, DType type, std::int64_t count) {
  constexpr std::int64_t wrap = std::int64_t{1} << 32;
  if (type == DType::s64 && random.one_in(2)) return random.pick<std::int64_t>({wrap, -wrap, 5 * wrap + 1, INT64_MIN});
  return random.pick<std::int64_t>({count, count + 1, -2, INT32_MAX, INT32_MIN});
}

PickedRows::PickedRows(const PickSpec& spec, std::int64_t count, Device where)
    : spec_(spec), numbers_(spec.type, {count}, spec.storage, where) {}

void PickedRows::draw(Random& random, const std::vector<std::int64_t>& owners, Repeats repeats) {
  std::vector<std::int64_t> choices(spec_.rows);
  std::iota(choices.begin(), choices.end(), 0);
  picked_.assign(numbers_.size(), -1);
  pickers_.assign(spec_.rows, -1);
  numbers_.fill([&](Index at) {
    std::int64_t number = spec_.garbage ? any_stray_number(random, spec_.type, spec_.rows) : -1;
    if (owners[at.column] < 0) {
      number = random.one_in(2) ? any_stray_number(random, spec_.type, spec_.rows) : random.between(0, spec_.rows);
    } else if (!choices.empty() && !random.one_in(8)) {
      std::swap(choices[random.bits() % choices.size()], choices.back());
      number = picked_[at.column] = choices.back();
      pickers_[number] = at.column;
      if (repeats == Repeats::never) choices.pop_back();
    }
    return static_cast<double>(number);
  });
}

}  // namespace estoc::test
