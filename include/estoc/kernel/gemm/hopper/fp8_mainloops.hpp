// The mainloops of FP8. The tensor core keeps only about 14 bits of an FP8 sum, so each K tile is multiplied into a
// `block_acc` of its own, and then promoted: scaled, and added to the FP32 accumulator. Promotion takes nearly as long
// as the wgmmas, and the mainloops differ in how they keep the tensor core busy meanwhile.
//
// In all of them, a wgmma is in flight when the constructor returns and when `run` does. The constructor leaves the
// last of `acc` untouched, so the previous tile can still be stored from there. With two halves, `run` completes the
// first. ptxas serialises the wgmmas if it cannot follow which are in flight, so each loop is straight code.
#pragma once

#include <type_traits>

#include <estoc/kernel/gemm/block_scales.hpp>
#include <estoc/kernel/gemm/hopper/mainloop.hpp>
#include <estoc/tile/ping_pong.hpp>

namespace estoc::detail {

/// In the place of `PingPong`, where something else fills the tensor core's gaps.
struct NoTurns {
  ESTOC_DEVICE explicit NoTurns(int /*warpgroup*/) {}
  ESTOC_DEVICE void wait() const {}
  ESTOC_DEVICE void pass() const {}
};

template <class Shared, class Turns>
struct Fp8StageReader : StageReader<Shared> {
  ESTOC_DEVICE Fp8StageReader(Shared& storage, int warp_in_cta, bool gathered)
      : StageReader<Shared>(storage, warp_in_cta, gathered), turns(this->warpgroup()) {}

  Turns turns;
};

/// What the mainloops share: the steps of one K tile.
template <class Shared, class Scales, class Turns>
class Fp8Steps {
 public:
  using Reader = Fp8StageReader<Shared, Turns>;

 protected:
  using Acc = typename Shared::Acc;

  /// Waits for the first stage. The turns are taken only if `in_turns`, which both warpgroups must agree on.
  ESTOC_DEVICE Fp8Steps(Reader& reader, const WorkTile& tile, bool in_turns)
      : stages(reader),
        k_tiles(tile.share.k_tiles.count()),
        first_scale_(reader.warp * Acc::rows + Shared::AScales::skew(tile.corner.row)),
        in_turns_(in_turns) {
    stage = stages.wait();
  }

  ESTOC_DEVICE void issue(Acc& block_acc, int from, int half = 0) const {
    if (in_turns_) stages.turns.wait();
    stages.issue(block_acc, from, half, false);
    if (in_turns_) stages.turns.pass();
  }

  /// Issues the loads of this thread's scales from a stage.
  [[nodiscard]] ESTOC_DEVICE Scales scales_in(int from, int half = 0) const {
    return {stages.shared.a_scales[from], first_scale_, stages.shared.b_scales[from], half * Acc::columns};
  }

  /// The pin keeps the additions ahead of the next wgmma, which overwrites `block_acc`.
  ESTOC_DEVICE static void promote(Acc& acc, const Acc& block_acc, const Scales& scales) {
    scales.promote(acc, block_acc);
    pin(acc);
  }

  /// Completes the last K tile, whose wgmmas are the only ones in flight.
  ESTOC_DEVICE void promote_last(Acc& acc, Acc& block_acc, const Scales& scales) {
    finish_product(block_acc);
    stages.release(stage, scales.loaded());
    scales.promote(acc, block_acc);
  }

  Reader& stages;
  int k_tiles;
  int stage;  // The one that the wgmmas in flight read.

 private:
  int first_scale_;  // Of this warp's rows, in a stage.
  bool in_turns_;
};

/// Two `block_acc`s: one is promoted while the other is multiplied. For tiles up to 128 wide, which have the registers.
template <class Shared, class Scales = ThreadScales<typename Shared::Acc>>
class Fp8DoubleBufferedMainloop : public Fp8Steps<Shared, Scales, NoTurns> {
  using Steps = Fp8Steps<Shared, Scales, NoTurns>;
  using Acc = typename Shared::Acc;
  using Steps::issue, Steps::k_tiles, Steps::promote, Steps::promote_last, Steps::scales_in, Steps::stage,
      Steps::stages;

 public:
  template <class Scheduler>
  ESTOC_DEVICE Fp8DoubleBufferedMainloop(typename Steps::Reader& reader, const Scheduler& /*scheduler*/,
                                         const WorkTile& tile, Acc (&/*acc*/)[1])
      : Steps(reader, tile, false) {
    issue(even_, stage);
    scales_ = scales_in(stage);
  }

