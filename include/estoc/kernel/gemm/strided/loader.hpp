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
  /// The lanes that load together read so many neighbouring rows, which are spread over each eight.
  static constexpr int together = estoc::min(vector, 8);
  static constexpr Layout k_major{{{together, 8 / together, Extent / 8}, Depth},
                                  {{8 / together * pitch, pitch, 8 * pitch}, 1}};

  template <bool KMajor = false>
  ESTOC_DEVICE static int offset(int mn, int k) {
    return KMajor ? at<k_major>(mn, k) : at<mn_major>(mn, k);
  }

  alignas(16) T elements[Extent * Depth + vector * (BothOrders ? estoc::max(Extent, Depth) : Depth)];
};

/// One thread's share of the copies of a K tile. What lies past an edge becomes zeros, which takes fewer instructions
/// than skipping it. A `Source` is a K tile in global memory: see `StridedSource`.
template <class Panel, int Threads>
class PanelCopy {
  using T = typename Panel::Element;
  static constexpr int element_bytes = sizeof(T);

 public:
  template <class Source>
  ESTOC_DEVICE static void load(Panel& panel, const Source& source, Walk walk) {
    if (!walk.along_k && element_bytes > 1) {
      walk.vectors ? copy<Panel::vector, false>(panel, source) : copy<1, false>(panel, source);
    } else if (!walk.vectors) {
      copy<1, true>(panel, source);
    } else if constexpr (Panel::has_both_orders) {
      copy<Panel::vector, true>(panel, source);
    }
  }

 private:
  /// Each copy moves `Width` elements.
  template <int Width, bool AlongK, class Source>
  ESTOC_DEVICE static void copy(Panel& panel, const Source& source) {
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
    const Source own = source.moved_by(own_mn, own_k);
    T* const landing = panel.elements + Panel::template offset<k_major>(own_mn, own_k);

    const auto for_each_copy = [&](auto visit) {
      ESTOC_UNROLL
      for (int i = 0; i < count; ++i) {
        const int mn = AlongK ? i / rounds * down : i % rounds * across * Width;
        const int k = AlongK ? i % rounds * across * Width : i / rounds * down;
        visit(i, landing + Panel::template offset<k_major>(mn, k), own.address(mn, k),
              own.template valid<Width, AlongK>(mn, k));
      }
    };
    if constexpr (Width * element_bytes >= 4) {
      for_each_copy([](int /*i*/, T* to, const std::byte* from, int valid) {
        arch::copy_async<Width * element_bytes>(to, from, valid * element_bytes);
      });
    } else {
      // cp.async moves at least 4 bytes. All these loads are in flight before the first store waits for its own.
      T held[count];
      own.template with_stored_type<T>([&]<class Stored>(Stored, auto convert) {
        for_each_copy([&](int i, T* /*to*/, const std::byte* from, int valid) {
          held[i] = valid > 0 ? *reinterpret_cast<const Stored*>(from) : Stored{};
        });
        for_each_copy([&](int i, T* to, const std::byte* /*from*/, int /*valid*/) { *to = convert(held[i]); });
      });
    }
  }
};

/// What is left of a matrix from one element on.
struct StridedSource {
  const StridedOperand& operand;
  const std::byte* corner;
  int extent;
  int depth;

  [[nodiscard]] ESTOC_DEVICE StridedSource moved_by(int mn, int k) const {
    return {operand, address(mn, k), extent - mn, depth - k};
  }
  [[nodiscard]] ESTOC_DEVICE const std::byte* address(int mn, int k) const {
    return corner + std::int64_t{mn} * operand.mn_stride + std::int64_t{k} * operand.k_stride;
  }
  /// How many of the `Width` elements from there on exist.
  template <int Width, bool AlongK>
  [[nodiscard]] ESTOC_DEVICE int valid(int mn, int k) const {
    return mn >= extent || k >= depth ? 0 : Width == 1 ? 1 : estoc::min(AlongK ? depth - k : extent - mn, Width);
  }
  /// Calls `visit(a stored element, the function that makes a panel's element of one)`.
  template <class T, class Visit>
  ESTOC_DEVICE static void with_stored_type(Visit visit) {
    visit(T{}, [](T element) { return element; });
  }
};

/// One thread's copies of a matrix, K tile after K tile.
template <class Panel, int Threads>
class PanelLoader {
 public:
  ESTOC_DEVICE void start(const StridedOperand& operand, int batch, int first, int first_k) {
    corner_ = operand.at(batch, first, first_k);
    extent_ = operand.extent - first;
  }

  /// Loads the next K tile, of which `depth` lies inside K.
  ESTOC_DEVICE void load(Panel& panel, const StridedOperand& operand, Walk walk, int depth) {
    PanelCopy<Panel, Threads>::load(panel, StridedSource{operand, corner_, extent_, depth}, walk);
    corner_ += std::int64_t{operand.k_stride} * Panel::depth;
  }

 private:
  const std::byte* corner_ = nullptr;
  int extent_ = 0;
};

}  // namespace estoc::detail
