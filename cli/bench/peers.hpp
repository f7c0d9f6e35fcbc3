// Other libraries, timed beside estoc. They are loaded at run time, so the command starts without them.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "bench_device/bench_device.hpp"

namespace estoc::cli {

/// Each operation derives an interface of its own from this one, as `GemmPeer` does.
class Peer {
 public:
  Peer() = default;
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  virtual ~Peer() = default;

  /// The provider's name in the report.
  [[nodiscard]] virtual std::string name() const = 0;
  /// Its version and settings.
  [[nodiscard]] virtual std::string description() const = 0;
};

/// Throws the reason if the library cannot be loaded.
using PeerLoader = std::unique_ptr<Peer> (*)(BenchDevice& device, int threads);

/// The peers of one device. Each is loaded and announced when a trial first asks for it.
class Peers {
 public:
  Peers(BenchDevice& device, int threads) : device_(&device), threads_(threads) {}

  /// Null if the library does not load.
  template <class Interface>
  Interface* get(PeerLoader load) {
    return dynamic_cast<Interface*>(load_once(load));
  }

 private:
  Peer* load_once(PeerLoader load);

  BenchDevice* device_;
  int threads_;
  std::vector<std::pair<PeerLoader, std::unique_ptr<Peer>>> tried_;
};

}  // namespace estoc::cli
