#include "attention_case.hpp"

#include <cmath>
#include <numeric>

#include "support/draw.hpp"

namespace estoc::test {
namespace {

using enum DType;

/// Inputs lie within 1 of 0, so scores are a few units, and each has an error of a few roundings in FP32.
constexpr double output_error = 2e-5;

DType any_wide_type(Random& random) { return random.pick({f32, f32, f16, bf16}); }

HeadArray::Shape with_features(HeadArray::Shape shape, std::int64_t features) {
  shape.features = features;
  return shape;
}

/// A packed array's has no axis of batches.
Array lse_array(const HeadArray::Shape& of_q, const Storage& storage) {
  return {f32, of_q.packed ? Dims{of_q.heads, of_q.rows} : Dims{of_q.batches, of_q.heads, of_q.rows}, storage};
}

}  // namespace

HeadArray::HeadArray(DType type, const Shape& shape, const Storage& storage)
    : shape_(shape),
      array_(type, {shape.batches, shape.rows, shape.heads * shape.features}, storage),
      values_(array_.size()) {}

View HeadArray::view() const {
  const View flat = array_.view();
  const Dims& strides = flat.strides();
  const std::int64_t head_stride = shape_.features * strides[2];
  if (shape_.packed) {
    return {flat.data(),
            flat.dtype(),
            {shape_.rows, shape_.heads, shape_.features},
            {strides[1], head_stride, strides[2]},
            device()};
  }
  return {flat.data(),
          flat.dtype(),
          {shape_.batches, shape_.rows, shape_.heads, shape_.features},
          {strides[0], strides[1], head_stride, strides[2]},
          device()};
}

double& HeadArray::value(Index token, std::int64_t head, std::int64_t feature) {
  return values_[array_.position({token.batch, token.row, head * shape_.features + feature})];
}

void HeadArray::draw(Index token, Random& random) {
  for (token.column = 0; token.column < array_.columns(); ++token.column) {
    array_.set(token, random.uniform(-1, 1));
    values_[array_.position(token)] = array_.get(token);
  }
}

void HeadArray::adopt() {
  array_.download();
  array_.for_each([&](Index at) { values_[array_.position(at)] = array_.get(at); });
}

testing::AssertionResult HeadArray::is_near_values(double error) {
  return holds_within(array_, [&](Index at) {
    const double expected = values_[array_.position(at)];
    const double margin = expected == 0 ? 0 : error * (1 + std::abs(expected));
    return Interval{expected - margin, expected + margin};
  });
}

AttentionCase::AttentionCase(Random& random, bool is_for_training)
    : random_(random),
      sequences_(random.between(1, 3)),
      most_tokens_(simulated() ? 9 : random.pick({9, 40, 40, 230})),
      group_(most_tokens_ == 9 && !simulated() && random.one_in(4) ? 70 : random.pick({1, 1, 2, 5})) {
  const auto any_size = [&] {
    return most_tokens_ == 9 && random.one_in(6) ? random.pick({128, 256, 576}) : random.pick({1, 7, 16, 40});
  };
  of_k_.heads = random.between(1, 2);
  of_q_.heads = of_k_.heads * group_;
  of_q_.features = of_k_.features = any_size();
  draw_queries();
  draw_keys(!is_for_training);
  const DType type = any_wide_type(random);
  const DType of_cache = !is_for_training && random.one_in(4) ? random.pick({e4m3, e5m2}) : type;
  const std::int64_t value_size = random.one_in(2) ? of_q_.features : any_size();
  q_.emplace(type, of_q_, any_output_storage(random));
  k_.emplace(of_cache, of_k_, any_output_storage(random));
  v_.emplace(of_cache, with_features(of_k_, value_size), any_output_storage(random));
  const DType of_o = any_wide_type(random);
  o_.emplace(of_o, with_features(of_q_, value_size), any_output_storage(random));
  lse_ = lse_array(of_q_, any_output_storage(random));
  draw_scores();

  // Only the tokens that take part are drawn.
  for (std::int64_t number = 0; number < std::ssize(sequences_); ++number) {
    const Sequence& sequence = sequences_[number];
    std::vector<bool> is_seen(sequence.keys.size());
    for (std::int64_t query = 0; query < std::ssize(sequence.queries); ++query) {
      bool sees = false;
      for (std::int64_t key = 0; key < std::ssize(sequence.keys); ++key) {
        for (std::int64_t head = 0; head < of_q_.heads; ++head) {
          if (added(number, head, query, key) != -HUGE_VAL) is_seen[key] = sees = true;
        }
      }
      if (sees) q_->draw(sequence.queries[query], random);
    }
    for (std::size_t key = 0; key < is_seen.size(); ++key) {
      if (!is_seen[key]) continue;
      k_->draw(sequence.keys[key], random);
      v_->draw(sequence.keys[key], random);
    }
  }
  for (HeadArray* input : {&*q_, &*k_, &*v_}) input->array().upload();
}

View AttentionCase::numbers(const std::vector<std::int64_t>& values, const Dims& shape) {
  const DType type = random_.pick({s32, s64});
  Array& array = *arrays_.emplace_back(std::make_unique<Array>(type, shape, any_output_storage(random_)));
  array.fill([&](Index at) { return static_cast<double>(values[array.position(at)]); });
  return array.view();
}

Array& AttentionCase::drawn(DType type, const Dims& shape, double low, double high) {
  Array& array = *arrays_.emplace_back(std::make_unique<Array>(type, shape, any_output_storage(random_)));
  array.fill([&](Index) { return random_.uniform(low, high); });
  return array;
}

void AttentionCase::draw_queries() {
  const auto any_length = [&] { return random_.one_in(4) ? 1 : random_.between(0, most_tokens_); };
  of_q_.packed = random_.one_in(3);
  of_q_.batches = of_q_.packed ? 1 : std::ssize(sequences_);
  of_q_.rows = of_q_.packed ? 0 : any_length();
  std::vector<std::int64_t> ends;
  for (Sequence& sequence : sequences_) {
    for (std::int64_t row = 0, length = of_q_.packed ? any_length() : of_q_.rows; row < length; ++row) {
      sequence.queries.push_back(of_q_.packed ? Index{0, of_q_.rows++} : Index{std::ssize(ends), row});
    }
    ends.push_back(of_q_.rows);
  }
  if (!of_q_.packed) return;
  options_.q_ends = numbers(ends, {std::ssize(ends)});
  of_q_.rows += random_.pick({0, 0, 3});
}

void AttentionCase::draw_keys(bool may_page) {
  const std::int64_t longest = random_.between(0, most_tokens_);
  const bool pages = may_page && random_.one_in(3);
  const bool has_lengths = pages || random_.one_in(3);
  of_k_.packed = !pages && random_.one_in(3);
  of_k_.batches = of_k_.packed ? 1 : std::ssize(sequences_);
  of_k_.rows = of_k_.packed ? 0 : key_capacity_ = longest;
  std::vector<std::int64_t> ends;
  std::vector<std::int64_t> lengths;
  for (Sequence& sequence : sequences_) {
    const std::int64_t room = of_k_.packed ? random_.between(0, longest) : longest;
    lengths.push_back(has_lengths ? random_.between(0, room) : room);
    for (std::int64_t row = 0; row < lengths.back(); ++row) {
      sequence.keys.push_back(of_k_.packed ? Index{0, of_k_.rows + row} : Index{std::ssize(ends), row});
    }
    ends.push_back(of_k_.rows += of_k_.packed ? room : 0);
  }
  if (has_lengths) options_.k_lengths = numbers(lengths, {std::ssize(lengths)});
  if (pages) draw_pages(longest, lengths);
  if (!of_k_.packed) return;
  options_.k_ends = numbers(ends, {std::ssize(ends)});
  of_k_.rows += random_.pick({0, 0, 3});
}

void AttentionCase::draw_pages(std::int64_t longest, const std::vector<std::int64_t>& lengths) {
  of_k_.rows = random_.pick({1, 3, 16, 100});
  const std::int64_t entries = (longest + of_k_.rows - 1) / of_k_.rows;
  of_k_.batches = entries * std::ssize(sequences_);
  key_capacity_ = entries * of_k_.rows;
  std::vector<std::int64_t> table(of_k_.batches);
  std::iota(table.begin(), table.end(), 0);
  for (std::int64_t i = 1; i < of_k_.batches; ++i) std::swap(table[i], table[random_.between(0, i)]);
  for (std::int64_t number = 0; number < std::ssize(sequences_); ++number) {
    for (std::int64_t key = 0; key < key_capacity_; ++key) {
      std::int64_t& page = table[number * entries + key / of_k_.rows];
      if (key < lengths[number]) sequences_[number].keys[key] = {page, key % of_k_.rows};
      if (key >= lengths[number] && key % of_k_.rows == 0) page = -1;
    }
  }
  options_.page_table = numbers(table, {std::ssize(sequences_), entries});
}

void AttentionCase::draw_scores() {
  if (random_.one_in(2)) options_.scale = random_.pick({3.0, -2.0}) / std::sqrt(static_cast<double>(of_q_.features));
  options_.causal = random_.pick({Causal::none, Causal::none, Causal::bottom_right, Causal::top_left});
  if (random_.one_in(4)) options_.window.left = random_.between(0, most_tokens_ / 2);
  if (random_.one_in(4)) options_.window.right = random_.between(0, most_tokens_ / 2);
  if (random_.one_in(4)) options_.softcap = random_.pick({0.5, 30.0});
  if (random_.one_in(3)) options_.sinks = (sinks_ = &drawn(any_wide_type(random_), {of_q_.heads}, -2, 3))->view();
  if (!of_q_.packed && !of_k_.packed && random_.one_in(2)) draw_mask();
  options_.max_threads = random_.pick({0, 1, 3});
  options_.max_sms = random_.pick({0, 0, 2});
  if (!is_fp8(k_->array().type())) return;
  k_scales_ = &drawn(f32, {std::ssize(sequences_), of_k_.heads}, 0.5, 2);
  options_.k_scale = {0.75, k_scales_->view()};
  options_.v_scale = {1.5};
}

/// It is held as [B * H, Lq, Lk].
void AttentionCase::draw_mask() {
  const std::int64_t count = std::ssize(sequences_);
  const DType type = random_.one_in(2) ? u8 : any_wide_type(random_);
  Array& mask = drawn(type, {count * of_q_.heads, of_q_.rows, key_capacity_}, 0, 1);
  const std::int64_t padded_keys = random_.between(0, key_capacity_ / 2);
  const std::int64_t padded_queries = random_.between(0, of_q_.rows / 3);
  mask.fill([&](Index at) {
    const bool hides = at.column < padded_keys || at.row < padded_queries || random_.one_in(3);
    return type == u8 ? (hides ? 0 : 1) : hides ? -HUGE_VAL : random_.uniform(-2, 2);
  });
  const Dims strides = mask.view().strides();
  options_.mask = View(mask.view().data(), type, {count, of_q_.heads, of_q_.rows, key_capacity_},
                       {of_q_.heads * strides[0], strides[0], strides[1], strides[2]}, device());
  mask_ = &mask;
}

double AttentionCase::added(std::int64_t sequence, std::int64_t head, std::int64_t query, std::int64_t key) const {
  const std::int64_t shift = std::ssize(sequences_[sequence].keys) - std::ssize(sequences_[sequence].queries);
  const std::int64_t ahead = key - query - (options_.causal == Causal::top_left ? 0 : shift);
  if (options_.causal != Causal::none && ahead > 0) return -HUGE_VAL;
  if (ahead > options_.window.right.value_or(ahead) || -ahead > options_.window.left.value_or(-ahead)) return -HUGE_VAL;
  if (mask_ == nullptr) return 0;
  const double entry = mask_->get({sequence * of_q_.heads + head, query, key});
  return mask_->type() == u8 ? std::log(entry) : entry;
}

AttentionCase::Softmax AttentionCase::softmax(std::int64_t sequence, std::int64_t head, std::int64_t query) {
  const Sequence& own = sequences_[sequence];
  double scale = options_.scale.value_or(1 / std::sqrt(static_cast<double>(of_q_.features))) * options_.k_scale.factor;
  if (k_scales_ != nullptr) scale *= k_scales_->get({0, sequence, head / group_});
  Softmax row{std::vector<double>(own.keys.size()), std::vector<double>(own.keys.size(), scale)};
  double sum = row.sink = sinks_ == nullptr ? 0 : std::exp(sinks_->get({0, 0, head}));
  for (std::int64_t key = 0; key < std::ssize(own.keys); ++key) {
    const double term = added(sequence, head, query, key);
    if (term == -HUGE_VAL) continue;
    double score = 0;
    for (std::int64_t i = 0; i < of_q_.features; ++i) {
      score += scale * q_->value(own.queries[query], head, i) * k_->value(own.keys[key], head / group_, i);
    }
    if (options_.softcap != 0) {
      row.slopes[key] /= std::pow(std::cosh(score / options_.softcap), 2);
      score = options_.softcap * std::tanh(score / options_.softcap);
    }
    sum += row.probabilities[key] = std::exp(score + term);
  }
  for (double& probability : row.probabilities) probability = probability == 0 ? 0 : probability / sum;
  row.sink = sum == 0 ? 0 : row.sink / sum;
  row.lse = std::log(sum);
  return row;
}

template <class Visit>
void AttentionCase::for_each_row(Visit visit) {
  for (std::int64_t number = 0; number < std::ssize(sequences_); ++number) {
    const Sequence& sequence = sequences_[number];
    for (std::int64_t query = 0; query < std::ssize(sequence.queries); ++query) {
      for (std::int64_t head = 0; head < of_q_.heads; ++head) {
        visit(sequence.queries[query], head, sequence.keys, softmax(number, head, query));
      }
    }
  }
}

testing::AssertionResult AttentionCase::run_forward(const std::string& kernel) {
  options_.kernel = kernel;
  attention(q_->view(), k_->view(), v_->view(), o_->view(), lse_->view(), options_);
  std::vector<double> lse(lse_->size());
  lse_->for_each([&](Index at) {
    lse[lse_->position(at)] = sinks_ == nullptr ? -HUGE_VAL : sinks_->get({0, 0, at.row});
  });
  for_each_row([&](Index query, std::int64_t head, const std::vector<Index>& keys, const Softmax& row) {
    lse[lse_->position({query.batch, head, query.row})] = row.lse;
    for (std::size_t key = 0; key < keys.size(); ++key) {
      const double weight = options_.v_scale.factor * row.probabilities[key];
      for (std::int64_t i = 0; i < v_->shape().features; ++i) {
        o_->value(query, head, i) += weight * v_->value(keys[key], head / group_, i);
      }
    }
  });
  if (auto result = o_->is_near_values(output_error); !result) return result << " in o";
  return holds_within(*lse_,
                      [&](Index at) {
                        const double expected = lse[lse_->position(at)];
                        return Interval{expected - output_error, expected + output_error};
                      })
         << " in lse";
}

testing::AssertionResult AttentionCase::run_backward(const std::string& kernel) {
  o_->adopt();
  const auto like = [&](const HeadArray& other) {
    const DType type = any_wide_type(random_);
    return HeadArray(type, other.shape(), any_output_storage(random_));
  };
  HeadArray d_o = like(*o_);
  HeadArray d_q = like(*q_);
  HeadArray d_k = like(*k_);
  HeadArray d_v = like(*v_);
  for (const Sequence& sequence : sequences_) {
    for (const Index query : sequence.queries) d_o.draw(query, random_);
  }
  d_o.array().upload();
  Array d_lse = lse_array(of_q_, any_output_storage(random_));
  const bool has_d_lse = random_.one_in(2);
  d_lse.fill([&](Index) { return has_d_lse ? random_.uniform(-1, 1) : 0; });
  Array d_sinks(f32, {of_q_.heads});
  AttentionGradients gradients{d_o.view(), d_q.view(), d_k.view(), d_v.view()};
  if (has_d_lse) gradients.lse = d_lse.view();
  if (sinks_ != nullptr) gradients.sinks = d_sinks.view();
  options_.kernel = kernel;
  attention_backward(q_->view(), k_->view(), v_->view(), o_->view(), lse_->view(), gradients, options_);

  std::vector<double> of_sinks(of_q_.heads);
  const std::int64_t value_size = v_->shape().features;
  for_each_row([&](Index query, std::int64_t head, const std::vector<Index>& keys, const Softmax& row) {
    const std::int64_t kv_head = head / group_;
    double delta = -d_lse.get({query.batch, head, query.row});
    for (std::int64_t i = 0; i < value_size; ++i) delta += d_o.value(query, head, i) * o_->value(query, head, i);
    of_sinks[head] -= row.sink * delta;
    for (std::size_t key = 0; key < keys.size(); ++key) {
      double of_score = -delta;
      for (std::int64_t i = 0; i < value_size; ++i) {
        of_score += d_o.value(query, head, i) * v_->value(keys[key], kv_head, i);
        d_v.value(keys[key], kv_head, i) += row.probabilities[key] * d_o.value(query, head, i);
      }
      // Where the terms cancel exactly here, they need not in FP32. So the sum is kept from being an exact 0.
      const double of_dot = row.probabilities[key] * (of_score * row.slopes[key] + 1e-30);
      for (std::int64_t i = 0; i < of_q_.features; ++i) {
        d_q.value(query, head, i) += of_dot * k_->value(keys[key], kv_head, i);
        d_k.value(keys[key], kv_head, i) += of_dot * q_->value(query, head, i);
      }
    }
  });
  // Each gradient adds up many terms of either sign.
  constexpr double error = 5 * output_error;
  if (auto result = d_q.is_near_values(error); !result) return result << " in dq";
  if (auto result = d_k.is_near_values(error); !result) return result << " in dk";
  if (auto result = d_v.is_near_values(error); !result) return result << " in dv";
  return holds_within(d_sinks,
                      [&](Index at) {
                        return sinks_ == nullptr ? unwritten
                                                 : Interval{of_sinks[at.column] - error, of_sinks[at.column] + error};
                      })
         << " in the sinks' gradient";
}

}  // namespace estoc::test
