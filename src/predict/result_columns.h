// The columns that a job adds to those that it keeps.
#pragma once

#include <arrow/type_fwd.h>

#include <functional>
#include <span>
#include <vector>

#include "predict/inference.h"

namespace smalti::job {

class ResultColumns {
 public:
  ResultColumns(const std::vector<RowValue>& values, const PredictOptions& options);

  /// The last column is `error`.
  const std::shared_ptr<arrow::Schema>& schema() const { return schema_; }
  arrow::ArrayVector build(std::span<const Row> rows) const;

 private:
  /// Appends a good row's value to a builder of the column's type.
  using Append = std::function<arrow::Status(arrow::ArrayBuilder&, const Row&)>;

  void add(std::shared_ptr<arrow::Field> field, Append append);
  void add_value(const RowValue& value, size_t index, const std::vector<std::string>& labels);
  void add_flat_list(const RowValue& value, size_t index);
  void add_geometry(size_t index);

  arrow::FieldVector fields_;
  std::vector<Append> appends_;
  std::shared_ptr<arrow::Schema> schema_;
};

}  // namespace smalti::job
