// Writing a dataset in Petastorm's layout: flat Parquet files, and _common_metadata.
#pragma once

#include <arrow/type_fwd.h>

#include <map>
#include <memory>

#include "base/os/staged_output.h"
#include "dataset/blobs/blob.h"
#include "dataset/schema/field.h"

namespace smalti::dataset {

struct WriteOptions {
  bool overwrite = false;
  int64_t row_group_bytes = int64_t{128} << 20;
  int threads = 0;
  /// If the rows come from a folder that this dataset lies in, how many levels above it that is.
  int64_t levels_below_source = 0;
};

/// Throws if something is at `path`, unless it is an empty folder or, with `overwrite`, a dataset
/// that Smalti wrote and nothing besides.
OutputPath dataset_output(const std::filesystem::path& path, bool overwrite);

/// Nothing appears at the path until `commit`.
class DatasetWriter {
 public:
  /// `plain` has the types of the plain fields, in their order.
  DatasetWriter(const std::filesystem::path& path, std::vector<Field> fields,
                const arrow::Schema& plain, const WriteOptions& options);
  ~DatasetWriter();

  /// Encodes in parallel. `blobs` has each row's together, for the fields that are not plain.
  /// Throws for the first row that breaks the schema.
  void write(const arrow::RecordBatch& plain, std::span<const Blob> blobs);
  /// Takes what encode_blob gave.
  void write_encoded(const arrow::RecordBatch& plain, std::span<const Tensor> blobs);

  void commit();

  int64_t rows() const { return rows_; }

 private:
  class Part;

  void finish_part();

  const std::vector<Field> fields_;
  std::vector<Field> blob_fields_;
  const WriteOptions options_;
  std::shared_ptr<arrow::Schema> schema_;
  StagedOutput folder_;
  std::unique_ptr<Part> part_;
  /// Of each finished file.
  std::map<std::string, int> row_groups_;
  int64_t rows_ = 0;
};

}  // namespace smalti::dataset
