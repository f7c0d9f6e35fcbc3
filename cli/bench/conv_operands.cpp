#include "bench/conv_operands.hpp"

#include <algorithm>
#include <array>
#include <functional>

#include "bench/conv_reference.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

struct PassInLibrary {
  decltype(&conv) run;
  decltype(&conv_candidates) candidates;
  decltype(&TuningTable::record_conv) record;
  const char* result;
};

const PassInLibrary& in_library(ConvPass pass) {
  static constexpr std::array<PassInLibrary, 3> all{
      {{conv, conv_candidates, &TuningTable::record_conv, "y"},
       {conv_input_gradient, conv_input_gradient_candidates, &TuningTable::record_conv_input_gradient, "dx"},
       {conv_weight_gradient, conv_weight_gradient_candidates, &TuningTable::record_conv_weight_gradient, "dw"}}};
  return all.at(static_cast<std::size_t>(pass));
}

ConvArguments conv_copy(BenchDevice& device, const ConvShape& shape, int threads, ArrayMaker& arrays) {
  const Dims first = shape.pass == ConvPass::fprop ? shape.x : shape.y();
  const Dims second = shape.pass == ConvPass::wgrad ? shape.x : shape.w();
  const Dims result = shape.pass == ConvPass::fprop ? shape.y() : shape.pass == ConvPass::dgrad ? shape.x : shape.w();
  return {shape.pass,
          arrays.input(first, shape.type.type, 1),
          arrays.input(second, shape.type.type, 2),
          arrays.output(result, shape.result_type()),
          {.stride = {shape.stride},
           .padding = {shape.padding()},
           .groups = shape.groups,
           .math = shape.type.math,
           .stream = device.stream(),
           .max_threads = threads}};
}

/// A row of a weight gradient reads every pixel, so a large case has fewer rows checked.
std::int64_t affordable_rows(const Load& load, std::int64_t rows) {
  constexpr double most_operations = 0x1p31;
  constexpr double least_rows = 16;
  const double count = most_operations / load.operations * static_cast<double>(rows);
  return static_cast<std::int64_t>(std::clamp<double>(count, least_rows, RowVerifier::most_sampled));
}

/// Such as "y[0,3,5]".
std::string indexed_row(const char* name, const Dims& extents, std::int64_t row) {
  std::string indices;
  for (int axis = extents.size() - 2; axis >= 0; --axis) {
    indices = text("{}{}{}", row % extents[axis], indices.empty() ? "" : ",", indices);
    row /= extents[axis];
  }
  return text("{}[{}]", name, indices);
}

}  // namespace

void ConvArguments::run() const { in_library(pass).run(first, second, result, options); }

std::vector<Candidate> ConvArguments::candidates() const {
  return in_library(pass).candidates(first, second, result, options);
}

void ConvArguments::record(TuningTable& table, double microseconds) const {
  (table.*in_library(pass).record)(first, second, result, options, microseconds);
}

ConvOperands::ConvOperands(BenchDevice& device, const ConvShape& shape, int threads)
    : SampledOperands(device, shape.load(),
                      [&](ArrayMaker& arrays) { return conv_copy(device, shape, threads, arrays); }) {
  const ConvArguments& call = (*this)[0];
  const ConvReference reference(device, shape, call.first, call.second);
  const char* const name = in_library(shape.pass).result;
  add({device, name, call.result, std::cref(reference), std::bind_front(indexed_row, name, call.result.shape()),
       affordable_rows(load(), rows_of(call.result).shape()[0])});
}

}  // namespace estoc::cli
