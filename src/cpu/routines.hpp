// The vector units, each with every operation's routines compiled for its instruction set.
#pragma once

#include "ops/attention/cpu/routines.hpp"
#include "ops/conv/cpu/routines.hpp"
#include "ops/gemm/cpu/routines.hpp"
#include "ops/quantize/cpu/routines.hpp"
#include "ops/reduce/cpu/routines.hpp"

namespace estoc::detail::cpu {

struct Routines {
  GemmRoutines<float> f32;
  GemmRoutines<double> f64;
  ConvertRoutine convert;
  ReduceRoutines reduce;
  AttentionRoutines attention;
  ConvRoutines conv;
};

// Each may be used only on a CPU that has the unit.
extern const Routines portable_routines;
extern const Routines avx2_routines;
extern const Routines avx512_routines;

}  // namespace estoc::detail::cpu
