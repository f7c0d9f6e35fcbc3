// cuBLAS is column-major, so it computes D's transpose: its A is the weights, and its B the activations.
#include "bench/peers.hpp"
#include "text.hpp"

#ifdef ESTOC_CLI_HAS_CUBLASLT
#include <cublasLt.h>

#include <array>
#include <type_traits>

#include "bench/shared_library.hpp"

namespace estoc::cli {
namespace {

SharedLibrary open_library() {
  const std::string file = text("libcublasLt.so.{}", CUBLAS_VER_MAJOR);
  std::vector<std::string> places = places_in_python_packages("nvidia/*/lib/" + file);
  places.insert(places.begin(), {file, "/usr/local/cuda/lib64/" + file, "/usr/local/cuda-*/lib64/" + file});
  return {"ESTOC_CUBLASLT", places};
}

// NOLINTBEGIN(bugprone-macro-parentheses): it makes a declaration.
#define ESTOC_CUBLASLT_FUNCTION(name) \
  decltype(cublasLt##name)* name = library.function<decltype(cublasLt##name)>("cublasLt" #name)
// NOLINTEND(bugprone-macro-parentheses)

struct Api {
  SharedLibrary library = open_library();
  ESTOC_CUBLASLT_FUNCTION(GetVersion);
  ESTOC_CUBLASLT_FUNCTION(GetStatusName);
  ESTOC_CUBLASLT_FUNCTION(Create);
  ESTOC_CUBLASLT_FUNCTION(Destroy);
  ESTOC_CUBLASLT_FUNCTION(MatrixLayoutCreate);
  ESTOC_CUBLASLT_FUNCTION(MatrixLayoutDestroy);
  ESTOC_CUBLASLT_FUNCTION(MatmulDescCreate);
  ESTOC_CUBLASLT_FUNCTION(MatmulDescDestroy);
  ESTOC_CUBLASLT_FUNCTION(MatmulDescSetAttribute);
  ESTOC_CUBLASLT_FUNCTION(MatmulPreferenceCreate);
  ESTOC_CUBLASLT_FUNCTION(MatmulPreferenceDestroy);
  ESTOC_CUBLASLT_FUNCTION(MatmulPreferenceSetAttribute);
  ESTOC_CUBLASLT_FUNCTION(MatmulAlgoGetHeuristic);
  ESTOC_CUBLASLT_FUNCTION(Matmul);
};

const Api& api() {
  static const Api loaded;
  return loaded;
}

void check(cublasStatus_t status, std::string_view doing) {
  if (status != CUBLAS_STATUS_SUCCESS) fail("{} while {}", api().GetStatusName(status), doing);
}

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

template <class Handle, class... Parameters, class... Arguments>
Owned<Handle> make(cublasStatus_t (*create)(Handle*, Parameters...), cublasStatus_t (*destroy)(Handle),
                   Arguments... arguments) {
  Handle handle = nullptr;
  check(create(&handle, static_cast<Parameters>(arguments)...), "creating a handle");
  return {handle, destroy};
}

cudaDataType cuda_type(DType type) {
  switch (type) {
    case DType::f64: return CUDA_R_64F;
    case DType::f16: return CUDA_R_16F;
    case DType::bf16: return CUDA_R_16BF;
    case DType::e4m3: return CUDA_R_8F_E4M3;
    case DType::e5m2: return CUDA_R_8F_E5M2;
    default: return CUDA_R_32F;
  }
}

Owned<cublasLtMatrixLayout_t> packed(DType type, std::int64_t rows, std::int64_t columns) {
  return make(api().MatrixLayoutCreate, api().MatrixLayoutDestroy, cuda_type(type), rows, columns, rows);
}

/// One problem, in cuBLASLt's terms.
class Product {
 public:
  Product(cublasLtHandle_t handle, std::shared_ptr<const GemmOperands> operands)
      : handle_(handle), operands_(std::move(operands)) {
    set(CUBLASLT_MATMUL_DESC_TRANSA, std::int32_t{CUBLAS_OP_T});
    set(CUBLASLT_MATMUL_DESC_TRANSB, std::int32_t{CUBLAS_OP_N});
    if (!is_fp8(shape_.type)) return;
    // It takes no pitch for the activations' scales, so it would misread padded ones.
    if (shape_.m % 4 != 0) fail("its block scaling needs M % 4 = 0");
#if CUBLAS_VERSION >= 120900
    set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, std::int32_t{CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F});
    set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, std::int32_t{CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F});
    point_at_scales((*operands_)[0]);
#else
    fail("its block scaling needs CUDA 12.9");
#endif
  }

