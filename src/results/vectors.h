// A column of embeddings, as vectors of unit length, and their cosines with one another.
#pragma once

#include "base/os/memory.h"
#include "kernels/gemm.h"
#include "results/results.h"

namespace smalti::results {

/// In an order of its own, which no other rows or threads change.
float dot(std::span<const float> one, std::span<const float> other);

/// Writes it with unit length. If it has no direction, that is zeros, and false is returned.
bool normalize(std::span<const float> vector, float* out);

/// Vectors of one length, one under another.
struct Matrix {
  int64_t length = 0;
  std::vector<float> values;
  /// Whether each is there. A failed row's is not.
  std::vector<char> has;

  int64_t rows() const { return std::ssize(has); }
  std::span<const float> operator[](int64_t row) const {
    return std::span(values).subspan(row * length, length);
  }
  void resize(int64_t rows) {
    values.resize(rows * length);
    has.resize(rows);
  }
};

/// The inner products of any vectors with a fixed set of them.
class Products {
 public:
  /// It takes the first `depth` numbers of `count` vectors.
  Products(kernels::Rows<const float> set, int64_t count, int64_t depth);

  /// Gives each vector's products with the whole set. Threads may call it at once.
  void for_each(kernels::Rows<const float> vectors, int64_t count,
                FunctionRef<void(int64_t index, std::span<const float> products)> visit) const;

 private:
  kernels::Panels layout_;
  Memory packed_;
};

class Vectors {
 public:
  /// With no `column`, it takes "embedding", or else the only list of reals that is no score.
  Vectors(const Results& results, std::string column, int threads);

  const std::string& column() const { return column_; }
  int64_t length() const { return length_; }
  int64_t rows() const { return results_.rows(); }
  int threads() const { return threads_; }

  /// Reads on the pool, and so gives the parts in any order. `slot` is below threads().
  void scan(Range rows, FunctionRef<void(int64_t first, const Matrix& part, int slot)> visit) const;
  Matrix load(Range rows) const;
  /// These must ascend.
  Matrix pick(const std::vector<int64_t>& rows) const;

 private:
  void fill(const arrow::Array& column, Matrix& matrix, int64_t first) const;

  const Results& results_;
  std::string column_;
  int threads_;
  int64_t length_ = 0;
};

}  // namespace smalti::results