  /// A round is two K tiles, so that each `block_acc` stays in its own registers.
  ESTOC_DEVICE void run(Acc (&acc)[1]) {
    acc[0].clear();
    ESTOC_NO_UNROLL
    for (int k_tile = 2; k_tile < k_tiles; k_tile += 2) {
      issue_next_and_promote(acc[0], even_, odd_);
      issue_next_and_promote(acc[0], odd_, even_);
    }
  }

  ESTOC_DEVICE void finish(Acc (&acc)[1]) {
    if (k_tiles % 2 == 0) {
      issue_next_and_promote(acc[0], even_, odd_);
      promote_last(acc[0], odd_, scales_);
    } else {
      promote_last(acc[0], even_, scales_);
    }
  }

 private:
  ESTOC_DEVICE void issue_next_and_promote(Acc& acc, Acc& in_flight, Acc& spare) {
    const int next = stages.wait();
    const Scales next_scales = scales_in(next);
    issue(spare, next);
    finish_product<1>(in_flight);
    stages.release(stage, scales_.loaded());
    promote(acc, in_flight, scales_);
    stage = next;
    scales_ = next_scales;
  }

  Acc even_;
  Acc odd_;
  Scales scales_;
};

/// One `block_acc`. Two warpgroups that have an SM to themselves ping-pong, so that one promotes while the other
/// multiplies. A third warpgroup, or the SM's other CTAs, fill the gaps without taking turns.
template <class Shared, class Scales = ThreadScales<typename Shared::Acc>,
          class Turns =
              std::conditional_t<Shared::config.consumers() == 2 && Shared::config.ctas_per_sm == 1, PingPong, NoTurns>>
class Fp8PingPongMainloop : public Fp8Steps<Shared, Scales, Turns> {
  using Steps = Fp8Steps<Shared, Scales, Turns>;
  using Acc = typename Shared::Acc;
  using Steps::issue, Steps::k_tiles, Steps::promote, Steps::promote_last, Steps::scales_in, Steps::stage,
      Steps::stages;
  /// A few scales are loaded a whole K tile before they are used. One for each column would take too many registers.
  static constexpr bool loads_ahead = Shared::BScales::group > 1;

 public:
  template <class Scheduler>
  ESTOC_DEVICE Fp8PingPongMainloop(typename Steps::Reader& reader, const Scheduler& scheduler, const WorkTile& tile,
                                   Acc (&/*acc*/)[1])
      : Steps(reader, tile, !scheduler.is_idle(tile, wgmma_rows)) {
    issue(block_acc_, stage);
    if constexpr (loads_ahead) scales_ = scales_in(stage);
  }

  ESTOC_DEVICE void run(Acc (&acc)[1]) {
    acc[0].clear();
    ESTOC_NO_UNROLL
    for (int k_tile = 1; k_tile < k_tiles; ++k_tile) {
      const Scales scales = scales_in_flight();
      const int next = stages.wait();
      if constexpr (loads_ahead) scales_ = scales_in(next);
      finish_product(block_acc_);
      stages.release(stage, scales.loaded());
      promote(acc[0], block_acc_, scales);
      issue(block_acc_, next);
      stage = next;
    }
  }

  ESTOC_DEVICE void finish(Acc (&acc)[1]) { promote_last(acc[0], block_acc_, scales_in_flight()); }

 private:
  [[nodiscard]] ESTOC_DEVICE Scales scales_in_flight() const { return loads_ahead ? scales_ : scales_in(stage); }

  Acc block_acc_;
  Scales scales_;
};

/// For tiles so wide that the registers hold a `block_acc` for only half of the columns. The left and right halves of
/// each K tile are multiplied one after the other, and the two warpgroups ping-pong.
template <class Shared, class Scales = ThreadScales<typename Shared::Acc>>
class Fp8TwoHalvesMainloop : public Fp8Steps<Shared, Scales, PingPong> {
  using Steps = Fp8Steps<Shared, Scales, PingPong>;
  using Acc = typename Shared::Acc;
  using Steps::issue, Steps::k_tiles, Steps::promote, Steps::promote_last, Steps::scales_in, Steps::stage,
      Steps::stages;
  static constexpr int left = 0;
  static constexpr int right = 1;

