// Writing rows as Parquet, JSON Lines or CSV.
#pragma once

#include <arrow/type_fwd.h>

#include <filesystem>
#include <memory>

#include "base/os/file.h"

namespace smalti::dataset {

enum class TableFormat { kParquet, kJsonLines, kCsv };

/// By the extension. Throws if it is none of the three.
TableFormat table_format_of(const std::filesystem::path& path);

class TableWriter {
 public:
  virtual ~TableWriter() = default;
  virtual void write(const arrow::RecordBatch& batch) = 0;
  /// Parquet alone has room for these: bytes that are no part of the table, whose offset is
  /// returned, and a pair in its footer.
  virtual int64_t attach(std::string_view /*bytes*/) { return 0; }
  virtual void note(const std::string& /*key*/, const std::string& /*value*/) {}
  /// Completes the file, but leaves it open.
  virtual void finish() {}
};

/// The writers append to `file`, which must outlive them.
std::unique_ptr<TableWriter> table_writer(TableFormat format, File& file,
                                          const arrow::Schema& schema);
std::unique_ptr<TableWriter> parquet_writer(File& file, const arrow::Schema& schema);

}  // namespace smalti::dataset
