#pragma once

#include <functional>

#include "fault.hpp"

namespace estoc::sim::detail {

/// Runs `call`. If it fails, this keeps the explanation for the host thread and returns the code.
cudaError_t explain_failure(const std::function<void()>& call);

/// As `explain_failure`, and `cudaGetLastError` reports it too.
cudaError_t runtime_call(const std::function<void()>& call);

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) refuse(cudaErrorInvalidValue, name, " is null");
  return *pointer;
}

}  // namespace estoc::sim::detail
