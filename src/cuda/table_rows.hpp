// A table of configurations has `configs`, and the types `a` and `b` of the caller's operands.
#pragma once

#include <cstddef>
#include <iterator>
#include <utility>

namespace estoc::detail {

/// Calls `visit(Row<Table, index>{})` for each row.
template <template <class, std::size_t> class Row, class Table, class Visit>
void for_each_row(Visit visit) {
  [&]<std::size_t... Indices>(std::index_sequence<Indices...>) { (visit(Row<Table, Indices>{}), ...); }
  (std::make_index_sequence<std::size(Table::configs)>{});
}

}  // namespace estoc::detail
