#include "dataset/opening/image_rows.h"

#include <arrow/array/builder_primitive.h>
#include <arrow/compute/api_vector.h>
#include <arrow/datum.h>
#include <arrow/scalar.h>
#include <arrow/table.h>

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/interruption.h"
#include "dataset/opening/classes.h"
#include "dataset/opening/metadata.h"
#include "dataset/sources/text_tables.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/text.h"

namespace smalti::dataset {
namespace {

constexpr auto kSidecarEndings =
    std::to_array<std::string_view>({".json", ".txt", ".cls", ".xml", ".npy"});

std::string_view without_ending(std::string_view name) {
  return name.substr(0, name.size() - ending_of(name).size());
}

std::shared_ptr<arrow::Table> no_columns(int64_t rows) {
  return arrow::Table::Make(arrow::schema({}), arrow::ChunkedArrayVector(), rows);
}

}  // namespace

void ImageRows::add(const Listing& listing, Survey& found, const Splits* splits,
                    const std::vector<bool>& chosen) {
  std::vector<size_t> rows;
  for (size_t image = 0; image < chosen.size(); ++image) {
    if (chosen[image]) rows.push_back(image);
  }
  class_of_rows_.resize(contents_.files.size());
  if (!found.metadata.empty()) {
    rows = join_metadata(found, splits, chosen);
  } else if (splits != nullptr) {
    std::vector<std::string_view> names;
    names.reserve(found.files.size());
    for (const DataFile& file : found.files) names.push_back(file.below_root());
    const auto classes = classes_of(names, *splits, listing.empty_folders, classes_);
    for (const size_t image : rows) class_of_rows_.emplace_back(classes[image]);
    // img2dataset's folders are shards, each with a file of its name beside it.
    has_metadata_ |= std::ranges::any_of(found.others, [&](const DataFile& file) {
      const std::string_view name = file.below_root();
      return name.ends_with("_stats.json") &&
             classes_.contains(std::string(name.substr(0, name.rfind('_'))));
    });
  }
  add_sidecars(found, rows);
  const bool may_repeat = !found.metadata.empty();
  for (const size_t image : rows) {
    may_repeat ? contents_.files.push_back(found.files[image])
               : contents_.files.push_back(std::move(found.files[image]));
  }
}

std::vector<size_t> ImageRows::join_metadata(Survey& found, const Splits* splits,
                                             const std::vector<bool>& chosen) {
  has_metadata_ = true;
  std::vector<DataFile>& images = found.files;
  ImageIndex index;
  std::set<std::string> chosen_folders;
  for (size_t image = 0; image < images.size(); ++image) {
    const DataFile& file = images[image];
    index[normal_path(file.path)] = image;
    const size_t end = splits != nullptr ? splits->below_split(image) : 0;
    if (chosen[image])
      chosen_folders.insert(
          end == 0 ? "" : normal_path(file.path.native().substr(0, file.root_length + end)));
  }
  for (DataFile& table : found.metadata) {
    if (table.is_local()) table.stamp = stamp_of(table.path);
    contents_.companions.push_back(table);
  }
  const Metadata metadata = read_metadata(found.metadata, index);
  const DataFile& first = found.metadata[0];

  std::vector<size_t> rows;
  arrow::Int64Builder taken;
  std::vector<bool> is_named(chosen.size());
  for (int64_t row = 0; row < std::ssize(metadata.paths); ++row) {
    const std::string& path = metadata.paths[row];
    const auto known = index.find(path);
    const auto is_above = [&](const std::string& folder) { return path.starts_with(folder); };
    if (known != index.end()) {
      is_named[known->second] = true;
      if (!chosen[known->second]) continue;
      rows.push_back(known->second);
    } else if (!path.empty() && std::ranges::any_of(chosen_folders, is_above)) {
      const std::string root = normal_path(first.path.native().substr(0, first.root_length));
      const size_t length = path.starts_with(root) ? root.size() : 0;
      rows.push_back(images.size());
      images.push_back(
          {.path = path, .root_length = length, .name = path.substr(length), .is_missing = true});
    } else {
      const auto has_value = [&](const auto& column) {
        return value_of(column->GetScalar(row))->is_valid;
      };
      if (path.empty() && std::ranges::any_of(metadata.columns->columns(), has_value)) {
        fail("{}: a row of the metadata has values, but names no image", first.path.native());
      }
      continue;
    }
    check(taken.Append(row));
  }
  require(std::ranges::count(is_named, true) > 0,
          "{} names none of the images; its paths must be relative to its own folder",
          first.path.native());

  const bool describes_these = !rows.empty();
  if (describes_these) {
    const auto indices = value_of(taken.Finish());
    metadata_[std::ssize(contents_.files)] =
        metadata.columns->num_columns() == 0
            ? no_columns(std::ssize(rows))
            : value_of(arrow::compute::Take(metadata.columns, indices)).table();
  }
  for (size_t image = 0; image < chosen.size(); ++image) {
    if (!chosen[image] || is_named[image]) continue;
    const DataFile& file = images[image];
    const auto is_over_it = [&](const DataFile& table) {
      return file.path.native().starts_with(table.path.parent_path().native() + '/');
    };
    require(is_metadata_name(first.name) || is_decoration(file.name),
            "{} names some of the images beside it, but not {}; choose parquet or images with "
            "the option format",
            first.path.native(), file.name);
    if (describes_these && std::ranges::any_of(found.metadata, is_over_it)) {
      contents_.description.left_out.add(file.name, "not named in the metadata");
    } else {
      rows.push_back(image);
    }
  }
  return rows;
}

/// Files with an image's name and another ending, as in a tar archive.
void ImageRows::add_sidecars(Survey& found, const std::vector<size_t>& rows) {
  std::unordered_multimap<std::string_view, size_t> by_stem;
  for (size_t other = 0; other < found.others.size(); ++other) {
    const std::string& path = found.others[other].path.native();
    if (std::ranges::count(kSidecarEndings, ending_of(path)) > 0)
      by_stem.emplace(without_ending(path), other);
  }
  const auto for_each_beside = [&](const DataFile& image, const auto& visit) {
    const std::string_view path = image.path.native();
    for (const std::string_view stem : {without_ending(path), path}) {
      for (auto [at, end] = by_stem.equal_range(stem); at != end; ++at) visit(at->second);
    }
  };
  std::vector<bool> is_used(found.others.size());
  for (size_t image = 0; !by_stem.empty() && image < found.files.size(); ++image) {
    for_each_beside(found.files[image], [&](size_t other) { is_used[other] = true; });
  }
  for (size_t row = 0; !by_stem.empty() && row < rows.size(); ++row) {
    Interruption::check();
    for_each_beside(found.files[rows[row]], [&](size_t other) {
      DataFile file = found.others[other];
      std::vector<int64_t>& column = sidecars_[ending_of(file.name).substr(1)];
      column.resize(contents_.files.size() + rows.size(), -1);
      int64_t& place = column[contents_.files.size() + row];
      if (place >= 0 && contents_.companions[place].path == file.path) return;
      std::error_code ignored;
      if (place >= 0 || (file.is_local() && !is_regular_file(file.path, ignored))) {
        is_used[other] = false;
        return;
      }
      if (file.is_local()) file.stamp = stamp_of(file.path);
      place = std::ssize(contents_.companions);
      contents_.companions.push_back(std::move(file));
    });
  }
  for (size_t other = 0; other < is_used.size(); ++other) {
    const std::string& name = found.others[other].name;
    if (!is_used[other]) contents_.description.left_out.add(name, why_unread(name, "not images"));
  }
}

/// An image in no class has a null. Where most are such, the folders are hardly classes.
std::shared_ptr<arrow::Table> ImageRows::labels() {
  const int64_t rows = std::ssize(contents_.files);
  class_of_rows_.resize(rows);
  const int64_t strays = std::ranges::count(class_of_rows_, "");
  if (classes_.size() < 2 || 2 * strays > rows) return no_columns(rows);
  std::vector<std::string> names(classes_.begin(), classes_.end());
  arrow::Int64Builder labels;
  for (const std::string& name : class_of_rows_) {
    check(name.empty() ? labels.AppendNull()
                       : labels.Append(std::ranges::lower_bound(names, name) - names.begin()));
  }
  for (std::string& name : names) name = name_to_utf8(name);
  contents_.declared.push_back(
      {.name = "label", .dtype = "int64", .nullable = strays > 0, .classes = std::move(names)});
  return arrow::Table::Make(arrow::schema({arrow::field("label", arrow::int64(), strays > 0)}),
                            {value_of(labels.Finish())});
}

ImageNotes ImageRows::notes() {
  const int64_t rows = std::ssize(contents_.files);
  for (auto& [name, column] : sidecars_) column.resize(rows, -1);
  if (!has_metadata_) return {labels(), std::move(sidecars_)};
  std::vector<std::shared_ptr<arrow::Table>> parts;
  int64_t done = 0;
  for (const auto& [first, table] : metadata_) {
    parts.insert(parts.end(), {no_columns(first - done), table});
    done = first + table->num_rows();
  }
  parts.push_back(no_columns(rows - done));
  const auto joined = join_tables(parts);
  return {joined->num_columns() > 0 ? joined : no_columns(rows), std::move(sidecars_)};
}

}  // namespace smalti::dataset
