#include "results/results.h"

#include <arrow/compute/cast.h>
#include <arrow/type_traits.h>
#include <arrow/util/key_value_metadata.h>
#include <fmt/format.h>
#include <parquet/metadata.h>

#include <algorithm>

#include "base/fail.h"
#include "base/interruption.h"
#include "dataset/parquet/parquet_file.h"
#include "dataset/schema/columns.h"
#include "dataset/selection.h"
#include "dataset/storage/arrow_errors.h"
#include "dataset/text.h"
#include "predict/job.h"
#include "results/queries.h"

namespace smalti::results {
namespace {

using dataset::value_of;

std::string footer_value(const dataset::DataFile& file, const std::string& key) {
  const auto pairs = dataset::ParquetFile(file).metadata()->key_value_metadata();
  return pairs ? pairs->Get(key).ValueOr("") : "";
}

Json json_or_null(const std::string& text) {
  try {
    return dataset::parse_json(text);
  } catch (const std::exception&) {
    return {};
  }
}

std::vector<dataset::ColumnPath> paths_of(const std::vector<std::string>& columns) {
  std::vector<dataset::ColumnPath> paths;
  paths.reserve(columns.size());
  for (const std::string& column : columns) paths.push_back({column});
  return paths;
}

}  // namespace

Results::Results(const std::filesystem::path& location)
    : name_(dataset::to_utf8(location.filename().empty()
                                 ? location.parent_path().filename().native()
                                 : location.filename().native())) {
  require(dataset::ending_of(location.native()) != ".csv",
          "{} is CSV, which keeps no types and no record of its job; have the job write .parquet",
          name_);
  source_ = shared_source_of(Dataset::open(location));
  const std::vector<dataset::DataFile>& files = source_->files();
  const std::string_view format = source_->contents().format;
  require(format == "parquet" || format == "csv", "expected the output of a job, but {} holds {}",
          name_, format);
  for (size_t part = 1; format == "parquet" && part < files.size(); ++part) {
    for (const char* key :
         {"smalti.digest", "smalti.preprocess", "smalti.labels", job::kClassesKey}) {
      require(footer_value(files[part], key) == metadata(key),
              "{} and {} are of different jobs, as their {} differs", files[0].name,
              files[part].name, key);
    }
  }
}

bool Results::has(const std::string& column) const {
  return source_->schema().GetFieldByName(column) != nullptr;
}

const arrow::DataType& Results::type_of(const std::string& column) const {
  require(has(column), "{} has no column \"{}\"; its columns are: {}", name_, column,
          fmt::join(source_->schema().field_names(), ", "));
  return dataset::plain_type(*source_->schema().GetFieldByName(column)->type());
}

std::string Results::metadata(const std::string& key) const {
  const auto& pairs = source_->schema().metadata();
  return pairs ? pairs->Get(key).ValueOr("") : "";
}

Json Results::record(const std::string& key) const { return json_or_null(metadata(key)); }

Json Results::summary() const {
  Json sum;
  for (const dataset::DataFile& file : source_->files()) {
    const Json part = source_->contents().format == "parquet"
                          ? json_or_null(footer_value(file, job::kSummaryKey))
                          : Json();
    if (!part.is_object()) return {};
    for (const auto& [key, value] : part.items()) {
      if (value.is_number())
        sum[key] = value.get<double>() + (sum.contains(key) ? sum[key].get<double>() : 0);
    }
  }
  return sum;
}

std::vector<job::RowKey> Results::keys() const {
  std::vector<job::RowKey> all;
  for (const dataset::DataFile& file : source_->files()) {
    const auto keys = source_->contents().format == "parquet" ? job::read_keys(file) : std::nullopt;
    if (!keys) return {};
    all.insert(all.end(), keys->begin(), keys->end());
  }
  return all;
}

std::string Results::name_column() const {
  const Json origin = record(job::kDatasetKey);
  const std::string image = origin.is_object() ? origin.value("image", "image") : "image";
  for (const std::string& name :
       {image, image + ".path", image + "_path", image + ".origin", std::string("path"),
        std::string("file_name"), std::string("__key__")}) {
    if (has(name) && dataset::is_text(type_of(name))) return name;
  }
  return "";
}

void scan(const dataset::Source& source, std::vector<dataset::ColumnPath> columns,
          FunctionRef<void(int64_t first, const Columns&)> visit) {
  constexpr int64_t kRowsAtOnce = 4096;
  const auto cursor = source.read_columns(std::move(columns));
  for (int64_t row = 0; row < source.rows();) {
    Interruption::check();
    const Columns read = cursor->at(row, std::min(kRowsAtOnce, source.rows() - row));
    visit(row, read);
    row += read.rows;
  }
}

void Results::scan(const std::vector<std::string>& columns,
                   FunctionRef<void(int64_t, const Columns&)> visit) const {
  results::scan(*source_, paths_of(columns), visit);
}

void Results::pick(const std::vector<int64_t>& rows, const std::vector<std::string>& columns,
                   FunctionRef<void(int64_t, const Columns&)> visit) const {
  std::vector<Range> runs;
  for (const int64_t row : rows) dataset::append_row(runs, row);
  results::scan(*dataset::select_rows(source_, std::move(runs)), paths_of(columns), visit);
}

void Results::add_paths(Json& figures) const {
  const std::vector<int64_t> rows = rows_in(figures);
  std::vector<Json> paths(rows.size());
  if (const std::string column = name_column(); !column.empty()) {
    pick(rows, {column}, [&](int64_t at, const Columns& read) {
      const auto names = as_texts(*read.arrays[0]);
      for (const auto name : *names) paths[at++] = name ? Json(dataset::to_utf8(*name)) : Json();
    });
  }
  for_each_mention(figures, [&](Json& mention) {
    mention["path"] =
        paths[std::ranges::lower_bound(rows, mention["row"].get<int64_t>()) - rows.begin()];
  });
}

Json checked(Json (*ask)(const Query&), const Query& query) {
  try {
    return ask(query);
  } catch (const Json::exception& error) {
    fail("{}: its metadata is damaged: {}", query.results.native(), error.what());
  }
}

void for_each_mention(Json& figures, FunctionRef<void(Json&)> visit) {
  if (!figures.is_structured()) return;
  for (Json& part : figures) for_each_mention(part, visit);
  if (figures.contains("row") && figures["row"].is_number_integer()) visit(figures);
}

std::vector<int64_t> rows_in(Json& figures) {
  std::vector<int64_t> rows;
  for_each_mention(figures, [&](const Json& mention) { rows.push_back(mention["row"]); });
  std::ranges::sort(rows);
  rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
  return rows;
}

std::shared_ptr<arrow::StringArray> as_texts(const arrow::Array& column) {
  return std::static_pointer_cast<arrow::StringArray>(
      value_of(arrow::compute::Cast(column, arrow::utf8())));
}

template <class T>
Lists<T>::Lists(const arrow::Array& column, int depth) {
  std::shared_ptr<arrow::DataType> type = arrow::CTypeTraits<T>::type_singleton();
  for (int level = 0; level < depth; ++level) type = arrow::large_list(type);
  auto options = arrow::compute::CastOptions::Safe();
  options.allow_float_truncate = std::is_floating_point_v<T>;
  for (auto array = value_of(arrow::compute::Cast(column, type, options)); depth-- > 0;
       array = levels_.back()->values())
    levels_.push_back(std::static_pointer_cast<arrow::LargeListArray>(array));
}

template <class T>
std::span<const T> Lists<T>::operator[](int64_t row) const {
  if (levels_.front()->IsNull(row)) return {};
  Range items = {row, row + 1};
  for (const auto& level : levels_) {
    if (items.size() == 0) return {};
    items = {level->value_offset(items.begin), level->value_offset(items.end)};
  }
  return {levels_.back()->values()->data()->template GetValues<T>(1) + items.begin,
          static_cast<size_t>(items.size())};
}

template class Lists<float>;
template class Lists<int64_t>;

}  // namespace smalti::results
