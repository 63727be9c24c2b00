#include "dataset/parquet/partitions.h"

#include <arrow/array/builder_binary.h>
#include <arrow/util/uri.h>

#include <algorithm>
#include <cstdlib>

#include "dataset/storage/arrow_errors.h"
#include "dataset/text.h"

namespace smalti::dataset {
namespace {

namespace fs = std::filesystem;
using Values = std::vector<std::optional<std::string>>;

/// Spark writes %XX, and leaves a plus sign as it is.
std::string unescaped(std::string text) {
  for (size_t at = 0; (at = text.find('+', at)) != std::string::npos;) text.replace(at, 1, "%2B");
  return name_to_utf8(arrow::util::UriUnescape(text));
}

bool is_plain_integer(const std::optional<std::string>& text) {
  return !text || std::to_string(std::strtoll(text->c_str(), nullptr, 10)) == *text;
}

bool is_partition(const std::string& folder) {
  const size_t sign = folder.find('=');
  return sign != std::string::npos && sign > 0;
}

}  // namespace

std::vector<Partition> partitions_of(const std::vector<DataFile>& files) {
  std::vector<std::pair<std::string, Values>> columns;
  for (size_t index = 0; index < files.size(); ++index) {
    const fs::path below = files[index].path.native().substr(files[index].root_length);
    for (const std::string folder : below.parent_path()) {
      if (!is_partition(folder)) continue;
      const std::string name = unescaped(folder.substr(0, folder.find('=')));
      const std::string value = folder.substr(folder.find('=') + 1);
      auto column = std::ranges::find(columns, name, &decltype(columns)::value_type::first);
      if (column == columns.end()) column = columns.emplace(column, name, Values(files.size()));
      if (value != "__HIVE_DEFAULT_PARTITION__") column->second[index] = unescaped(value);
    }
  }
  std::vector<Partition> partitions;
  for (const auto& [name, values] : columns) {
    arrow::StringBuilder texts(arrow::system_memory_pool());
    for (const auto& value : values) check(value ? texts.Append(*value) : texts.AppendNull());
    const bool integers = std::ranges::all_of(values, is_plain_integer);
    partitions.push_back(
        {arrow::field(name, integers ? arrow::int64() : arrow::utf8()), value_of(texts.Finish())});
  }
  return partitions;
}

fs::path folder_above_partitions(const DataFile& file) {
  fs::path folder = file.path.parent_path();
  // A dataset's own folder may have such a name too.
  while (is_partition(folder.filename()) &&
         (!file.is_in_folder || folder.native().size() >= file.root_length)) {
    folder = folder.parent_path();
  }
  return folder;
}

}  // namespace smalti::dataset
