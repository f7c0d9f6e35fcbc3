#include "attention_case.hpp"

#include <cmath>
#include <numeric>
#include <regex>

#include <estoc/numeric/arithmetic.hpp>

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
      values_(array_.size()),
      magnitudes_(array_.size()) {}

View HeadArray::view(std::int64_t features) const {
  if (features == 0) features = shape_.features;
  const View flat = array_.view();
  const Dims& strides = flat.strides();
  const std::int64_t head_stride = shape_.features * strides[2];
  if (shape_.packed) {
    return {flat.data(),
            flat.dtype(),
            {shape_.rows, shape_.heads, features},
            {strides[1], head_stride, strides[2]},
            device()};
  }
  return {flat.data(),
          flat.dtype(),
          {shape_.batches, shape_.rows, shape_.heads, features},
          {strides[0], strides[1], head_stride, strides[2]},
          device()};
}

double& HeadArray::value(Index token, std::int64_t head, std::int64_t feature) {
  return values_[array_.position({token.batch, token.row, head * shape_.features + feature})];
}

void HeadArray::add(Index token, std::int64_t head, std::int64_t feature, double term) {
  const std::int64_t position = array_.position({token.batch, token.row, head * shape_.features + feature});
  values_[position] += term;
  magnitudes_[position] += std::abs(term);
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

testing::AssertionResult HeadArray::is_near_values(double error, double rounding) {
  return holds_within(array_, [&](Index at) {
    const double expected = values_[array_.position(at)];
    const double magnitude = magnitudes_[array_.position(at)];
    const double margin = magnitude == 0 ? 0 : error * (1 + std::abs(expected)) + rounding * magnitude;
    return Interval{expected - margin, expected + margin};
  });
}

KernelLimits::KernelLimits(std::string kernel) : name(std::move(kernel)), uses_tma(name.starts_with("sm90")) {
  std::smatch parts;
  if (!std::regex_search(name, parts, std::regex(R"(_(b?f16)_d(\d+)(?:v(\d+))?_(\d+)x(\d+))"))) return;
  type = parts[1] == "f16" ? f16 : bf16;
  head_size = std::stoi(parts[2]);
  value_size = std::stoi(parts[parts[3].matched ? 3 : 2]);
  tile_rows = std::stoi(parts[4]);
  step_tokens = std::stoi(parts[5]);
  decodes = tile_rows == 16 && !is_latent();
  takes_e4m3 = name.ends_with("_e4m3");
}

AttentionCase::AttentionCase(Random& random, const KernelLimits& kernel, bool is_for_training)
    : random_(random), kernel_(kernel), is_for_training_(is_for_training), sequences_(random.between(1, 3)) {
  draw_sizes();
  draw_queries();
  draw_keys(!is_for_training);
  draw_arrays();
  draw_scores();
  draw_tokens();
}

void AttentionCase::draw_sizes() {
  of_k_.heads = random_.between(1, 2);
  if (kernel_.type) {
    // A few tiles, of enough steps to go round a ring of stages.
    group_ = random_.pick({1, 1, 2, 5, 20});
    most_queries_ = max(random_.pick({1, 1, 3}) * kernel_.tile_rows / group_, 2);
    most_keys_ = random_.pick({1, 3, kernel_.tile_rows == 16 ? 18 : 5}) * kernel_.step_tokens;
    const auto any_size = [&](std::int64_t most) {
      if (random_.one_in(3)) return most;
      const int vector = kernel_.takes_e4m3 ? 16 : 8;
      return kernel_.needs_vectors() || random_.one_in(2) ? vector * random_.between(1, most / vector)
                                                          : random_.between(1, most);
    };
    of_q_.features = any_size(kernel_.head_size);
    value_size_ = any_size(min(kernel_.value_size, kernel_.is_latent() ? max(of_q_.features, 8) : most_head_size));
    value_size_ = kernel_.is_latent() ? min(value_size_, of_q_.features) : value_size_;
  } else {
    most_queries_ = most_keys_ = simulated() ? 9 : random_.pick({9, 40, 40, 230});
    group_ = most_keys_ == 9 && !simulated() && random_.one_in(4) ? 70 : random_.pick({1, 1, 2, 5});
    const auto any_size = [&] {
      return most_keys_ == 9 && random_.one_in(6) ? random_.pick({128, 256, 576}) : random_.pick({1, 7, 16, 40});
    };
    of_q_.features = any_size();
    value_size_ = random_.one_in(2) ? of_q_.features : any_size();
  }
  of_q_.heads = of_k_.heads * group_;
  of_k_.features = of_q_.features;
}

Storage AttentionCase::any_storage() {
  const bool is_aligned = kernel_.needs_vectors() || (kernel_.type && !random_.one_in(3));
  return is_aligned ? Storage{.padding = random_.pick({0, 16})} : any_output_storage(random_);
}

DType AttentionCase::any_result_type() {
  return kernel_.uses_tma ? random_.pick({kernel_.type.value_or(f32), f32}) : any_wide_type(random_);
}

std::string AttentionCase::any_schedule(const std::vector<Candidate>& candidates) {
  std::vector<std::string> names;
  for (const Candidate& candidate : candidates) {
    if (candidate.refusal.empty() && candidate.name.substr(0, candidate.name.find('/')) == kernel_.name)
      names.push_back(candidate.name);
  }
  if (!names.empty()) return names[random_.between(0, std::ssize(names) - 1)];
  // TMA takes no empty array. Any other refusal is reported by the call.
  return kernel_.uses_tma && of_k_.batches * of_k_.rows * of_q_.rows == 0 ? "" : kernel_.name;
}

void AttentionCase::draw_arrays() {
  const DType type = kernel_.type.value_or(any_wide_type(random_));
  const bool may_be_fp8 = !is_for_training_ && !kernel_.needs_vectors();
  const DType of_cache = kernel_.takes_e4m3                ? e4m3
                         : may_be_fp8 && random_.one_in(4) ? random_.pick({e4m3, e5m2})
                                                           : type;
  q_.emplace(type, of_q_, any_storage());
  k_.emplace(of_cache, of_k_, any_storage());
  v_ = kernel_.is_latent() ? &*k_ : &own_v_.emplace(of_cache, with_features(of_k_, value_size_), any_storage());
  const DType of_o = any_result_type();
  o_.emplace(of_o, with_features(of_q_, value_size_), any_storage());
  lse_ = lse_array(of_q_, any_output_storage(random_));
}

/// Only the tokens that take part are drawn.
void AttentionCase::draw_tokens() {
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
      if (sees) q_->draw(sequence.queries[query], random_);
    }
    for (std::size_t key = 0; key < is_seen.size(); ++key) {
      if (!is_seen[key]) continue;
      k_->draw(sequence.keys[key], random_);
      v_->draw(sequence.keys[key], random_);
    }
  }
  for (HeadArray* input : {&*q_, &*k_, v_}) input->array().upload();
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
  const auto any_length = [&] { return random_.one_in(4) ? 1 : random_.between(0, most_queries_); };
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
  const std::int64_t longest = random_.between(0, most_keys_);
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
  of_k_.rows = kernel_.uses_tma ? random_.pick({8, 16, 24, 256}) : random_.pick({1, 3, 16, 100});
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
  if (random_.one_in(2))
    options_.scale =
        random_.pick({3.0, kernel_.uses_tma ? 0.5 : -2.0}) / std::sqrt(static_cast<double>(of_q_.features));
  options_.causal = random_.pick({Causal::none, Causal::none, Causal::bottom_right, Causal::top_left});
  if (random_.one_in(4)) options_.window.left = random_.between(0, most_keys_ / 2);
  if (random_.one_in(4)) options_.window.right = random_.between(0, most_keys_ / 2);
  if (random_.one_in(4)) options_.softcap = random_.pick({0.5, 30.0});
  if (random_.one_in(3)) options_.sinks = (sinks_ = &drawn(any_wide_type(random_), {of_q_.heads}, -2, 3))->view();
  if (!of_q_.packed && !of_k_.packed && !kernel_.uses_tma && random_.one_in(2)) draw_mask();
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

