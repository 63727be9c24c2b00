#include "predict/presentation.h"

#include <arrow/array.h>
#include <arrow/builder.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/util/key_value_metadata.h>
#include <fmt/format.h>

#include <numeric>

#include "base/text.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/text.h"

namespace smalti::job {
namespace {

using arrow::RecordBatch;
using dataset::value_of;

/// One row's list, or null if there is no such column.
std::shared_ptr<arrow::Array> list_at(const RecordBatch& batch, const std::string& name,
                                      int64_t row) {
  const auto column = batch.GetColumnByName(name);
  return column ? static_cast<arrow::BaseListScalar&>(*value_of(column->GetScalar(row))).value
                : nullptr;
}

std::string text_at(const arrow::Array& array, int64_t index) {
  return dataset::shown(value_of(array.GetScalar(index))->ToString());
}

float real_at(const arrow::Array& array, int64_t index) {
  return static_cast<const arrow::FloatArray&>(array).Value(index);
}

std::string findings(const RecordBatch& results, int64_t row) {
  if (const auto& errors = *results.columns().back(); errors.IsValid(row))
    return "failed: " + text_at(errors, row);
  if (const auto vector = list_at(results, "embedding", row))
    return fmt::format("{} from {:.4f}", counted(vector->length(), "number"), real_at(*vector, 0));
  if (const auto masks = results.GetColumnByName("mask"))
    return "a mask, as " +
           counted(static_cast<arrow::BinaryArray&>(*masks).value_length(row), "byte");

  const auto boxes = list_at(results, "boxes", row);
  const auto scores = list_at(results, boxes ? "scores" : "top_scores", row);
  const auto indices = list_at(results, boxes ? "class_indices" : "top_indices", row);
  const auto labels = list_at(results, boxes ? "class_labels" : "top_labels", row);
  std::vector<std::string> parts;
  for (int64_t i = 0; i < scores->length(); ++i) {
    const std::string label = labels ? text_at(*labels, i) : "class " + text_at(*indices, i);
    parts.push_back(fmt::format("{} {:.3f}", label, real_at(*scores, i)));
    if (!boxes) continue;
    const auto box = static_cast<arrow::ListArray&>(*boxes).value_slice(i);
    parts.back() += fmt::format(" at [{:.0f}, {:.0f}, {:.0f}, {:.0f}]", real_at(*box, 0),
                                real_at(*box, 1), real_at(*box, 2), real_at(*box, 3));
  }
  return parts.empty() ? "nothing found" : fmt::to_string(fmt::join(parts, "\n"));
}

class TerminalWriter final : public dataset::TableWriter {
 public:
  TerminalWriter(File& file, int results) : file_(file), results_(results) {}

  void write(const RecordBatch& batch) override {
    const int kept = batch.num_columns() - results_;
    std::vector<int> places(results_);
    std::iota(places.begin(), places.end(), kept);
    const auto results = value_of(batch.SelectColumns(places));
    const int path = batch.schema()->GetFieldIndex("path");
    std::string text;
    for (int64_t row = 0; row < batch.num_rows(); ++row, ++rows_) {
      text +=
          kept > 0 ? text_at(*batch.column(std::max(path, 0)), row) : fmt::format("row {}", rows_);
      for (const char letter : '\n' + findings(*results, row)) {
        text += letter;
        if (letter == '\n') text += "    ";
      }
      text += '\n';
    }
    file_.append(text);
  }

 private:
  File& file_;
  int results_;
  int64_t rows_ = 0;
};

/// The item of this rank from each row's list.
std::shared_ptr<arrow::Array> items_at(const arrow::Array& column, int64_t rank) {
  const auto& lists = static_cast<const arrow::ListArray&>(column);
  const auto builder = value_of(arrow::MakeBuilder(lists.value_type()));
  const arrow::ArraySpan items(*lists.values()->data());
  for (int64_t row = 0; row < lists.length(); ++row) {
    dataset::check(lists.IsNull(row)
                       ? builder->AppendNull()
                       : builder->AppendArraySlice(items, lists.value_offset(row) + rank, 1));
  }
  return value_of(builder->Finish());
}

std::shared_ptr<RecordBatch> with_ranks_apart(const RecordBatch& batch) {
  const int first = batch.schema()->GetFieldIndex("top_indices");
  const bool has_labels = batch.column_name(first + 2) == "top_labels";
  const int64_t ranks = std::stoll(batch.schema()->field(first)->metadata()->value(0).substr(1));
  arrow::FieldVector fields;
  arrow::ArrayVector columns;
  const auto add = [&](const std::string& name, const std::shared_ptr<arrow::Array>& column) {
    fields.push_back(arrow::field(name, column->type()));
    columns.push_back(column);
  };
  for (int i = 0; i < first; ++i) add(batch.column_name(i), batch.column(i));
  for (int64_t rank = 0; rank < ranks; ++rank) {
    add(fmt::format("top_{}_{}", has_labels ? "label" : "index", rank + 1),
        items_at(*batch.column(has_labels ? first + 2 : first), rank));
    add(fmt::format("top_score_{}", rank + 1), items_at(*batch.column(first + 1), rank));
  }
  for (int i = first + 2 + has_labels; i < batch.num_columns(); ++i)
    add(batch.column_name(i), batch.column(i));
  return RecordBatch::Make(arrow::schema(fields), batch.num_rows(), columns);
}

class RanksWriter final : public dataset::TableWriter {
 public:
  RanksWriter(File& file, const arrow::Schema& schema)
      : csv_(dataset::table_writer(
            dataset::TableFormat::kCsv, file,
            *with_ranks_apart(*value_of(RecordBatch::MakeEmpty(arrow::schema(schema.fields()))))
                 ->schema())) {}

  void write(const RecordBatch& batch) override { csv_->write(*with_ranks_apart(batch)); }

 private:
  std::unique_ptr<dataset::TableWriter> csv_;
};

}  // namespace

std::unique_ptr<dataset::TableWriter> terminal_writer(File& file, int results) {
  return std::make_unique<TerminalWriter>(file, results);
}

std::unique_ptr<dataset::TableWriter> ranks_writer(File& file, const arrow::Schema& schema) {
  return std::make_unique<RanksWriter>(file, schema);
}

}  // namespace smalti::job
