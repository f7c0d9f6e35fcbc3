// cuBLAS is column-major, so of a row-major D it computes the transpose: its A is the weights, and its B the
// activations.
#include "bench/gemm_peer.hpp"
#include "text.hpp"

#ifdef ESTOC_CLI_HAS_CUBLASLT
#include <cublasLt.h>

#include <array>
#include <type_traits>

#include "bench/shared_library.hpp"

namespace estoc::cli {
namespace {

SharedLibrary open_cublaslt() {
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
  SharedLibrary library = open_cublaslt();
  ESTOC_CUBLASLT_FUNCTION(GetVersion);
  ESTOC_CUBLASLT_FUNCTION(GetStatusName);
  ESTOC_CUBLASLT_FUNCTION(Create);
  ESTOC_CUBLASLT_FUNCTION(Destroy);
  ESTOC_CUBLASLT_FUNCTION(MatrixLayoutCreate);
  ESTOC_CUBLASLT_FUNCTION(MatrixLayoutDestroy);
  ESTOC_CUBLASLT_FUNCTION(MatrixLayoutSetAttribute);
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
    case DType::s8: return CUDA_R_8I;
    case DType::u8: return CUDA_R_8U;
    case DType::s32: return CUDA_R_32I;
    case DType::f32: return CUDA_R_32F;
    default: fail("it is not given {} here", name_of(type));
  }
}

DType accumulator_type(const GemmShape& shape) {
  if (is_integer(shape.type)) return DType::s32;
  return shape.type == DType::f64 ? DType::f64 : DType::f32;
}

cublasComputeType_t compute_type(const GemmShape& shape) {
  if (is_integer(shape.type)) return CUBLAS_COMPUTE_32I;
  if (shape.type == DType::f64) return CUBLAS_COMPUTE_64F;
  return shape.math == Math::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

/// To cuBLASLt, a row-major matrix is its own transpose.
Owned<cublasLtMatrixLayout_t> layout_of(const Storage& storage) {
  const std::int64_t contiguous = storage.column_major ? storage.rows() : storage.columns();
  const std::int64_t lines = storage.column_major ? storage.columns() : storage.rows();
  auto layout =
      make(api().MatrixLayoutCreate, api().MatrixLayoutDestroy, cuda_type(storage.type), contiguous, lines, contiguous);
  const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
    check(api().MatrixLayoutSetAttribute(layout.get(), attribute, &value, sizeof(value)), "describing a batch");
  };
  if (storage.batches() > 1) {
    set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(storage.batches()));
    set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, contiguous * lines);
  }
  return layout;
}

#if CUBLAS_VERSION >= 120900
std::int32_t scale_mode(const Storage& operand, const Scaling& scaling) {
  if (scaling.type == DType::f32 && scaling.origin == Block{}) {
    if (scaling.block == per_tensor) return CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F;
    if (scaling.block == per_row) return CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F;
    if (scaling.block == Block{128, 128}) return CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F;
    if (scaling.block == Block{1, 128}) {
      // It takes no pitch for these scales, so it would misread padded ones.
      if (operand.rows() % 4 != 0) fail("its block scaling needs M % 4 = 0");
      return CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F;
    }
  }
  fail("it has no such scaling");
}
#endif

/// `alpha` or `beta`, in the type of the accumulator.
class Scalar {
 public:
  Scalar(double value, DType type) {
    with_elements(bytes_.data(), type, [value]<class T>(T* place) { *place = static_cast<T>(value); });
  }

  [[nodiscard]] const void* address() const { return bytes_.data(); }

 private:
  alignas(double) std::array<std::byte, sizeof(double)> bytes_{};
};

/// One problem, in cuBLASLt's terms. It has fast accumulation only where estoc does.
class Product {
 public:
  Product(cublasLtHandle_t handle, std::shared_ptr<const GemmOperands> operands)
      : handle_(handle), operands_(std::move(operands)) {
    set(CUBLASLT_MATMUL_DESC_TRANSA, std::int32_t{left_.column_major ? CUBLAS_OP_N : CUBLAS_OP_T});
    set(CUBLASLT_MATMUL_DESC_TRANSB, std::int32_t{right_.column_major ? CUBLAS_OP_T : CUBLAS_OP_N});
    if (operands_->shape().math == Math::fast) set(CUBLASLT_MATMUL_DESC_FAST_ACCUM, std::int8_t{1});
    describe_epilogue();
    describe_scales();
  }