testing::AssertionResult AttentionCase::run_forward() {
  const View v = v_->view(value_size_);
  if (!is_for_training_)
    options_.kernel = any_schedule(attention_candidates(q_->view(), k_->view(), v, o_->view(), options_));
  attention(q_->view(), k_->view(), v, o_->view(), lse_->view(), options_);
  std::vector<double> lse(lse_->size());
  lse_->for_each([&](Index at) {
    lse[lse_->position(at)] = sinks_ == nullptr ? -HUGE_VAL : sinks_->get({0, 0, at.row});
  });
  for_each_row([&](Index query, std::int64_t head, const std::vector<Index>& keys, const Softmax& row) {
    lse[lse_->position({query.batch, head, query.row})] = row.lse;
    for (std::size_t key = 0; key < keys.size(); ++key) {
      const double weight = options_.v_scale.factor * row.probabilities[key];
      for (std::int64_t i = 0; weight != 0 && i < value_size_; ++i) {
        o_->add(query, head, i, weight * v_->value(keys[key], head / group_, i));
      }
    }
  });
  const bool may_round = is_for_training_ && on_gpu() && q_->array().type() != f32;
  const double rounding = may_round ? KernelLimits::rounding_of(q_->array().type()) : kernel_.rounding();
  if (auto result = o_->is_near_values(output_error, rounding); !result)
    return result << " in o from " << options_.kernel;
  return holds_within(*lse_,
                      [&](Index at) {
                        const double expected = lse[lse_->position(at)];
                        return Interval{expected - output_error, expected + output_error};
                      })
         << " in lse from " << options_.kernel;
}

