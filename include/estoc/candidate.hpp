#pragma once

#include <cstddef>
#include <string>

namespace estoc {

/// One way to run a problem, or one entry's reason for not running it.
struct GemmCandidate {
  std::string name;     ///< The entry's name, then "/" and its schedule if that is not the plain one.
  std::string refusal;  ///< Empty if it can run.
  double estimated_microseconds = 0;
  std::size_t workspace_bytes = 0;  ///< From an address that is a multiple of `workspace_alignment`.
};

/// Every operation describes its candidates in the same way.
using Candidate = GemmCandidate;

}  // namespace estoc
