// Rewriting any dataset in the layout of DatasetWriter.
#pragma once

#include <functional>

#include "dataset/source.h"
#include "dataset/write/dataset_writer.h"

namespace smalti::dataset {

struct PackOptions {
  WriteOptions write;
  /// All of them, if it is empty.
  std::vector<std::string> columns;
  /// The format for images. If it is empty, they keep theirs.
  std::string codec;
  int quality = 90;
  bool shuffle = false;
  uint64_t seed = 0;
  bool skip_bad_rows = false;
  /// If a greater share of the rows is skipped, the rest are written and then it throws.
  double max_failed = 0.5;
  /// Called now and then with the rows that are done. It may throw to stop the work.
  std::function<void(int64_t)> on_progress;
};

struct PackSummary {
  int64_t rows = 0;
  int64_t skipped = 0;
  /// Images that kept their format, as the codec would have lost their depth, indices or alpha.
  int64_t unconverted = 0;
  std::string first_error;
};

PackSummary pack(const Source& source, const std::filesystem::path& path, PackOptions options);

}  // namespace smalti::dataset
