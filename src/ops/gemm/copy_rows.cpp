// Any kernel can serve `a_rows` and `d_rows` through scratch memory: the rows of A and C are gathered before the
// product, and those of D are scattered after it.
#include <unordered_map>

#include "core/row_check.hpp"
#include "cpu/threads.hpp"
#include "ops/gemm/prepare_first.hpp"
#include "ops/gemm/row_copy.hpp"

namespace estoc::detail {
namespace {

/// The numbers of rows in no group may be anything.
void require_valid_rows(const GemmProblem& problem, const RowIndex& index, const char* name, bool distinct) {
  if (!index.present()) return;
  const char* const call = problem.grouping.present() ? "grouped_gemm" : "gemm";
  std::unordered_map<std::int64_t, std::int64_t> first_use;
  for_each_part(problem.grouping, 0, {0, problem.m}, [&](std::int64_t /*group*/, Range rows) {
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      const std::int64_t number = index.number(row);
      if (number != index[row]) fail_for_row(call, message(name, '[', row, ']'), number, index.rows);
      if (!distinct || number < 0) continue;
      if (const auto [earlier, is_new] = first_use.emplace(number, row); !is_new) {
        fail(call, ": ", name, '[', earlier->second, "] and ", name, '[', row, "] are both ", number,
             ", but no row may be written twice");
      }
    }
  });
}

class CopiedRows {
 public:
  static constexpr std::string_view suffix = copy_rows_suffix;
  static constexpr std::string_view cause = "a copy of the picked rows";
  static bool applies(const GemmProblem& problem) { return problem.picks_rows(); }

  CopiedRows(const GemmProblem& problem, WorkspaceArena& arena) : second(problem), given_(problem), arena_(arena) {
    second.a_rows = second.d_rows = {};
    if (problem.a_rows.present()) {
      gather(second.a.values, problem.a_rows, problem.k);
      gather(second.a.scales, problem.a_rows, problem.a.columns.count(problem.k), std::exchange(second.a.rows, {}));
    }
    if (problem.d_rows.present()) {
      if (problem.c.row_stride != 0) gather(second.c, problem.d_rows, problem.n);
      scatter(second.d, problem.d_columns());
      scatter(second.d_scales, ceil_div(problem.d_columns(), output_block));
    }
  }

  [[nodiscard]] double bytes() const { return bytes_; }

  void prepare(Stream stream) const {
    if (given_.device.kind == Device::Kind::cpu) {
      require_valid_rows(given_, given_.a_rows, "a_rows", false);
      require_valid_rows(given_, given_.d_rows, "d_rows", true);
    }
    for (const RowCopy& copy : gathers_) run(copy, stream);
  }

  void finish(Stream stream) const {
    for (const RowCopy& copy : scatters_) run(copy, stream);
  }

  GemmProblem second;

 private:
  /// Points `matrix` at scratch memory with a row for each of the product's, and returns it as it was.
  Matrix replace(Matrix& matrix, std::int64_t columns) {
    bytes_ += 2.0 * static_cast<double>(given_.m) * static_cast<double>(columns) * size_of(matrix.type);
    return std::exchange(matrix, take_matrices(arena_, matrix.type, 1, given_.m, columns));
  }

  void gather(Matrix& matrix, const RowIndex& index, std::int64_t columns, const Blocking& blocks = {}) {
    // A matrix with no rows may have no address, and still gives rows of zeros.
    if (!matrix.present() && &matrix != &second.a.values) return;
    const Matrix from = replace(matrix, columns);
    gathers_.push_back({from, matrix, index, {}, given_.m, columns, blocks});
  }

  void scatter(Matrix& matrix, std::int64_t columns) {
    if (!matrix.present()) return;
    const Matrix to = replace(matrix, columns);
    scatters_.push_back({matrix, to, {}, given_.d_rows, given_.m, columns, {}, given_.grouping});
  }

  void run(const RowCopy& copy, Stream stream) const {
    if (copy.columns == 0) return;
    if (given_.device.kind == Device::Kind::cuda)
      return gpu::copy_rows(copy, given_.device, given_.limits.max_sms, stream);
    constexpr std::int64_t elements_worth_a_thread = 1 << 16;
    const int threads =
        cpu::thread_count(given_.limits.max_threads, copy.rows * copy.columns / elements_worth_a_thread);
    copy.in_widest_units([&]<class Bits>(Bits, const RowCopy& in_units) {
      cpu::share_out(copy.rows, threads, [&](std::int64_t row, int /*thread*/) { in_units.copy<Bits>(row, 0, 1); });
    });
  }

  const GemmProblem& given_;
  WorkspaceArena& arena_;
  std::vector<RowCopy> gathers_;
  std::vector<RowCopy> scatters_;
  double bytes_ = 0;
};

}  // namespace

void add_copy_rows(Manifest& manifest) {
  for (const Kernel<GemmProblem>* kernel : manifest.kernels_for<GemmProblem>()) {
    manifest.add<PrepareFirst<CopiedRows>>(*kernel);
  }
}

}  // namespace estoc::detail
