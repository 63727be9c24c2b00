#include "smalti/dataset.h"

#include <arrow/type.h>

#include "base/fail.h"
#include "dataset/columns.h"
#include "dataset/listing.h"
#include "dataset/source.h"

namespace smalti {
namespace {

using dataset::DataFile;

/// Where both kinds of file lie together, a table with no images is a note beside the image files,
/// such as their labels or an earlier job's results.
bool is_parquet(const dataset::Listing& listing) {
  if (listing.parquet.empty() || listing.images.empty()) return listing.images.empty();
  return !dataset::blob_columns(dataset::open_parquet({listing.parquet.front()})->schema()).empty();
}

}  // namespace

Dataset Dataset::open(const std::filesystem::path& location, const DatasetOptions& options) {
  return open_all({location}, options);
}

Dataset Dataset::open_all(const std::vector<std::filesystem::path>& locations,
                          const DatasetOptions& options) {
  require(!locations.empty(), "expected the paths of a dataset, but the list is empty");
  std::vector<DataFile> parquet;
  std::vector<DataFile> images;
  for (const std::filesystem::path& location : locations) {
    dataset::Listing listing = dataset::list_files(location);
    const bool tables = is_parquet(listing);
    std::vector<DataFile>& found = tables ? listing.parquet : listing.images;
    try {
      if (listing.is_folder) dataset::choose_split(found, options.split);
    } catch (const Error&) {
      rethrow_at(location.native());
    }
    for (DataFile& file : found) {
      if (locations.size() > 1) file.name = file.path;  // as names in two folders may be the same
      (tables ? parquet : images).push_back(std::move(file));
    }
  }
  if (!parquet.empty() && !images.empty()) {
    fail("a dataset is either Parquet files or image files, but got both {} and {}",
         parquet.front().path.native(), images.front().path.native());
  }
  std::vector<DataFile>& files = images.empty() ? parquet : images;
  if (!options.split.empty()) dataset::choose_split(files, options.split);
  return Dataset(
      (images.empty() ? dataset::open_parquet : dataset::open_image_files)(std::move(files)));
}

int64_t Dataset::size() const { return source_->rows(); }

std::vector<ColumnInfo> Dataset::columns() const {
  std::vector<ColumnInfo> columns;
  for (const auto& field : source_->schema().fields()) {
    columns.push_back({field->name(), field->type()->ToString()});
  }
  return columns;
}

}  // namespace smalti
