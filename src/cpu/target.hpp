// The vector units, as the manifest sees them. Each operation has its CPU entries once for every unit.
#pragma once

#include <string>
#include <utility>

#include "core/kernel.hpp"
#include "cpu/info.hpp"
#include "cpu/routines.hpp"

namespace estoc::detail::cpu {

struct Target {
  VectorUnit unit;
  const Routines& routines;
};

/// Widest first, so that among equal prices the widest that this CPU has is chosen.
inline const Target targets[] = {
#if defined(ESTOC_X86_UNITS)
    {VectorUnit::avx512, avx512_routines},
    {VectorUnit::avx2, avx2_routines},
#endif
    {VectorUnit::portable, portable_routines}};

/// An entry that is named for its unit, as "cpu_packed_avx2" is, and refuses every problem on a CPU without that unit.
template <class Base>
class TargetKernel : public Base {
 public:
  TargetKernel(const Target& target, const std::string& path, std::string description)
      : Base("cpu_" + path + "_" + name_of(target.unit), Device::Kind::cpu, std::move(description)), target_(target) {}

  [[nodiscard]] std::string refusal(const typename Base::Served& /*problem*/) const override {
    return target_.unit <= widest_vector_unit() ? "" : std::string("this CPU has no ") + name_of(target_.unit);
  }

 protected:
  [[nodiscard]] const Routines& routines() const { return target_.routines; }

 private:
  Target target_;
};

}  // namespace estoc::detail::cpu
