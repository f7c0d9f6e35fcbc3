#pragma once

#include <estoc/tile/pipeline.hpp>

namespace estoc {

/// A `Pipeline` whose stages each carry a message to the consumers, such as which tile the stage belongs to, or that
/// there are no more. It lives in shared memory, and one thread of the block posts.
///
///     const int stage = producer.acquire();
///     load_tile(tiles[stage], map, corner, producer.post(stage, work, Tile::bytes));
///
///     const int stage = consumer.wait();
///     const Work work = consumer.message(stage);
template <class Message, int Stages, int ConsumerWarps, int Blocks = 1>
class MessagePipeline : public Pipeline<Stages, ConsumerWarps, Blocks> {
  using Ring = Pipeline<Stages, ConsumerWarps, Blocks>;

 public:
  class Producer : public Ring::Producer {
   public:
    ESTOC_DEVICE explicit Producer(MessagePipeline& pipeline)
        : Ring::Producer(pipeline), messages_(pipeline.messages_) {}

    /// Takes the place of `expect_bytes`. With no bytes, the stage carries only its message.
    ESTOC_DEVICE arch::Barrier& post(int stage, const Message& message, int bytes = 0) {
      messages_[stage] = message;
      return this->expect_bytes(stage, bytes);
    }

   private:
    Message* messages_;
  };

  class Consumer : public Ring::Consumer {
   public:
    ESTOC_DEVICE explicit Consumer(MessagePipeline& pipeline)
        : Ring::Consumer(pipeline), messages_(pipeline.messages_) {}

    /// Call it between the stage's `wait` and its `release`.
    [[nodiscard]] ESTOC_DEVICE Message message(int stage) const { return messages_[stage]; }

   private:
    const Message* messages_;
  };

 private:
  Message messages_[Stages];
};

}  // namespace estoc
