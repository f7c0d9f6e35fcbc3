// The loops and threads around a vector unit's routines.
#pragma once

#include <memory>
#include <string>

#include "cpu/routines.hpp"
#include "ops/gemm/cpu/tasks.hpp"

namespace estoc::detail::cpu {

// A job is cut so that `threads` of them could share it evenly.
std::unique_ptr<Job> packed_job(const GemmProblem& problem, const Routines& routines, int threads);
std::unique_ptr<Job> few_rows_job(const GemmProblem& problem, const Routines& routines, int threads);
std::unique_ptr<Job> unpacked_job(const GemmProblem& problem, const Routines& routines, int threads);

// Why a path cannot serve a dense problem; empty if it can. The packed path serves all.
std::string few_rows_refusal(const GemmProblem& problem, const Routines& routines);
std::string unpacked_refusal(const GemmProblem& problem, const Routines& routines);

// Roughly, one thread's time for one batch, on a core that does two vectors of multiply-adds a cycle.
double packed_cycles(const GemmProblem& problem, const Routines& routines);
double few_rows_cycles(const GemmProblem& problem, const Routines& routines);
double unpacked_cycles(const GemmProblem& problem, const Routines& routines);

/// For the problem as it is oriented, whatever its types.
std::unique_ptr<Job> packed_job_in_f64(const GemmProblem& problem, const Routines& routines);

/// A job that sums in FP32, but for the rows and columns whose scaled elements FP32 may not hold. A B that is read in
/// place is cut only between whole tiles, and is judged by its scales alone: a second pass would double the time.
std::unique_ptr<Job> with_wide_range(std::unique_ptr<Job> job, const Routines& routines, bool b_in_place);

}  // namespace estoc::detail::cpu
