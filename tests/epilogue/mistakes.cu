// Each macro turns on one mistake, which must fail to compile. With none, the file compiles.
#include <estoc/kernel/custom_gemm.hpp>

namespace estoc {

struct Functor {
#if defined(MISSING_PARAMETER)
  __device__ float operator()(float product) const { return product; }
#elif defined(OUTPUT_BY_VALUE)
  __device__ float operator()(float product, float term) const { return term * product; }
#elif defined(INPUT_AS_INTEGER)
  __device__ float operator()(float product, float& term, int bias) const { return term = product + bias; }
#else
  __device__ float operator()(float product, float& term) const { return term = product; }
#endif
};

struct Product {
  __device__ static float identity() { return 1; }
  __device__ static float combine(float first, float second) { return first * second; }
#if !defined(REDUCER_WITHOUT_FINISH)
  __device__ static float finish(float product) { return product; }
#endif
};

void multiply(const View& a, const View& b, const View& d, const View& result) {
#if defined(INPUT_AS_INTEGER)
  custom_gemm<DType::bf16, 64>(a, b, d, Functor{}, {}, epilogue::reduce_all<Product>(result), epilogue::input(a));
#else
  custom_gemm<DType::bf16, 64>(a, b, d, Functor{}, {}, epilogue::reduce_all<Product>(result));
#endif
}

}  // namespace estoc