 public:
  template <class Scheduler>
  ESTOC_DEVICE Fp8TwoHalvesMainloop(typename Steps::Reader& reader, const Scheduler& scheduler, const WorkTile& tile,
                                    Acc (&acc)[2])
      : Steps(reader, tile, scheduler.params(tile).ping_pong && !scheduler.is_idle(tile, wgmma_rows)) {
    issue(block_acc_, stage, left);
    right_scales_ = scales_in(stage, right);
    acc[left].clear();
    promote_left_and_issue_right(acc[left], scales_in(stage, left));
  }

  ESTOC_DEVICE void run(Acc (&acc)[2]) {
    acc[right].clear();
    ESTOC_NO_UNROLL
    for (int k_tile = 1; k_tile < k_tiles; ++k_tile) {
      const int next = stages.wait();
      const Scales next_left_scales = scales_in(next, left);
      const Scales next_right_scales = scales_in(next, right);
      finish_product(block_acc_);
      stages.release(stage, right_scales_.loaded());
      promote(acc[right], block_acc_, right_scales_);
      issue(block_acc_, next, left);
      stage = next;
      promote_left_and_issue_right(acc[left], next_left_scales);
      right_scales_ = next_right_scales;
    }
  }

  ESTOC_DEVICE void finish(Acc (&acc)[2]) { promote_last(acc[right], block_acc_, right_scales_); }

 private:
  ESTOC_DEVICE void promote_left_and_issue_right(Acc& acc, const Scales& scales) {
    finish_product(block_acc_);
    promote(acc, block_acc_, scales);
    issue(block_acc_, stage, right);
  }

  Acc block_acc_;
  Scales right_scales_;
};

/// Two halves, with a scale for each column. Those do not fit in the registers, so promotion reads most of them from
/// the stage as it goes, and the stage is released only afterwards.
template <class Shared, class Scales = LateScales<typename Shared::Acc>>
class Fp8ColumnScalesMainloop : public Fp8Steps<Shared, Scales, NoTurns> {
  using Steps = Fp8Steps<Shared, Scales, NoTurns>;
  using Acc = typename Shared::Acc;
  using Steps::issue, Steps::k_tiles, Steps::promote, Steps::scales_in, Steps::stage, Steps::stages;
  static constexpr int left = 0;
  static constexpr int right = 1;

 public:
  template <class Scheduler>
  ESTOC_DEVICE Fp8ColumnScalesMainloop(typename Steps::Reader& reader, const Scheduler& /*scheduler*/,
                                       const WorkTile& tile, Acc (&acc)[2])
      : Steps(reader, tile, false) {
    issue(block_acc_, stage, left);
    acc[left].clear();
    promote_left_and_issue_right(acc[left]);
  }

  ESTOC_DEVICE void run(Acc (&acc)[2]) {
    acc[right].clear();
    ESTOC_NO_UNROLL
    for (int k_tile = 1; k_tile < k_tiles; ++k_tile) {
      const Scales scales = scales_in(stage, right);
      const int next = stages.wait();
      finish_product(block_acc_);
      promote(acc[right], block_acc_, scales);
      issue(block_acc_, next, left);
      // That wgmma overwrites what promotion read, so it was issued only once promotion had all its scales.
      stages.release(stage, true);
      stage = next;
      promote_left_and_issue_right(acc[left]);
    }
  }

  ESTOC_DEVICE void finish(Acc (&acc)[2]) {
    const Scales scales = scales_in(stage, right);
    finish_product(block_acc_);
    scales.promote(acc[right], block_acc_);
    arch::fence_async_shared();  // TMA must not refill the stage under the loads of the scales.
    stages.release(stage);
  }

 private:
  ESTOC_DEVICE void promote_left_and_issue_right(Acc& acc) {
    const Scales scales = scales_in(stage, left);
    finish_product(block_acc_);
    promote(acc, block_acc_, scales);
    issue(block_acc_, stage, right);
  }

  Acc block_acc_;
};

template <class Shared, Fp8Mainloop Kind = Shared::config.mainloop>
using Fp8MainloopOf = std::conditional_t<
    Kind == Fp8Mainloop::two_halves,
    std::conditional_t<Shared::BScales::group == 1, Fp8ColumnScalesMainloop<Shared>, Fp8TwoHalvesMainloop<Shared>>,
    std::conditional_t<Kind == Fp8Mainloop::ping_pong, Fp8PingPongMainloop<Shared>, Fp8DoubleBufferedMainloop<Shared>>>;

}  // namespace estoc::detail
