#pragma once

#include <atomic>
#include <forward_list>
#include <mutex>
#include <utility>

#include "cuda/backend.hpp"

namespace estoc::detail {

/// A value for each of a few keys, made on first use and then found without a lock. Making one may call anything in
/// CUDA, even during a capture. Constructing this does not start CUDA.
template <class Key, class T>
class OncePer {
 public:
  /// If `make` throws, the next call tries again.
  template <class Make>
  const T& get(const Key& key, Make make) {
    if (const T* known = find(key)) return *known;
    const std::lock_guard lock(making_);
    if (const T* known = find(key)) return *known;
    const gpu::RelaxedCapture relaxed;
    entries_.push_front({key, make(), newest_.load(std::memory_order_relaxed)});
    newest_.store(&entries_.front(), std::memory_order_release);
    return entries_.front().value;
  }

 private:
  struct Entry {
    Key key;
    T value;
    const Entry* older;
  };

  const T* find(const Key& key) const {
    for (const Entry* entry = newest_.load(std::memory_order_acquire); entry != nullptr; entry = entry->older) {
      if (entry->key == key) return &entry->value;
    }
    return nullptr;
  }

  std::mutex making_;
  std::forward_list<Entry> entries_;
  std::atomic<const Entry*> newest_ = nullptr;
};

template <class T>
using PerDevice = OncePer<int, T>;

/// For a kernel's attributes and occupancy, which belong to a context.
template <class T>
using PerContext = OncePer<const gpu::Context*, T>;

}  // namespace estoc::detail
