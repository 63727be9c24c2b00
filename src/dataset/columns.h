// Finding columns by name, and the images among them.
#pragma once

#include <string>
#include <vector>

#include "dataset/source.h"

namespace smalti::dataset {

/// The names joined by dots.
std::string dotted(const ColumnPath& path);

/// Reads a dotted name. A column whose own name has dots comes first. Throws if there is none.
ColumnPath find_column(const arrow::Schema& schema, const std::string& name);

/// The column at `path` as a field of its own, under its dotted name; null if there is none.
std::shared_ptr<arrow::Field> field_at(const arrow::Schema& schema, const ColumnPath& path);

/// The same for a column that is known to be there, so that only a repeated name can hide it.
std::shared_ptr<arrow::Field> unique_field_at(const arrow::Schema& schema, const ColumnPath& path);

/// Whether values are bytes of any length, and not text.
bool is_blob(const arrow::DataType& type);

/// The columns that could hold images, judging by their types.
std::vector<ColumnPath> blob_columns(const arrow::Schema& schema);

/// Those of blob_columns that do hold images. If there are several, it looks at their first rows.
std::vector<ColumnPath> image_columns(const Source& source);

/// The column called `name`, or if that is empty, the only column of images.
ColumnPath choose_image_column(const Source& source, const std::string& name);

/// Every column of single values other than blobs, and the path beside `image` if it has one.
std::vector<ColumnPath> scalar_columns(const arrow::Schema& schema, const ColumnPath& image);

}  // namespace smalti::dataset
