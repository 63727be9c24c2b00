// Finding columns by name, and the images among them.
#pragma once

#include <string>
#include <vector>

#include "base/function_ref.h"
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

/// The values at `path`, which are null where a parent is. Null if there is no such column.
std::shared_ptr<arrow::Array> array_at(const arrow::RecordBatch& batch, const ColumnPath& path);

/// The type that values have beneath any dictionary or extension.
const arrow::DataType& plain_type(const arrow::DataType& type);
/// Whether values are bytes of any length, and not text.
bool is_blob(const arrow::DataType& type);
bool is_text(const arrow::DataType& type);
/// Whether it is a blob, or a struct with one named "bytes".
bool holds_bytes(const arrow::DataType& type);
/// Spark's struct of raw pixels.
bool is_spark_image(const arrow::DataType& type);
/// Those, or Daft's.
bool has_raw_images(const arrow::Field& column);
/// Whether it is a list whose items hold bytes.
bool is_list_of_files(const arrow::DataType& type);
/// Empty unless values are single numbers.
std::optional<DType> element_of(const arrow::DataType& type);
std::shared_ptr<arrow::DataType> arrow_type_of(DType dtype);

/// The columns that could hold images, judging by their types.
std::vector<ColumnPath> blob_columns(const arrow::Schema& schema);
/// Whether any of the column's first rows is an image file.
bool starts_with_an_image(const Source& source, const ColumnPath& column);
/// Whether one of the column's first values is text that ends as an image file's name does, and no
/// URL.
bool has_names_of_images(const Source& source, const ColumnPath& column);
/// Whether that is so, and such a file is within reach.
bool names_images(const Source& source, const ColumnPath& column);

/// Those declared to hold images; or else the blob_columns that do, judging by their first rows if
/// there are several; or else the columns that name image files.
std::vector<ColumnPath> image_columns(const Source& source);

/// Gives each file that a table's row names in a column of images.
void for_each_named_file(const Source& source,
                         FunctionRef<void(const std::filesystem::path&)> visit);

/// The column called `name`, or if that is empty, the only column of images.
ColumnPath choose_image_column(const Source& source, const std::string& name);

/// Every column of single values other than blobs, and the path beside `image` if it has one.
std::vector<ColumnPath> scalar_columns(const arrow::Schema& schema, const ColumnPath& image);

}  // namespace smalti::dataset
