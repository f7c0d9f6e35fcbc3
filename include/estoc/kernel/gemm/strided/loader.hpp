// Loading one operand of the strided GEMM, whatever its strides and alignment.
#pragma once

#include <estoc/arch/arch.hpp>
#include <estoc/kernel/gemm/strided/config.hpp>
#include <estoc/layout/for_kernels.hpp>

namespace estoc::detail {

/// One K tile of an operand, in shared memory. With `BothOrders` it lies as it was walked, and else it is MN-major.
/// Padding keeps every walk and every product off shared banks.
template <class T, int Extent, int Depth, bool BothOrders>
struct Panel {
  using Element = T;
  static constexpr int extent = Extent;
  static constexpr int depth = Depth;
  static constexpr int vector = 16 / sizeof(T);
  static constexpr bool has_both_orders = BothOrders;
  static constexpr int pitch = Depth + vector;
  static constexpr Layout mn_major{{Extent, Depth}, {1, Extent + vector}};
  /// The lanes that load together read `vector` neighbouring rows, which are spread over each eight.
  static constexpr Layout k_major{{{vector, 8 / vector, Extent / 8}, Depth},
                                  {{8 / vector * pitch, pitch, 8 * pitch}, 1}};

  template <bool KMajor = false>
  ESTOC_DEVICE static int offset(int mn, int k) {
    return KMajor ? at<k_major>(mn, k) : at<mn_major>(mn, k);
  }

  alignas(16) T elements[Extent * Depth + vector * (BothOrders ? estoc::max(Extent, Depth) : Depth)];
};

/// One thread's share of the copies, K tile after K tile. What lies past an edge becomes zeros, which takes fewer
/// instructions than skipping it.
template <class Panel, int Threads>
class PanelLoader {
  using T = typename Panel::Element;
  static constexpr int element_bytes = sizeof(T);

 public:
  ESTOC_DEVICE void start(const StridedOperand& operand, int batch, int first, int first_k) {
    corner_ = operand.at(batch, first, first_k);
    extent_ = operand.extent - first;
  }

  /// Loads the next K tile, of which `depth` lies inside K.
  ESTOC_DEVICE void load(Panel& panel, const StridedOperand& operand, Walk walk, int depth) {
    if (!walk.along_k) {
      walk.vectors ? copy<Panel::vector, false>(panel, operand, depth) : copy<1, false>(panel, operand, depth);
    } else if (!walk.vectors) {
      copy<1, true>(panel, operand, depth);
    } else if constexpr (Panel::has_both_orders) {
      copy<Panel::vector, true>(panel, operand, depth);
    }
    corner_ += std::int64_t{operand.k_stride} * Panel::depth;
  }

 private:
  /// Each copy moves `Width` elements.
  template <int Width, bool AlongK>
  ESTOC_DEVICE void copy(Panel& panel, const StridedOperand& operand, int depth) const {
    constexpr bool k_major = AlongK && Panel::has_both_orders;
    constexpr int per_line = (AlongK ? Panel::depth : Panel::extent) / Width;
    // A transposing warp takes two lines, which halves its bank conflicts and costs one more line of L1.
    constexpr int across = estoc::min(per_line, AlongK && !k_major ? 16 : Threads);
    constexpr int down = Threads / across;
    constexpr int rounds = per_line / across;
    constexpr int lines = AlongK ? Panel::extent : Panel::depth;
    constexpr int count = rounds * ceil_div(lines, down);
    const auto thread = static_cast<int>(threadIdx.x);
    if (down > lines && thread / across >= lines) return;
    const int own_mn = AlongK ? thread / across : thread % across * Width;
    const int own_k = AlongK ? thread % across * Width : thread / across;
    const std::byte* const source =
        corner_ + std::int64_t{own_mn} * operand.mn_stride + std::int64_t{own_k} * operand.k_stride;
    T* const landing = panel.elements + Panel::template offset<k_major>(own_mn, own_k);
    const int mn_left = extent_ - own_mn;
    const int k_left = depth - own_k;

    const auto for_each_copy = [&](auto visit) {
      ESTOC_UNROLL
      for (int i = 0; i < count; ++i) {
        const int mn = AlongK ? i / rounds * down : i % rounds * across * Width;
        const int k = AlongK ? i % rounds * across * Width : i / rounds * down;
        const int valid = mn >= mn_left || k >= k_left ? 0
                          : Width == 1                 ? 1
                                                       : estoc::min(AlongK ? k_left - k : mn_left - mn, Width);
        visit(i, landing + Panel::template offset<k_major>(mn, k),
              source + std::int64_t{operand.mn_stride} * mn + std::int64_t{operand.k_stride} * k, valid);
      }
    };
    if constexpr (Width * element_bytes >= 4) {
      for_each_copy([](int /*i*/, T* to, const std::byte* from, int valid) {
        arch::copy_async<Width * element_bytes>(to, from, valid * element_bytes);
      });
    } else {
      // cp.async moves at least 4 bytes. All these loads are in flight before the first store waits for its own.
      T held[count];
      for_each_copy([&](int i, T* /*to*/, const std::byte* from, int valid) {
        held[i] = valid > 0 ? *reinterpret_cast<const T*>(from) : T{};
      });
      for_each_copy([&](int i, T* to, const std::byte* /*from*/, int /*valid*/) { *to = held[i]; });
    }
  }

  const std::byte* corner_ = nullptr;
  int extent_ = 0;
};

}  // namespace estoc::detail
