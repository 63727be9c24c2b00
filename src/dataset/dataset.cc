#include "smalti/dataset.h"

#include <arrow/type.h>

#include "dataset/opening/open.h"
#include "dataset/selection.h"

namespace smalti {

struct DatasetInternals {
  static Dataset wrap(std::shared_ptr<const dataset::Source> source) {
    return Dataset(std::move(source));
  }
  static const auto& unwrap(const Dataset& dataset) { return dataset.source_; }
};

Dataset dataset_of(std::shared_ptr<const dataset::Source> source) {
  return DatasetInternals::wrap(std::move(source));
}

const std::shared_ptr<const dataset::Source>& shared_source_of(const Dataset& dataset) {
  return DatasetInternals::unwrap(dataset);
}

Dataset Dataset::open(const std::filesystem::path& location, const DatasetOptions& options) {
  return open_all({location}, options);
}

Dataset Dataset::open_all(const std::vector<std::filesystem::path>& locations,
                          const DatasetOptions& options) {
  std::error_code deleted;  // and then only absolute paths lead anywhere
  return Dataset(dataset::open_files(locations, options, std::filesystem::current_path(deleted)));
}

int64_t Dataset::size() const { return source_->rows(); }

Dataset Dataset::shard(int64_t index, int64_t count) const {
  return Dataset(dataset::shard_rows(source_, index, count));
}

std::vector<ColumnInfo> Dataset::columns() const {
  std::vector<ColumnInfo> columns;
  for (const auto& field : source_->schema().fields()) {
    columns.push_back({field->name(), field->type()->ToString()});
  }
  return columns;
}

std::vector<LeftOut> Dataset::left_out() const {
  return source_->contents().description.left_out.list();
}

}  // namespace smalti
