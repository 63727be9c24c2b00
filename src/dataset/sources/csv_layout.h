// Where the table lies in a CSV file as people save it: with any separator, and perhaps under a
// title.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace smalti::dataset {

struct CsvLayout {
  char separator = ',';
  /// Without a header, the column of images is "path", and the others are numbered.
  std::vector<std::string> columns;
  /// The text below the header.
  std::string_view rows;
  /// Whether the header has a space after its separators, as the rows then do.
  bool is_padded = false;
};

/// Goes by the first lines. Throws if it cannot tell the header from a title.
CsvLayout find_csv_layout(std::string_view text);

/// Such as "path" and "File name".
bool is_heading_of_paths(std::string_view cell);

}  // namespace smalti::dataset
