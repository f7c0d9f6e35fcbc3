#include "core/record_choice.hpp"
#include "ops/quantize/check.hpp"

namespace estoc {

using detail::CallOptions;
using detail::checked_dequantize;
using detail::checked_quantize;

void quantize(const View& x, const Scaled& out, const QuantizeOptions& options) {
  detail::dispatch(checked_quantize(x, out, options), CallOptions::of("quantize", options));
}

void quantize_both(const View& x, const Scaled& first, const Scaled& second, const QuantizeOptions& options) {
  detail::dispatch(detail::checked_quantize_both(x, first, second, options), CallOptions::of("quantize_both", options));
}

std::vector<Candidate> quantize_candidates(const View& x, const Scaled& out, const QuantizeOptions& options) {
  return detail::candidates(checked_quantize(x, out, options), CallOptions::of("quantize", options));
}

std::vector<Candidate> quantize_both_candidates(const View& x, const Scaled& first, const Scaled& second,
                                                const QuantizeOptions& options) {
  return detail::candidates(detail::checked_quantize_both(x, first, second, options),
                            CallOptions::of("quantize_both", options));
}

void TuningTable::record_quantize(const View& x, const Scaled& out, const QuantizeOptions& options,
                                  double microseconds) {
  detail::record_choice(*this, checked_quantize(x, out, options), CallOptions::of("quantize", options), "out", out.data,
                        microseconds);
}

void dequantize(const Scaled& x, const View& out, const DequantizeOptions& options) {
  detail::dispatch(checked_dequantize(x, out, options), CallOptions::of("dequantize", options));
}

std::vector<Candidate> dequantize_candidates(const Scaled& x, const View& out, const DequantizeOptions& options) {
  return detail::candidates(checked_dequantize(x, out, options), CallOptions::of("dequantize", options));
}

void TuningTable::record_dequantize(const Scaled& x, const View& out, const DequantizeOptions& options,
                                    double microseconds) {
  detail::record_choice(*this, checked_dequantize(x, out, options), CallOptions::of("dequantize", options), "out", out,
                        microseconds);
}

}  // namespace estoc
