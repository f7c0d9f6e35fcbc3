#include "core/manifest.hpp"
#include "core/message.hpp"
#include "cpu/target.hpp"
#include "ops/attention/cpu/tile.hpp"

namespace estoc::detail {
namespace {

template <class P>
class TiledAttention final : public cpu::TargetKernel<StreamingKernel<P>> {
 public:
  explicit TiledAttention(const cpu::Target& target)
      : cpu::TargetKernel<StreamingKernel<P>>(target, std::string(P::operation.name),
                                              message("Any problem, in FP32, in tiles of ", cpu::tile_queries,
                                                      " queries by ", cpu::block_keys, " keys")) {}

  void run(const P& problem, const Schedule& /*schedule*/, const Resources& /*resources*/) const override {
    cpu::attend(problem, this->routines());
  }
};

}  // namespace

void add_cpu_attention(Manifest& manifest) {
  for (const cpu::Target& target : cpu::targets) {
    manifest.add<TiledAttention<AttentionProblem>>(target);
    manifest.add<TiledAttention<AttentionBackwardProblem>>(target);
  }
}

}  // namespace estoc::detail
