#include "core/record_choice.hpp"
#include "ops/conv/check.hpp"
#include "ops/conv/geometry.hpp"

namespace estoc {
namespace {

using detail::ConvPass;

void run_pass(ConvPass pass, const View& x, const View& w, const View& y, const ConvOptions& options) {
  detail::dispatch(checked_conv(pass, x, w, y, options), detail::CallOptions::of(name_of_call(pass), options));
}

std::vector<Candidate> weigh_pass(ConvPass pass, const View& x, const View& w, const View& y,
                                  const ConvOptions& options) {
  return detail::candidates(checked_conv(pass, x, w, y, options), detail::CallOptions::of(name_of_call(pass), options));
}

void record_pass(TuningTable& table, ConvPass pass, const View& x, const View& w, const View& y,
                 const ConvOptions& options, double microseconds) {
  const View& output = pass == ConvPass::forward ? y : pass == ConvPass::input_gradient ? x : w;
  detail::record_choice(table, checked_conv(pass, x, w, y, options),
                        detail::CallOptions::of(name_of_call(pass), options), "the output", output, microseconds);
}

}  // namespace

Dims conv_output_shape(const Dims& x, const Dims& w, const ConvOptions& options) {
  return detail::ConvGeometry("conv", {"x", x}, {"w", w}, options).y;
}

void conv(const View& x, const View& w, const View& y, const ConvOptions& options) {
  run_pass(ConvPass::forward, x, w, y, options);
}

void conv_input_gradient(const View& dy, const View& w, const View& dx, const ConvOptions& options) {
  run_pass(ConvPass::input_gradient, dx, w, dy, options);
}

void conv_weight_gradient(const View& dy, const View& x, const View& dw, const ConvOptions& options) {
  run_pass(ConvPass::weight_gradient, x, dw, dy, options);
}

std::vector<Candidate> conv_candidates(const View& x, const View& w, const View& y, const ConvOptions& options) {
  return weigh_pass(ConvPass::forward, x, w, y, options);
}

std::vector<Candidate> conv_input_gradient_candidates(const View& dy, const View& w, const View& dx,
                                                      const ConvOptions& options) {
  return weigh_pass(ConvPass::input_gradient, dx, w, dy, options);
}

std::vector<Candidate> conv_weight_gradient_candidates(const View& dy, const View& x, const View& dw,
                                                       const ConvOptions& options) {
  return weigh_pass(ConvPass::weight_gradient, x, dw, dy, options);
}

void TuningTable::record_conv(const View& x, const View& w, const View& y, const ConvOptions& options,
                              double microseconds) {
  record_pass(*this, ConvPass::forward, x, w, y, options, microseconds);
}

void TuningTable::record_conv_input_gradient(const View& dy, const View& w, const View& dx, const ConvOptions& options,
                                             double microseconds) {
  record_pass(*this, ConvPass::input_gradient, dx, w, dy, options, microseconds);
}

void TuningTable::record_conv_weight_gradient(const View& dy, const View& x, const View& dw, const ConvOptions& options,
                                              double microseconds) {
  record_pass(*this, ConvPass::weight_gradient, x, dw, dy, options, microseconds);
}

}  // namespace estoc
