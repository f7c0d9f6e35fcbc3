#include <cstdlib>
#include <limits>

#include "bench/gemm_peer.hpp"
#include "bench/shared_library.hpp"
#include "text.hpp"
#include "values.hpp"

namespace estoc::cli {
namespace {

// From the CBLAS standard.
constexpr int row_major = 101;
constexpr int as_stored = 111;
constexpr int transpose = 112;

template <class Real, class Index>
using Gemm = void(int order, int a_form, int b_form, Index m, Index n, Index k, Real alpha, const Real* a,
                  Index a_pitch, const Real* b, Index b_pitch, Real beta, Real* c, Index c_pitch);
template <class Real, class Index>
using Gemv = void(int order, int form, Index rows, Index columns, Real alpha, const Real* matrix, Index pitch,
                  const Real* x, Index x_step, Real beta, Real* y, Index y_step);

SharedLibrary open_openblas() {
  // Left set, these would hold OpenBLAS to an older kernel than the processor's best.
  unsetenv("OPENBLAS_CORETYPE");
  unsetenv("OPENBLAS_L2_SIZE");
  std::vector<std::string> places = places_in_python_packages("numpy.libs/lib*openblas*.so");
  places.insert(places.begin(), {"libopenblas.so.0", "libopenblas.so"});
  return {"ESTOC_OPENBLAS", places};
}

/// The OpenBLAS core that uses this processor's vector unit, if `core` does not. A name that is not listed is newer
/// than these, or is not for x86.
const char* better_core(const std::string& core) {
  static const Pattern lacks_avx2 = pattern(
      "^(unknown|generic|katmai|coppermine|northwood|prescott|banias|atom|core2|penryn|dunnington|nehalem|sandybridge|"
      "athlon|opteron.*|barcelona|nano|bobcat|bulldozer|piledriver|steamroller)$");
  static const Pattern lacks_avx512 = pattern("^(haswell|zen|excavator)$");
  const std::string& unit = cpu_info().vector_unit;
  if (unit == "avx512" && (lacks_avx2(core) || lacks_avx512(core))) return "SkylakeX";
  return unit == "avx2" && lacks_avx2(core) ? "Haswell" : nullptr;
}

class OpenBlas final : public GemmPeer {
 public:
  OpenBlas(BenchDevice& device, int threads) : device_(device) {
    // The builds in Python's wheels decorate their symbols, and some take 64-bit extents.
    for (const char* prefix : {"", "scipy_"}) {
      for (const char* suffix : {"", "64_"}) {
        if (!library_.has(text("{}cblas_sgemm{}", prefix, suffix))) continue;
        prefix_ = prefix;
        suffix_ = suffix;
      }
    }
    use_best_core();
    function<void(int)>("openblas_set_num_threads")(threads);
    configuration_ = function<const char*()>("openblas_get_config")();
  }

  [[nodiscard]] std::string name() const override { return "openblas"; }

  [[nodiscard]] std::string description() const override {
    const std::string version = configuration_.substr(0, configuration_.find(' ', configuration_.find(' ') + 1));
    return text("{}, its {} kernels, {} threads", version, core_, function<int()>("openblas_get_num_threads")());
  }

  std::vector<Provider> gemm(const std::shared_ptr<const GemmOperands>& operands) override {
    const GemmShape& shape = operands->shape();
    if (is_integer(shape.type)) fail("it has no product of integers");
    if (shape != GemmShape{shape.m, shape.n, shape.k, shape.type, shape.math}) fail("it is timed only on plain layers");
    const bool wide_indices = configuration_.find("USE64BITINT") != std::string::npos;
    if (shape.type == DType::f64) {
      return {wide_indices ? provider<double, std::int64_t>(*operands) : provider<double, int>(*operands)};
    }
    return {wide_indices ? provider<float, std::int64_t>(*operands) : provider<float, int>(*operands)};
  }

 private:
  template <class Function>
  [[nodiscard]] Function* function(const std::string& symbol) const {
    return library_.function<Function>(prefix_ + symbol + suffix_);
  }

  /// OpenBLAS picks its kernels by the processor's model, and takes SSE3 ones for a model that is newer than itself.
  void use_best_core() {
    const auto current_core = [this] { return function<const char*()>("openblas_get_corename")(); };
    core_ = current_core();
    const char* const better = better_core(core_);
    if (better == nullptr) return;
    setenv("OPENBLAS_CORETYPE", better, 1);
    library_.reload();
    core_ = current_core();
    if (better_core(core_) == nullptr) return;
    fail(
        "OpenBLAS keeps to its {} kernels, which do not use {}, so a ratio would flatter estoc; ESTOC_OPENBLAS can "
        "name another build",
        core_, cpu_info().vector_unit);
  }

  /// OpenBLAS has no narrow types, so it is given their values in f32, before any timing.
  template <class Real>
  const Real* widened(const Input& input) {
    if (size_of(input.data.dtype()) == sizeof(Real)) return static_cast<const Real*>(input.data.data());
    const OperandMatrix matrix = matrix_of(input.operand());
    Real* const wide = device_.take_array<Real>(matrix.rows * matrix.columns);
    for (std::int64_t row = 0; row < matrix.rows; ++row) {
      for (std::int64_t column = 0; column < matrix.columns; ++column) {
        wide[row * matrix.values.row_stride + column * matrix.values.column_stride] =
            static_cast<Real>(matrix(row, column));
      }
    }
    return wide;
  }

  template <class Real, class Index>
  Provider provider(const GemmOperands& operands) {
    const GemmShape& shape = operands.shape();
    const DType type = sizeof(Real) == sizeof(double) ? DType::f64 : DType::f32;
    const auto m = static_cast<Index>(shape.m);
    const auto n = static_cast<Index>(shape.n);
    const auto k = static_cast<Index>(shape.k);
    const Real* const a = widened<Real>(operands[0].a);
    const Real* const b = widened<Real>(operands[0].b);
    const GuardedOutput output(device_, {{shape.m, shape.n}, type});
    auto* const d = static_cast<Real*>(output.view().data());

    // One row is a matrix-vector product, for which OpenBLAS has a much faster routine.
    const std::string routine = text("{}{}", type == DType::f64 ? 'd' : 's', m == 1 ? "gemv" : "gemm");
    Provider result{name(), Role::peer, text("{} {}", routine, core_)};
    if (m == 1) {
      result.call = [=, multiply = function<Gemv<Real, Index>>("cblas_" + routine)](int /*copy*/) {
        multiply(row_major, as_stored, n, k, 1, b, k, a, 1, 0, d, 1);
      };
    } else {
      result.call = [=, multiply = function<Gemm<Real, Index>>("cblas_" + routine)](int /*copy*/) {
        multiply(row_major, as_stored, transpose, m, n, k, 1, a, k, b, k, 0, d, n);
      };
    }
    output.judge(result, operands.check());
    return result;
  }

  BenchDevice& device_;
  SharedLibrary library_ = open_openblas();
  std::string prefix_;
  std::string suffix_;
  std::string configuration_;
  std::string core_;
};

}  // namespace

std::unique_ptr<Peer> load_openblas(BenchDevice& device, int threads) {
  return std::make_unique<OpenBlas>(device, threads);
}

}  // namespace estoc::cli