  [[nodiscard]] std::vector<cublasLtMatmulHeuristicResult_t> choices(std::uint64_t workspace_bytes) const {
    const auto preference = make(api().MatmulPreferenceCreate, api().MatmulPreferenceDestroy);
    check(api().MatmulPreferenceSetAttribute(preference.get(), CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                             &workspace_bytes, sizeof(workspace_bytes)),
          "offering a workspace");
    constexpr int most = 8;
    std::vector<cublasLtMatmulHeuristicResult_t> found(most);
    int count = 0;
    check(api().MatmulAlgoGetHeuristic(handle_, operation_.get(), left_layout_.get(), right_layout_.get(),
                                       output_layout_.get(), output_layout_.get(), preference.get(), most, found.data(),
                                       &count),
          "choosing kernels");
    found.resize(static_cast<std::size_t>(count));
    std::erase_if(found, [](const auto& choice) { return choice.state != CUBLAS_STATUS_SUCCESS; });
    if (found.empty()) fail("it has no kernel for this problem");
    return found;
  }

  void run(int index, const cublasLtMatmulAlgo_t& algorithm, const Buffer& workspace, Stream stream) const {
    const GemmCopy& copy = (*operands_)[index];
    void* const d = copy.d.view().data();
    point_at_scales(copy);
    check(api().Matmul(handle_, operation_.get(), alpha_.address(), left_of(copy).data.data(), left_layout_.get(),
                       right_of(copy).data.data(), right_layout_.get(), beta_.address(), d, output_layout_.get(), d,
                       output_layout_.get(), &algorithm, workspace.data(), workspace.size(),
                       static_cast<cudaStream_t>(stream)),
          "multiplying");
  }

 private:
  template <class Value>
  void set(cublasLtMatmulDescAttributes_t attribute, Value value) const {
    check(api().MatmulDescSetAttribute(operation_.get(), attribute, &value, sizeof(value)), "describing the problem");
  }

  [[nodiscard]] const Input& left_of(const GemmCopy& copy) const { return shape_.column_major_d ? copy.a : copy.b; }
  [[nodiscard]] const Input& right_of(const GemmCopy& copy) const { return shape_.column_major_d ? copy.b : copy.a; }

  /// Its GELU is the form with tanh, which differs from the exact one by less than the bound of a long sum.
  void describe_epilogue() const {
    const bool gelu = shape_.activation == Activation::gelu || shape_.activation == Activation::gelu_tanh;
    const std::optional<View> bias = operands_->options(0).bias;
    if ((shape_.activation != Activation::none && !gelu) || (bias && shape_.column_major_d) ||
        is_fp8(shape_.output_type())) {
      fail("it has no such epilogue");
    }
    if (!bias && !gelu) return;
    const cublasLtEpilogue_t biased = gelu ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, static_cast<std::uint32_t>(bias ? biased : CUBLASLT_EPILOGUE_GELU));
    if (bias) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias->data());
  }

  void describe_scales() const {
    if (!left_.scaling || !right_.scaling) return;
#if CUBLAS_VERSION >= 120900
    const Block& left = left_.scaling->block;
    const Block& right = right_.scaling->block;
    if ((left[1] == whole || right[1] == whole) && left != right) fail("it has no such scaling");
    set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, scale_mode(left_, *left_.scaling));
    set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, scale_mode(right_, *right_.scaling));
    point_at_scales((*operands_)[0]);
#else
    fail("its scaling modes need CUDA 12.9");
#endif
  }

  void point_at_scales(const GemmCopy& copy) const {
    const std::optional<Scaled>& left = left_of(copy).scaled;
    const std::optional<Scaled>& right = right_of(copy).scaled;
    if (!left || !right) return;
    set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, left->scales.data());
    set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, right->scales.data());
  }

  cublasLtHandle_t handle_;
  std::shared_ptr<const GemmOperands> operands_;
  GemmShape shape_ = operands_->shape();
  Storage left_ = shape_.column_major_d ? shape_.stored_a() : shape_.stored_b();
  Storage right_ = shape_.column_major_d ? shape_.stored_b() : shape_.stored_a();
  Scalar alpha_{shape_.alpha(), accumulator_type(shape_)};
  Scalar beta_{shape_.accumulates ? 1.0 : 0.0, accumulator_type(shape_)};
  Owned<cublasLtMatmulDesc_t> operation_ =
      make(api().MatmulDescCreate, api().MatmulDescDestroy, compute_type(shape_), cuda_type(accumulator_type(shape_)));
  Owned<cublasLtMatrixLayout_t> left_layout_ = layout_of(left_);
  Owned<cublasLtMatrixLayout_t> right_layout_ = layout_of(right_);
  Owned<cublasLtMatrixLayout_t> output_layout_ = layout_of(shape_.stored_d());
};

class CublasLt final : public GemmPeer {
 public:
  explicit CublasLt(BenchDevice& device) : stream_(device.stream()), workspace_(device.id(), std::size_t{64} << 20) {}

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
      operands->judge(provider);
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

std::unique_ptr<Peer> load_cublaslt(BenchDevice& device, int /*threads*/) { return std::make_unique<CublasLt>(device); }

}  // namespace estoc::cli
#else
std::unique_ptr<estoc::cli::Peer> estoc::cli::load_cublaslt(BenchDevice& /*device*/, int /*threads*/) {
  fail("this estoc was built without cuBLASLt's header");
}
#endif
