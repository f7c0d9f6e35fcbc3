#include <estoc/tile/grid.hpp>

#include "ops/conv/cuda/epilogue.hpp"
#include "ops/conv/cuda/steps.hpp"
#include "ops/gemm/cuda/slice_sums.hpp"

namespace estoc::detail {
namespace {

template <class Visit>
ESTOC_DEVICE void for_each_item(std::int64_t items, Visit visit) {
  arch::wait_for_previous_kernel();
  arch::allow_next_kernel();
  for_each_index({items}, [&](std::int64_t item, std::int64_t /*y*/, std::int64_t /*z*/) {
    visit(static_cast<std::uint64_t>(item));
  });
}

template <class Element>
__global__ void __launch_bounds__(conv_step_threads) copy_vectors(const __grid_constant__ ChannelCopy copy) {
  constexpr int width = 16 / sizeof(Element);
  using Vector = AlignedRun<Element, width>;
  for_each_item(copy.items, [&](std::uint64_t item) {
    const auto [run, vector] = copy.site_vectors.divmod(item >> copy.site_shift);
    const auto site = static_cast<int>((run << copy.site_shift) + (item & ((1U << copy.site_shift) - 1)));
    if (site >= copy.site_count) return;
    const Digits digits = copy.sites.digits_of(site);
    const Quotient place = divide(static_cast<int>(vector), copy.group_vectors);
    const Element* const from =
        static_cast<const Element*>(copy.from) + copy.from_strides.offset(digits) + place.whole * copy.group_stride;
    Vector gathered;
    ESTOC_UNROLL
    for (int i = 0; i < width; ++i) {
      const int channel = place.rest * width + i;
      gathered.elements[i] = channel < copy.channels ? from[channel * copy.channel_stride] : Element{};
    }
    (static_cast<Vector*>(copy.to) + copy.to_strides.offset(digits))[vector] = gathered;
  });
}

template <class Value>
__global__ void __launch_bounds__(conv_step_threads) add_and_scatter(const __grid_constant__ ConvSums sums) {
  for_each_slice_sum<Value>(sums, [&](std::uint32_t element, Value sum) {
    const Quotient place = divide(static_cast<int>(element), sums.columns);
    Value values[] = {sum};
    store_run(sums.output, values, sums.output.row_at(sums.output.rows.digits_of(place.whole)), place.rest);
  });
}

template <class Value>
__global__ void __launch_bounds__(conv_step_threads) scatter_zeros(const __grid_constant__ EmptySums sums) {
  const ConvOutput& output = sums.output;
  for_each_item(sums.runs, [&](std::uint64_t index) {
    const auto [row, run] = sums.row_runs.divmod(index);
    const OutputRow place = output.row_at(output.rows.digits_of(static_cast<int>(row)));
    ESTOC_NO_UNROLL
    for (int nth = 0; nth < sums.each; ++nth) {
      const auto own = static_cast<int>(run + nth * sums.row_runs.divisor());
      Value many[ConvOutput::widest_run] = {};
      Value one[1] = {};
      output.run == ConvOutput::widest_run ? store_run(output, many, place, own * output.run)
                                           : store_run(output, one, place, own);
    }
  });
}

}  // namespace

void copy_channels(const ChannelCopy& copy, Launch shape) {
  shape.block = {conv_step_threads};
  launch(copy.element_bytes == 1   ? copy_vectors<std::uint8_t>
         : copy.element_bytes == 2 ? copy_vectors<std::uint16_t>
                                   : copy_vectors<std::uint32_t>,
         shape, copy);
}

void add_conv_slices(const ConvSums& sums, Launch shape) {
  shape.block = {conv_step_threads};
  shape.shared_bytes = shared_bytes_of<LaneSums<float, 1>>();
  launch(sums.output.type == DType::s32 ? add_and_scatter<std::int32_t> : add_and_scatter<float>, shape, sums);
}

void store_empty_sums(const EmptySums& sums, Launch shape) {
  shape.block = {conv_step_threads};
  launch(sums.output.type == DType::s32 ? scatter_zeros<std::int32_t> : scatter_zeros<float>, shape, sums);
}

}  // namespace estoc::detail
