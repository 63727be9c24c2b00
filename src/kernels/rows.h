// Moving whole rows by index, for index_copy, its gradient and ScatterND. Of indices that name the
// same row the last wins, at any thread count.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace smalti::kernels {

/// A dense array of `outer` matrices of bytes, and some of each matrix's rows.
struct IndexedRows {
  int64_t outer = 1;
  int64_t rows = 0;
  int64_t row_bytes = 0;
  /// Each lies in [-rows, rows), where negative ones count from the end.
  std::span<const int64_t> index;

  int64_t count() const { return std::ssize(index); }
  int64_t row(int64_t position) const {
    return index[position] < 0 ? index[position] + rows : index[position];
  }
};

/// For each row, the last position in the index that names it, or -1.
std::vector<int64_t> last_positions(const IndexedRows& at);

/// y = x, with the indexed rows taken from `updates`, or zeroed if that is null. y may be x.
void replace_rows(const IndexedRows& at, const std::byte* x, const std::byte* updates, std::byte* y,
                  int threads);

/// The indexed rows of x, with zeros for a position whose row is named again later.
void pick_last_rows(const IndexedRows& at, const std::byte* x, std::byte* picked, int threads);

}  // namespace smalti::kernels
