// Some drivers encode the tensor map of a tensor under 128 KiB as if 128 KiB were mapped from its start.
#include <vector>

#include "guest/contexts.hpp"

namespace estoc::test {
namespace {

using MappingEnd = DeviceTest;

/// Memory that is followed by as many addresses again that are reserved, and not mapped.
class Mapping {
 public:
  Mapping() {
    constexpr const char* action = "mapping memory";
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    check_driver(
        ESTOC_DRIVER(cuMemGetAllocationGranularity, 10020)(&bytes_, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM),
        action);
    check_driver(ESTOC_DRIVER(cuMemAddressReserve, 10020)(&start_, 2 * bytes_, 0, 0, 0), action);
    check_driver(ESTOC_DRIVER(cuMemCreate, 10020)(&memory_, bytes_, &properties, 0), action);
    check_driver(ESTOC_DRIVER(cuMemMap, 10020)(start_, bytes_, 0, memory_, 0), action);
    const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    check_driver(ESTOC_DRIVER(cuMemSetAccess, 10020)(start_, bytes_, &access, 1), action);
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() {
    ESTOC_DRIVER(cuMemUnmap, 10020)(start_, bytes_);
    ESTOC_DRIVER(cuMemRelease, 10020)(memory_);
    ESTOC_DRIVER(cuMemAddressFree, 10020)(start_, 2 * bytes_);
  }

  /// A row-major matrix whose last byte is the mapping's. Every byte of it is `fill`.
  [[nodiscard]] View at_end(DType type, std::int64_t rows, std::int64_t columns, int fill) const {
    const auto bytes = static_cast<std::size_t>(rows * columns * size_of(type));
    void* const data = reinterpret_cast<void*>(start_ + bytes_ - bytes);  // NOLINT(performance-no-int-to-ptr)
    check_cuda(cudaMemset(data, fill, bytes), "filling");
    return {data, type, {rows, columns}, device()};
  }

 private:
  std::size_t bytes_ = 0;
  CUdeviceptr start_ = 0;
  CUmemGenericAllocationHandle memory_ = 0;
};

TEST_F(MappingEnd, SmallOperandsThereAreReadAndWrittenByEveryKernel) {
  check_cuda(cudaSetDevice(0), "selecting the GPU");
  const Mapping for_a;
  const Mapping for_b;
  const Mapping for_d;
  // 0x38 is an e4m3 of 1, and 0x3f3f a bf16 of 191/256. Every sum of their squares here is exact.
  struct Filling {
    DType type;
    int byte;
    float value;
  };
  for (const auto [type, byte, value] : {Filling{DType::e4m3, 0x38, 1}, Filling{DType::bf16, 0x3f, 191 / 256.0F}}) {
    // Tiles overhang the first three shapes in M, N or K, and fit the last.
    for (const auto [m, n, k] : {std::array<std::int64_t, 3>{1, 8, 16}, {5, 24, 144}, {70, 136, 80}, {128, 128, 128}}) {
      const View a = for_a.at_end(type, m, k, byte);
      const View b = for_b.at_end(type, n, k, byte).transposed();
      const std::vector<float> expected(m * n, static_cast<float>(k) * value * value);
      for (const Candidate& candidate : gemm_candidates(a, b, for_d.at_end(DType::f32, m, n, 0))) {
        if (!candidate.refusal.empty()) continue;
        SCOPED_TRACE(detail::message(candidate.name, " at ", Dims{m, n, k}));
        const View d = for_d.at_end(DType::f32, m, n, 0xff);
        gemm(a, b, d, {.kernel = candidate.name});
        std::vector<float> product(m * n);
        ASSERT_EQ(cudaMemcpy(product.data(), d.data(), product.size() * sizeof(float), cudaMemcpyDefault), cudaSuccess);
        ASSERT_EQ(product, expected);
      }
    }
  }
}

}  // namespace
}  // namespace estoc::test
