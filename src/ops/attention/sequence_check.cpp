#include "ops/attention/sequence_check.hpp"

#include "core/message.hpp"

namespace estoc::detail {
namespace {

using Form = Sequences::Form;

bool is_on_host(const Argument& argument) { return argument.view.device().kind == Device::Kind::cpu; }

/// An entry or, with a `rank` of 2, a row for each of `count` sequences. A negative count allows any.
Matrix checked_numbers(const Argument& numbers, int rank, std::int64_t count, std::vector<Argument>& inputs) {
  const Dims& shape = numbers.view.shape();
  if (shape.size() != rank || (count >= 0 && shape[0] != count)) {
    fail(numbers.subject_and_shape(), ", but it must be ", rank == 1 ? "[B]" : "[B, pages]",
         count < 0 ? "" : message(", where B is ", count));
  }
  require_type(numbers, {DType::s32, DType::s64});
  require_reachable(numbers, inputs.front());
  inputs.push_back(numbers);
  return matrix_of(numbers.view);
}

/// `axes` names those of a batched array.
Sequences batched(const Argument& tokens, const char* axes, const char* ends_name) {
  const Dims& shape = tokens.view.shape();
  if (shape.size() != 4) {
    fail(tokens.subject_and_shape(), ", but it must be ", axes, ", unless it is packed and ", ends_name, " is given");
  }
  return {.count = shape[0], .batches = shape[0], .rows = shape[1], .capacity = shape[1]};
}

Sequences packed(const Argument& tokens, const Argument& ends, std::int64_t count, std::vector<Argument>& inputs) {
  const Dims& shape = tokens.view.shape();
  if (shape.size() != 3) {
    fail(tokens.subject_and_shape(), ", but with ", ends.path(), " it must be [tokens, heads, d]");
  }
  Sequences all{.form = Form::packed, .batches = 1, .rows = shape[0], .capacity = shape[0]};
  all.ends = checked_numbers(ends, 1, count, inputs);
  all.count = ends.view.shape()[0];
  for (std::int64_t sequence = 0, start = 0; is_on_host(ends) && sequence < all.count; ++sequence) {
    const std::int64_t end = load_index(all.ends, 0, sequence);
    if (end < start || end > all.rows) {
      fail(ends.subject(), "[", sequence, "] is ", end, ", but it must be from its sequence's start, ", start,
           ", to the ", all.rows, " tokens of ", tokens.path());
    }
    start = end;
  }
  return all;
}

void add_lengths(Sequences& keys, const Argument& lengths, std::vector<Argument>& inputs) {
  keys.lengths = checked_numbers(lengths, 1, keys.count, inputs);
  for (std::int64_t sequence = 0; is_on_host(lengths) && sequence < keys.count; ++sequence) {
    const std::int64_t length = load_index(keys.lengths, 0, sequence);
    if (length >= 0 && length <= keys.room(sequence)) continue;
    fail(lengths.subject(), "[", sequence, "] is ", length, ", but it must be from 0 to the ", keys.room(sequence),
         " keys that the sequence has room for");
  }
}

/// Entries past a sequence's length may hold anything.
void require_pages(const Sequences& keys, const Argument& table) {
  for (std::int64_t sequence = 0; is_on_host(table) && sequence < keys.count; ++sequence) {
    for (std::int64_t entry = 0; entry * keys.rows < keys.length(sequence); ++entry) {
      const std::int64_t page = load_index(keys.page_table, sequence, entry);
      if (page >= 0 && page < keys.batches) continue;
      fail(table.subject(), "[", sequence, ", ", entry, "] is ", page, ", but it must be one of the ", keys.batches,
           " pages, which count from 0");
    }
  }
}

Sequences paged(const Argument& k, std::int64_t count, const AttentionOptions& options, std::vector<Argument>& inputs) {
  if (options.k_ends) fail(k.call, ": k_ends is given with page_table, but keys are either packed or paged");
  if (!options.k_lengths) fail(k.call, ": page_table is given, but it needs k_lengths");
  const Dims& shape = k.view.shape();
  if (shape.size() != 4) fail(k.subject_and_shape(), ", but with page_table it must be [pages, page, Hkv, d]");
  const Argument table{k.call, "page_table", *options.page_table};
  Sequences keys{.form = Form::paged, .count = count, .batches = shape[0], .rows = shape[1]};
  keys.page_table = checked_numbers(table, 2, count, inputs);
  keys.capacity = keys.batches == 0 ? 0 : table.columns() * keys.rows;
  add_lengths(keys, {k.call, "k_lengths", *options.k_lengths}, inputs);
  require_pages(keys, table);
  return keys;
}

}  // namespace

Sequences checked_queries(const Argument& q, const AttentionOptions& options, std::vector<Argument>& inputs) {
  return options.q_ends ? packed(q, {q.call, "q_ends", *options.q_ends}, -1, inputs)
                        : batched(q, "[B, Lq, H, d]", "q_ends");
}

Sequences checked_keys(const Argument& k, std::int64_t count, const AttentionOptions& options,
                       std::vector<Argument>& inputs) {
  if (options.page_table) return paged(k, count, options, inputs);
  Sequences keys = options.k_ends ? packed(k, {k.call, "k_ends", *options.k_ends}, count, inputs)
                                  : batched(k, "[B, Lk, Hkv, d]", "k_ends");
  if (keys.count != count) {
    fail(k.subject_and_shape(), ", but it must be [B, Lk, Hkv, d], where B is ", count);
  }
  if (options.k_lengths) add_lengths(keys, {k.call, "k_lengths", *options.k_lengths}, inputs);
  return keys;
}

}  // namespace estoc::detail
