#include "smalti/dataset.h"

#include <arrow/type.h>

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "dataset/opening/listing.h"
#include "dataset/schema/columns.h"
#include "dataset/selection.h"
#include "dataset/source.h"
#include "dataset/text.h"

namespace smalti {
namespace {

using dataset::DataFile;
using dataset::Listing;
using Layout = std::vector<DataFile> Listing::*;

/// Where several kinds of file lie together, a table with no images is a note beside the others,
/// such as their labels or an earlier job's results.
Layout layout_of(const Listing& listing) {
  const Layout other = listing.tars.empty() ? &Listing::images : &Listing::tars;
  if (listing.parquet.empty()) return other;
  if ((listing.*other).empty()) return &Listing::parquet;
  const auto first = std::make_shared<dataset::Contents>();
  first->files = {listing.parquet.front()};
  return dataset::blob_columns(dataset::open_parquet(first)->schema()).empty() ? other
                                                                               : &Listing::parquet;
}

/// The class of each image, by the folder that it lies in.
class Classes {
 public:
  /// `listed` includes the splits that were not chosen, so that all splits number classes alike.
  void add(const Listing& listed, const std::vector<DataFile>& chosen, std::string split) {
    if (split.empty()) split = dataset::common_split(chosen);
    for (const DataFile& image : listed.images) names_.insert(dataset::class_of(image, split));
    for (const DataFile& image : chosen) {
      of_images_.push_back(listed.is_folder ? dataset::class_of(image, split) : "");
    }
  }

  /// There are labels only if every image has a class.
  std::shared_ptr<dataset::Source> open(const std::shared_ptr<dataset::Contents>& contents) {
    if (std::ranges::count(of_images_, "") > 0) return dataset::open_image_files(contents, {}, {});
    names_.erase("");
    std::vector<std::string> names(names_.begin(), names_.end());
    std::vector<int64_t> labels;
    labels.reserve(of_images_.size());
    for (const std::string& name : of_images_) {
      labels.push_back(std::ranges::lower_bound(names, name) - names.begin());
    }
    for (std::string& name : names) name = dataset::to_utf8(name);
    return dataset::open_image_files(contents, std::move(labels), std::move(names));
  }

 private:
  std::set<std::string> names_;
  std::vector<std::string> of_images_;
};

}  // namespace

void dataset::declare_fields(const std::string& schema, dataset::Contents& contents) {
  for (dataset::Field& field : dataset::fields_from_json(schema)) {
    dataset::find_column(*contents.schema, field.name);
    const auto known = std::ranges::find(contents.declared, field.name, &dataset::Field::name);
    if (known == contents.declared.end()) {
      contents.declared.push_back(std::move(field));
      continue;
    }
    if (field.codec.empty() && field.shape != Shape{}) field.codec = known->codec;
    *known = std::move(field);
  }
}

Dataset Dataset::open(const std::filesystem::path& location, const DatasetOptions& options) {
  return open_all({location}, options);
}

Dataset Dataset::open_all(const std::vector<std::filesystem::path>& locations,
                          const DatasetOptions& options) {
  require(!locations.empty(), "expected the paths of a dataset, but the list is empty");
  const auto contents = std::make_shared<dataset::Contents>();
  contents->image_root = options.image_root;
  std::vector<DataFile>& files = contents->files;
  Layout layout = nullptr;
  bool only_folders = true;
  Classes classes;
  for (const std::filesystem::path& location : locations) {
    const Listing listing = dataset::list_files(location);
    const Layout before = std::exchange(layout, layout_of(listing));
    std::vector<DataFile> found = listing.*layout;
    if (before != nullptr && before != layout) {
      fail("a dataset is either Parquet, tar or image files, but got both {} and {}",
           files.front().path.native(), found.front().path.native());
    }
    try {
      if (listing.is_folder) dataset::choose_split(found, options.split);
    } catch (const Error&) {
      const DataFile& first = (listing.*layout).front();
      rethrow_at(first.remote ? first.remote->path() : location.native());
    }
    only_folders &= listing.is_folder;
    if (layout == &Listing::images) classes.add(listing, found, options.split);
    for (DataFile& file : found) {
      if (locations.size() > 1) file.name = file.path;  // as names in two folders may be the same
      files.push_back(std::move(file));
    }
  }
  if (!options.split.empty() && !only_folders) dataset::choose_split(files, options.split);
  const auto source = layout == &Listing::parquet ? dataset::open_parquet(contents)
                      : layout == &Listing::tars  ? dataset::open_tars(contents)
                                                  : classes.open(contents);
  if (!options.schema.empty()) dataset::declare_fields(options.schema, *contents);
  return Dataset(source);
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

}  // namespace smalti
