#include "conv_case.hpp"

#include <cmath>
#include <sstream>

#include <estoc/numeric/arithmetic.hpp>

#include "support/activations.hpp"
#include "support/workspace.hpp"

namespace estoc::test {
namespace {

Placement any_placement(Random& random, int rank) {
  if (!random.one_in(3)) return {};
  return {.channels_first = random.one_in(3),
          .pixel_padding = random.pick({0, 0, 1, 16}),
          .row_padding = random.pick({0, 0, 3, 32}),
          .offset = random.pick({0, 0, 0, 1, 16}),
          .reversed_axis = random.one_in(5) ? static_cast<int>(random.between(0, rank - 1)) : -1};
}

/// The element of an array of `shape` that is broadcast to this one of `whole`.
std::int64_t broadcast_element(std::int64_t element, const Dims& whole, const Dims& shape) {
  std::int64_t own = 0;
  std::int64_t step = 1;
  for (int from_end = 1; from_end <= shape.size(); ++from_end) {
    const std::int64_t extent = shape[shape.size() - from_end];
    own += element % whole[whole.size() - from_end] % extent * step;
    element /= whole[whole.size() - from_end];
    step *= extent;
  }
  return own;
}

}  // namespace

ConvCase::ConvCase(Random& random, const std::string& kernel) : random_(random), kernel_(kernel) {
  draw_types();
  const auto is_unsuitable = [&] {
    const auto elements = static_cast<double>(std::max({elements_of(x_), elements_of(w_), elements_of(y_)}));
    // A kernel's own code never runs for a sum of no terms, and such a call is never refused.
    const bool is_empty = elements_of(x_) == 0 || elements_of(w_) == 0;
    if (is_empty) return kernel_.starts_with("sm90") || names("patch");
    if (!simulated()) return elements > 3e5 || products(1) > 2e7;
    // The simulator's time goes on whole tiles, of which a wgmma's are the cheapest.
    return elements > 6e4 || (kernel_.starts_with("sm90") ? products(128) > 2e8
                              : names("sm80_conv")        ? products(32) > 4e6
                                                          : products(1) > (names("patch") ? 4e6 : 2e5));
  };
  do draw_geometry();
  while (is_unsuitable());
  draw_arrays();
  options_.max_sms = random.pick({0, 0, 2, 5});
}

/// With the pixels, the filters and the channels rounded up to `tile`.
double ConvCase::products(std::int64_t tile) const {
  const auto rounded = [&](std::int64_t extent) { return static_cast<double>(round_up(extent, tile)); };
  const std::int64_t channels = w_[w_.size() - 1], filters = w_[0] / options_.groups;
  const std::int64_t all_taps = elements_of(w_) / filters / channels;
  return static_cast<double>(all_taps) * rounded(elements_of(y_) / w_[0]) * rounded(filters) * rounded(channels);
}

void ConvCase::draw_types() {
  using enum DType;
  type_ = names("reference") ? random_.pick({f64, f32, f16, bf16, e4m3, s8})
                             : random_.pick({f32, f32, f16, f16, bf16, bf16, e4m3, s8});
  for (const DType type : {f32, f16, bf16, e4m3, s8}) {
    if (names((std::string("_") + name_of(type) + "_").c_str())) type_ = type;
  }
  if (names("_tf32_")) type_ = f32;
  if (names("_tf32_") || random_.one_in(4)) options_.math = Math::tf32;
  pass_ = names("wgrad") ? &weight_pass : random_.pick({&forward_pass, &input_pass, &weight_pass});
  if (kernel_.ends_with("_bn")) pass_ = &input_pass;
  if (size_of(type_) == 1) pass_ = &forward_pass;
  const bool keeps_type = type_ == f64 || (type_ != e4m3 && !random_.one_in(4));
  output_type_ = type_ == s8 ? s32 : keeps_type ? type_ : random_.pick({f32, f16, bf16});
}

void ConvCase::draw_geometry() {
  const auto any_width = [&]() -> std::int64_t {
    if (random_.one_in(80)) return 0;
    return random_.pick<std::int64_t>(
        {random_.between(1, 9), 8 * random_.between(1, 5), 64 * random_.between(1, 3), 64, random_.between(1, 300)});
  };
  const bool depthwise = names("depthwise") || random_.one_in(8);
  options_.groups = depthwise ? std::max<std::int64_t>(any_width(), 1) : random_.pick({1, 1, 1, 1, 2, 3, 11});
  const bool is_stem = names("patch") && random_.one_in(3);
  if (is_stem) options_.groups = 1;
  const std::int64_t channels = is_stem ? random_.between(1, 4) : depthwise ? 1 : any_width();
  const std::int64_t filters = depthwise ? random_.pick({1, 1, 1, 2}) : random_.one_in(3) ? channels : any_width();
  const bool slides = names("sliding");
  const int axes = slides ? 2 : random_.pick({1, 2, 2, 2, 3});
  const std::int64_t side = slides ? random_.pick({3, 5, 7}) : 0;
  x_ = {random_.one_in(80) ? 0 : random_.between(1, 4)};
  w_ = {options_.groups * filters};
  options_.stride = options_.dilation = options_.padding = options_.padding_high = {};
  for (int axis = 0; axis < axes; ++axis) {
    const std::int64_t filter =
        slides ? side : random_.pick<std::int64_t>({1, 2, 3, 3, 3, random_.between(1, axes == 1 ? 17 : 8)});
    const std::int64_t dilation = slides ? 1 : random_.pick({1, 1, 1, 1, 2, 3});
    const auto any_padding = [&] { return random_.pick<std::int64_t>({0, filter / 2, random_.between(-1, 5)}); };
    const std::int64_t low = any_padding();
    const std::int64_t high = random_.one_in(2) ? low : any_padding();
    const std::int64_t least = std::max<std::int64_t>((filter - 1) * dilation + 1 - low - high, 1);
    x_.push_back(least + random_.between(0, axes == 1 ? 300 : axes == 2 ? 30 : 7));
    w_.push_back(filter);
    options_.stride.push_back(slides ? 1 : random_.one_in(30) ? filter + 8 : random_.pick({1, 1, 1, 1, 2, 2, 3}));
    options_.dilation.push_back(dilation);
    options_.padding.push_back(low);
    options_.padding_high.push_back(high);
  }
  x_.push_back(options_.groups * channels);
  w_.push_back(channels);
  y_ = {x_[0]};
  for (int axis = 0; axis < axes; ++axis) {
    const std::int64_t room = x_[axis + 1] + options_.padding[axis] + options_.padding_high[axis] -
                              options_.dilation[axis] * (w_[axis + 1] - 1);
    y_.push_back((room - 1) / options_.stride[axis] + 1);
  }
  y_.push_back(w_[0]);
}

void ConvCase::draw_arrays() {
  const int rank = x_.size();
  const bool of_weights = pass_ == &weight_pass;
  const Dims& shape = pass_ == &forward_pass ? y_ : of_weights ? w_ : x_;
  first_.emplace(type_, pass_ == &forward_pass ? x_ : y_, any_placement(random_, rank));
  second_.emplace(type_, of_weights ? x_ : w_, any_placement(random_, rank));
  output_.emplace(output_type_, shape, any_placement(random_, rank));
  if (random_.one_in(2)) return;
  const bool whole = type_ == DType::s8;
  if (random_.one_in(2)) options_.alpha = whole ? -3 : -0.75;
  if (random_.one_in(2)) {
    Dims addend;
    for (int axis = random_.one_in(6) ? 1 : 0; axis < rank; ++axis) {
      addend.push_back(random_.one_in(6) ? 1 : shape[axis]);
    }
    if (!random_.one_in(3)) c_.emplace(output_type_, addend, any_placement(random_, addend.size()));
    options_.c = c_ ? *c_ : *output_;
    if (random_.one_in(2)) options_.beta = 2;
  }
  if (of_weights) return;
  if (random_.one_in(2)) {
    const DType type = whole || random_.one_in(2) ? output_type_ : random_.pick({DType::f32, DType::bf16});
    options_.bias = bias_.emplace(type, Dims{shape[rank - 1]}, any_placement(random_, 1));
  }
  using enum Activation;
  options_.activation = whole ? random_.pick({none, relu}) : random_.pick({none, none, relu, gelu, gelu_tanh, silu});
}

bool ConvCase::choose_schedule() {
  std::vector<Candidate> own = pass_->candidates(*first_, *second_, *output_, options_);
  std::erase_if(own, [&](const Candidate& candidate) {
    return !candidate.refusal.empty() || candidate.name.substr(0, candidate.name.find('/')) != kernel_;
  });
  if (own.empty()) return false;
  const Candidate& chosen = own[random_.between(0, std::ssize(own) - 1)];
  options_.kernel = chosen.name;
  workspace_bytes_ = chosen.workspace_bytes;
  return true;
}

/// Hopper's FP8 unit keeps few bits of a sum, so e4m3 gets small whole numbers, whose sums are exact.
double ConvCase::any_value(DType type) const {
  if (type == DType::e4m3) return static_cast<double>(random_.between(-3, 3));
  return is_integer(type) ? static_cast<double>(random_.between(-128, 127)) : random_.uniform(-1, 1);
}

/// One walk over the forward pass's products serves all three passes.
std::vector<ConvCase::Sum> ConvCase::sums(const std::vector<double>& first, const std::vector<double>& second) const {
  std::vector<Sum> all(elements_of(output_->shape()));
  if (elements_of(y_) == 0 || elements_of(w_) == 0) return all;
  const int axes = x_.size() - 2;
  const std::int64_t channels = w_[axes + 1], filters = w_[0] / options_.groups;
  const std::int64_t taps = elements_of(w_) / w_[0] / channels;
  const auto add = [&](std::int64_t element, double term) {
    all[element] = {all[element].value + term, all[element].magnitude + std::fabs(term), all[element].terms + 1};
  };
  const auto input_of = [&](std::int64_t pixel, std::int64_t tap) -> std::int64_t {
    std::int64_t input = 0, step = 1;
    for (int axis = axes; axis > 0; step *= x_[axis], pixel /= y_[axis], tap /= w_[axis], --axis) {
      const std::int64_t at = pixel % y_[axis] * options_.stride[axis - 1] - options_.padding[axis - 1] +
                              tap % w_[axis] * options_.dilation[axis - 1];
      if (at < 0 || at >= x_[axis]) return -1;
      input += at * step;
    }
    return input + pixel * step;
  };
  for (std::int64_t meeting = 0; meeting < elements_of(y_) / w_[0] * taps; ++meeting) {
    const std::int64_t pixel = meeting / taps, tap = meeting % taps, input = input_of(pixel, tap);
    for (std::int64_t filter = 0; filter < w_[0] && input >= 0; ++filter) {
      const std::int64_t y = pixel * w_[0] + filter;
      std::int64_t x = input * x_[axes + 1] + filter / filters * channels;
      for (std::int64_t w = (filter * taps + tap) * channels, end = w + channels; w < end; ++w, ++x) {
        if (pass_ == &forward_pass) add(y, first[x] * second[w]);
        if (pass_ == &input_pass) add(x, first[y] * second[w]);
        if (pass_ == &weight_pass) add(w, first[y] * second[x]);
      }
    }
  }
  return all;
}

Interval ConvCase::finished(const Sum& sum, double addend, double bias) const {
  const double value = options_.alpha * sum.value + addend + bias;
  if (type_ == DType::s8) return activated(options_.activation, value, 0, 0);
  const double unit = type_ == DType::f64 ? 0x1p-52 : 0x1p-23;
  const double truncation = type_ == DType::f32 && options_.math == Math::tf32 ? 0x1p-9 : 0;
  const double products = std::fabs(options_.alpha) * sum.magnitude;
  const double error = (static_cast<double>(sum.terms) * unit + truncation) * products +
                       2 * unit * (products + std::fabs(addend) + std::fabs(bias));
  return activated(options_.activation, value, error, unit);
}

testing::AssertionResult ConvCase::run() {
  // One NaN must reach just the results that it is a term of. It goes where no padding can multiply it.
  const StridedArray& spoiled = pass_ == &weight_pass ? *second_ : *first_;
  const std::int64_t nan_at =
      type_ != DType::s8 && random_.one_in(3) ? random_.between(0, elements_of(spoiled.shape())) : -1;
  const auto fill = [&](StridedArray& array) {
    const DType type = View(array).dtype();
    return array.fill([&](std::int64_t at) { return &array == &spoiled && at == nan_at ? NAN : any_value(type); });
  };
  const std::vector<double> first = fill(*first_);
  const std::vector<Sum> all = sums(first, fill(*second_));
  const std::vector<double> bias = bias_ ? fill(*bias_) : std::vector<double>{0};
  StridedArray& addend = c_ ? *c_ : *output_;
  const std::vector<double> c = options_.c ? fill(addend) : std::vector<double>();

  Workspace workspace(workspace_bytes_);
  if (random_.one_in(2)) options_.workspace = workspace.span();
  pass_->run(*first_, *second_, *output_, options_);
  testing::AssertionResult result = output_->holds_within([&](std::int64_t element) {
    const double added = c.empty() ? 0 : c[broadcast_element(element, output_->shape(), addend.shape())];
    return finished(all[element], options_.beta.value_or(1) * added, bias[element % std::ssize(bias)]);
  });
  if (result) result = workspace.guards_intact();
  if (result && pass_ == &weight_pass && !options_.c) {
    const std::vector<std::byte> before = output_->bytes();
    output_->poison();
    pass_->run(*first_, *second_, *output_, options_);
    result = output_->holds_within([&](std::int64_t element) { return finished(all[element], 0, 0); });
    if (output_->bytes() != before) result = testing::AssertionFailure() << "a second run gave other bits";
  }
  return result << '\n' << description();
}

std::string ConvCase::description() const {
  std::ostringstream text;
  text << options_.kernel << ", " << pass_->name << ", " << name_of(type_) << " to " << name_of(output_type_) << ", x "
       << to_string(x_) << ", w " << to_string(w_) << ", stride " << to_string(options_.stride) << ", dilation "
       << to_string(options_.dilation) << ", padding " << to_string(options_.padding) << " and "
       << to_string(options_.padding_high) << ", strides";
  for (const View& view : {View(*first_), View(*second_), View(*output_)}) text << ' ' << to_string(view.strides());
  text << (options_.c ? ", c" : "") << (bias_ ? ", bias" : "") << ", max_sms " << options_.max_sms;
  return text.str();
}

}  // namespace estoc::test