testing::AssertionResult AttentionCase::run_backward() {
  o_->adopt();
  const auto like = [&](const HeadArray& other) {
    const DType type = any_result_type();
    return HeadArray(type, other.shape(), any_storage());
  };
  const DType of_d_o = kernel_.type.value_or(any_wide_type(random_));
  HeadArray d_o(of_d_o, o_->shape(), any_storage());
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
  options_.kernel = any_schedule(
      attention_backward_candidates(q_->view(), k_->view(), v_->view(), o_->view(), lse_->view(), gradients, options_));
  attention_backward(q_->view(), k_->view(), v_->view(), o_->view(), lse_->view(), gradients, options_);

  std::vector<double> of_sinks(of_q_.heads);
  for_each_row([&](Index query, std::int64_t head, const std::vector<Index>& keys, const Softmax& row) {
    const std::int64_t kv_head = head / group_;
    double delta = -d_lse.get({query.batch, head, query.row});
    for (std::int64_t i = 0; i < value_size_; ++i) delta += d_o.value(query, head, i) * o_->value(query, head, i);
    of_sinks[head] -= row.sink * delta;
    for (std::size_t key = 0; key < keys.size(); ++key) {
      if (row.probabilities[key] == 0) continue;
      double of_score = -delta;
      for (std::int64_t i = 0; i < value_size_; ++i) {
        of_score += d_o.value(query, head, i) * v_->value(keys[key], kv_head, i);
        d_v.add(keys[key], kv_head, i, row.probabilities[key] * d_o.value(query, head, i));
      }
      // Where the terms cancel exactly here, they need not in FP32. So the sum is kept from being an exact 0.
      const double of_dot = row.probabilities[key] * (of_score * row.slopes[key] + 1e-30);
      for (std::int64_t i = 0; i < of_q_.features; ++i) {
        d_q.add(query, head, i, of_dot * k_->value(keys[key], kv_head, i));
        d_k.add(keys[key], kv_head, i, of_dot * q_->value(query, head, i));
      }
    }
  });
  // Each gradient adds up many terms of either sign.
  constexpr double error = 5 * output_error;
  if (auto result = d_q.is_near_values(error, kernel_.rounding()); !result) return result << " in dq";
  if (auto result = d_k.is_near_values(error, kernel_.rounding()); !result) return result << " in dk";
  if (auto result = d_v.is_near_values(error, kernel_.rounding()); !result) return result << " in dv";
  return holds_within(d_sinks,
                      [&](Index at) {
                        return sinks_ == nullptr ? unwritten
                                                 : Interval{of_sinks[at.column] - error, of_sinks[at.column] + error};
                      })
         << " in the sinks' gradient";
}

}  // namespace estoc::test
