#include "results/vectors.h"

#include <arrow/type_traits.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "base/interruption.h"
#include "threads/pool.h"

namespace smalti::results {
namespace {

bool holds_reals(const arrow::DataType& type) {
  return arrow::is_list(type.id()) && arrow::is_floating(type.field(0)->type()->id());
}

std::string only_column_of_vectors(const Results& results) {
  if (results.has("embedding")) return "embedding";
  std::vector<std::string> found;
  for (const auto& field : results.source().schema().fields()) {
    if (holds_reals(*field->type()) && field->name() != "top_scores" && field->name() != "scores")
      found.push_back(field->name());
  }
  require(!found.empty(),
          "{} has no embeddings; have the job make them with the option task set to embed",
          results.name());
  require(found.size() == 1,
          "{} has several columns of vectors ({}); choose one with the option column",
          results.name(), fmt::join(found, ", "));
  return found.front();
}

}  // namespace

float dot(std::span<const float> one, std::span<const float> other) {
  // As many sums as the compiler can keep in vector registers.
  std::array<float, 16> sums{};
  size_t at = 0;
  for (; at + sums.size() <= one.size(); at += sums.size()) {
#pragma GCC unroll 16
    for (size_t lane = 0; lane < sums.size(); ++lane)
      sums[lane] += one[at + lane] * other[at + lane];
  }
  const float rest = std::inner_product(one.begin() + static_cast<ptrdiff_t>(at), one.end(),
                                        other.begin() + static_cast<ptrdiff_t>(at), 0.0F);
  return std::accumulate(sums.begin(), sums.end(), rest);
}

bool normalize(std::span<const float> vector, float* out) {
  const float length = std::sqrt(dot(vector, vector));
  const bool has_direction = std::isnormal(length);
  if (!has_direction) {
    std::fill_n(out, vector.size(), 0.0F);
  } else if (std::abs(length - 1) < 1e-6F) {  // as a job writes them
    std::ranges::copy(vector, out);
  } else {
    std::ranges::transform(vector, out, [length](float value) { return value / length; });
  }
  return has_direction;
}

Products::Products(kernels::Rows<const float> set, int64_t count, int64_t depth)
    : layout_(depth, count), packed_(layout_.size() * sizeof(float)) {
  layout_.pack(set.data, {1, set.stride}, layout_.all(), packed_.data<float>());
}

void Products::for_each(kernels::Rows<const float> vectors, int64_t count,
                        FunctionRef<void(int64_t, std::span<const float>)> visit) const {
  constexpr int64_t kRowsAtOnce = 48;
  const int64_t columns = layout_.columns();
  std::vector<float> products(kRowsAtOnce * columns);
  for (int64_t first = 0; first < count; first += kRowsAtOnce) {
    const int64_t rows = std::min(kRowsAtOnce, count - first);
    kernels::gemm({.a = {vectors.from(first, 0)},
                   .rows = rows,
                   .layout = layout_,
                   .packed_b = packed_.data<float>(),
                   .panels = layout_.all(),
                   .c = kernels::Rows<float>{products.data(), columns}});
    for (int64_t row = 0; row < rows; ++row)
      visit(first + row, std::span(products).subspan(row * columns, columns));
  }
}

Vectors::Vectors(const Results& results, std::string column, int threads)
    : results_(results),
      column_(column.empty() ? only_column_of_vectors(results) : std::move(column)),
      threads_(threads::resolve_threads(threads)) {
  const arrow::DataType& type = results.type_of(column_);
  require(holds_reals(type), "column \"{}\" should hold lists of floats, but is {}", column_,
          type.ToString());
  const auto cursor = results.source().read_columns({{column_}});
  for (int64_t row = 0; row < rows() && length_ == 0; ++row)
    length_ = std::ssize(Lists<float>(*cursor->next(1).arrays[0])[0]);
  require(length_ > 0, "no row of {} has a vector", results.name());
}

void Vectors::fill(const arrow::Array& column, Matrix& matrix, int64_t first) const {
  const Lists<float> lists(column);
  for (int64_t row = 0; row < column.length(); ++row) {
    const std::span<const float> vector = lists[row];
    require(vector.empty() || std::ssize(vector) == length_,
            "column \"{}\" has vectors of both {} and {} numbers", column_, length_, vector.size());
    float* out = &matrix.values[(first + row) * length_];
    if (vector.empty()) std::fill_n(out, length_, 0.0F);
    matrix.has[first + row] = normalize(vector, out) ? 1 : 0;
  }
}

void Vectors::scan(Range rows, FunctionRef<void(int64_t, const Matrix&, int)> visit) const {
  // Few enough to stay in cache.
  constexpr int64_t kRowsAtOnce = 192;
  const dataset::Contents& contents = results_.source().contents();
  std::vector<std::unique_ptr<dataset::ColumnCursor>> cursors(threads_);
  const int64_t first = contents.block_of(rows.begin);
  const int64_t blocks = rows.size() > 0 ? contents.block_of(rows.end - 1) + 1 - first : 0;
  threads::parallel_for(blocks, threads_, [&](int64_t index, int slot) {
    if (!cursors[slot]) cursors[slot] = results_.source().read_columns({{column_}});
    const Range block = contents.blocks[first + index];
    const int64_t end = std::min(block.end, rows.end);
    Matrix part = {length_};
    for (int64_t row = std::max(block.begin, rows.begin); row < end; row += part.rows()) {
      Interruption::check();
      const Columns read = cursors[slot]->at(row, std::min(kRowsAtOnce, end - row));
      part.resize(read.rows);
      fill(*read.arrays[0], part, 0);
      visit(row, part, slot);
    }
  });
}

Matrix Vectors::load(Range rows) const {
  Matrix all = {length_};
  all.resize(rows.size());
  scan(rows, [&](int64_t first, const Matrix& part, int /*slot*/) {
    std::ranges::copy(part.values, &all.values[(first - rows.begin) * length_]);
    std::ranges::copy(part.has, &all.has[first - rows.begin]);
  });
  return all;
}

Matrix Vectors::pick(const std::vector<int64_t>& rows) const {
  Matrix picked = {length_};
  picked.resize(std::ssize(rows));
  results_.pick(rows, {column_},
                [&](int64_t first, const Columns& read) { fill(*read.arrays[0], picked, first); });
  return picked;
}

}  // namespace smalti::results