  [[nodiscard]] std::vector<cublasLtMatmulHeuristicResult_t> choices(std::uint64_t workspace_bytes) const {
    const auto preference = make(api().MatmulPreferenceCreate, api().MatmulPreferenceDestroy);
    check(api().MatmulPreferenceSetAttribute(preference.get(), CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                             &workspace_bytes, sizeof(workspace_bytes)),
          "offering a workspace");
    constexpr int most = 8;
    std::vector<cublasLtMatmulHeuristicResult_t> found(most);
    int count = 0;
    check(api().MatmulAlgoGetHeuristic(handle_, operation_.get(), weights_.get(), activations_.get(), output_.get(),
                                       output_.get(), preference.get(), most, found.data(), &count),
          "choosing kernels");
    found.resize(static_cast<std::size_t>(count));
    std::erase_if(found, [](const auto& choice) { return choice.state != CUBLAS_STATUS_SUCCESS; });
    if (found.empty()) fail("it has no kernel for this problem");
    return found;
  }

  void run(int index, const cublasLtMatmulAlgo_t& algorithm, const Buffer& workspace, Stream stream) const {
    static constexpr std::array<float, 2> floats{0, 1};
    static constexpr std::array<double, 2> doubles{0, 1};
    const auto scalar = [&](std::size_t value) {
      return in_f64_ ? static_cast<const void*>(&doubles[value]) : &floats[value];
    };
    const GemmCopy& copy = (*operands_)[index];
    void* const d = copy.d.view().data();
    point_at_scales(copy);
    check(api().Matmul(handle_, operation_.get(), scalar(1), copy.b.data.data(), weights_.get(), copy.a.data.data(),
                       activations_.get(), scalar(0), d, output_.get(), d, output_.get(), &algorithm, workspace.data(),
                       workspace.size(), static_cast<cudaStream_t>(stream)),
          "multiplying");
  }

 private:
  template <class Value>
  void set(cublasLtMatmulDescAttributes_t attribute, Value value) const {
    check(api().MatmulDescSetAttribute(operation_.get(), attribute, &value, sizeof(value)), "describing the problem");
  }

  void point_at_scales(const GemmCopy& copy) const {
    if (!copy.a.scaled || !copy.b.scaled) return;
    set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, copy.b.scaled->scales.data());
    set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, copy.a.scaled->scales.data());
  }

  cublasLtHandle_t handle_;
  std::shared_ptr<const GemmOperands> operands_;
  GemmShape shape_ = operands_->shape();
  bool in_f64_ = shape_.type == DType::f64;
  Owned<cublasLtMatmulDesc_t> operation_ =
      make(api().MatmulDescCreate, api().MatmulDescDestroy, in_f64_ ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F,
           in_f64_ ? CUDA_R_64F : CUDA_R_32F);
  Owned<cublasLtMatrixLayout_t> weights_ = packed(shape_.type, shape_.k, shape_.n);
  Owned<cublasLtMatrixLayout_t> activations_ = packed(shape_.type, shape_.k, shape_.m);
  Owned<cublasLtMatrixLayout_t> output_ = packed(shape_.output_type(), shape_.n, shape_.m);
};

class CublasLt final : public Peer {
 public:
  explicit CublasLt(Rig& rig) : stream_(rig.stream()), workspace_(rig.device(), std::size_t{64} << 20) {}

  [[nodiscard]] std::string name() const override { return "cublaslt"; }

  [[nodiscard]] std::string description() const override {
    const std::size_t version = api().GetVersion();
    return text("cuBLASLt {}.{}.{}, the best of up to 8 choices", version / 10000, version / 100 % 100, version % 100);
  }

  std::vector<Provider> gemm(const std::shared_ptr<const GemmOperands>& operands) override {
    const auto product = std::make_shared<const Product>(handle_.get(), operands);
    const auto choices = product->choices(workspace_.size());
    std::vector<Provider> providers;
    for (const cublasLtMatmulHeuristicResult_t& choice : choices) {
      Provider provider{name(), Role::peer, text("choice {} of {}", providers.size() + 1, choices.size())};
      provider.call = [this, product, choice](int copy) { product->run(copy, choice.algo, workspace_, stream_); };
      (*operands)[0].d.judge(provider, operands->verifier());
      providers.push_back(std::move(provider));
    }
    return providers;
  }

 private:
  Owned<cublasLtHandle_t> handle_ = make(api().Create, api().Destroy);
  Stream stream_;
  Buffer workspace_;
};

}  // namespace

std::unique_ptr<Peer> load_cublaslt(Rig& rig) { return std::make_unique<CublasLt>(rig); }

}  // namespace estoc::cli
#else
std::unique_ptr<estoc::cli::Peer> estoc::cli::load_cublaslt(Rig& /*rig*/) {
  fail("this estoc was built without cuBLASLt's header");
}
#endif
