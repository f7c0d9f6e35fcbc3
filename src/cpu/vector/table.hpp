// The routines, written once over a `Unit` that supplies:
//
//   lanes, tile_rows, Vector     a tile is `tile_rows` by two vectors of `lanes` floats
//   Real, Doubles                float; and a vector of doubles, which multiply_add and the zips take too
//   registers                    how many vectors fit in registers
//   Halves, Integers             twice as many 16-bit lanes; and as many signed 32-bit lanes
//   multiply_add                 fused where the hardware can
//   sign_extend_bytes, from_s8, from_u8, from_f16, from_bf16
//   load_first, store_first      only the first floats of a vector, from 1 to all; a load gives zeros for the rest
//   gather_quads                 runs of four floats, a pitch apart
//   zip_low, zip_high            interleave the low or high halves of each run of 16 bytes
//   look_up, look_up_bytes       an entry for each lane, from a table of `lanes` floats; or for each byte, from 16
//   bytes
//
// and, if it has instructions for them:
//
//   multiply_bytes               unsigned times signed bytes, with each two neighbouring products added in 16 bits
//   add_pairs                    each two neighbouring signed 16-bit lanes times a factor, added in 32 bits
//
// Each unit's file is compiled with its own instruction set. If it emitted a copy of a shared inline function, the
// linker might keep that copy for every caller. So a Unit is local to its file, everything here is a template on it,
// and each routine is flattened, which leaves no call to such a function. A test looks at the objects' symbols.
#pragma once

#include "cpu/routines.hpp"
#include "ops/attention/cpu/vector/softmax.hpp"
#include "ops/conv/cpu/vector/copy_block.hpp"
#include "ops/conv/cpu/vector/multiply_lanes.hpp"
#include "ops/gemm/cpu/vector/code_dots.hpp"
#include "ops/gemm/cpu/vector/few_rows.hpp"
#include "ops/gemm/cpu/vector/finish.hpp"
#include "ops/gemm/cpu/vector/multiply.hpp"
#include "ops/gemm/cpu/vector/pack.hpp"
#include "ops/gemm/cpu/vector/unpacked.hpp"
#include "ops/quantize/cpu/vector/convert.hpp"
#include "ops/reduce/cpu/vector/fold.hpp"
#include "ops/reduce/cpu/vector/widen_patch.hpp"

extern template void estoc::detail::throw_wrong_type<>(const char* function, DType type, const char* rule);

namespace estoc::detail::cpu {

/// The same registers, holding half as many doubles.
template <class Unit>
struct InF64 : Unit {
  static constexpr int lanes = Unit::lanes / 2;
  using Real = double;
  using Vector = typename Unit::Doubles;
};

template <class Unit>
constexpr auto code_routine() {
  if constexpr (in_f64<Unit>) {
    return nullptr;
  } else {
    return multiply_by_codes<Unit>;
  }
}

template <class Unit>
constexpr GemmRoutines<RealOf<Unit>> gemm_routines_of{.tile_rows = Unit::tile_rows,
                                                      .tile_columns = Chunk<Unit>::size,
                                                      .pack = pack<Unit>,
                                                      .multiply = multiply<Unit>,
                                                      .multiply_few_rows = multiply_few_rows<Unit>,
                                                      .multiply_by_codes = code_routine<Unit>(),
                                                      .multiply_by_outer_products = multiply_by_outer_products<Unit>,
                                                      .multiply_by_dot_products = multiply_by_dot_products<Unit>,
                                                      .finish = finish<Unit>};

template <class Unit>
constexpr Routines routines_of{gemm_routines_of<Unit>,
                               gemm_routines_of<InF64<Unit>>,
                               convert<Unit>,
                               {widen_patch<Unit>, fold},
                               {soft_cap<Unit>, weigh<Unit>, differentiate<Unit>},
                               {copy_block<Unit>, multiply_lanes<Unit>}};

}  // namespace estoc::detail::cpu
