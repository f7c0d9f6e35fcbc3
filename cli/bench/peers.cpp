#include "bench/peers.hpp"

#include "text.hpp"

namespace estoc::cli {

Peer* Peers::load_once(PeerLoader load) {
  for (const auto& [loader, peer] : tried_) {
    if (loader == load) return peer.get();
  }
  std::unique_ptr<Peer>& peer = tried_.emplace_back(load, nullptr).second;
  try {
    peer = load(*device_, threads_);
    print_line("peer: {}", peer->description());
  } catch (const std::exception& reason) {
    print_line("no peer: {}", reason.what());
  }
  return peer.get();
}

}  // namespace estoc::cli
