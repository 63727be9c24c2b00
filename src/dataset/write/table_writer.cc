#include "dataset/write/table_writer.h"

#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/fail.h"
#include "dataset/text.h"
#include "dataset/write/value_text.h"

namespace smalti::dataset {
namespace {

/// Writes a line for each row: the values, each after its column's lead-in, and then an ending.
class LineWriter final : public TableWriter {
 public:
  LineWriter(TableFormat format, File& file, const arrow::Schema& schema)
      : file_(file), json_(format == TableFormat::kJsonLines) {
    std::string header;
    for (const auto& field : schema.fields()) {
      std::string lead_in = !lead_ins_.empty() ? "," : json_ ? "{" : "";
      if (json_) {
        append_json(field->name(), lead_in);
        lead_in += ':';
      } else {
        append_csv(field->name(), header += lead_in);
      }
      lead_ins_.push_back(std::move(lead_in));
    }
    if (!json_) file_.append(header + '\n');
  }

  void write(const arrow::RecordBatch& batch) override {
    const arrow::ArrayVector& columns = batch.columns();
    std::string text;
    for (int64_t row = 0; row < batch.num_rows(); ++row) {
      for (size_t column = 0; column < columns.size(); ++column) {
        text += lead_ins_[column];
        json_ ? append_json(*columns[column], row, text) : append_csv(*columns[column], row, text);
      }
      text += json_ ? "}\n" : "\n";
    }
    file_.append(text);
  }

 private:
  File& file_;
  bool json_;
  std::vector<std::string> lead_ins_;
};

}  // namespace

TableFormat table_format_of(const std::filesystem::path& path) {
  const std::string extension = lower_case(path.extension());
  if (extension == ".parquet") return TableFormat::kParquet;
  if (extension == ".jsonl" || extension == ".ndjson") return TableFormat::kJsonLines;
  if (extension == ".csv") return TableFormat::kCsv;
  fail("the output's name should end in .parquet, .jsonl or .csv, but is {}", path.native());
}

std::unique_ptr<TableWriter> table_writer(TableFormat format, File& file,
                                          const arrow::Schema& schema) {
  if (format == TableFormat::kParquet) return parquet_writer(file, schema);
  return std::make_unique<LineWriter>(format, file, schema);
}

}  // namespace smalti::dataset
