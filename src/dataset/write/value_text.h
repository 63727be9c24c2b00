// Arrow values as JSON and as CSV cells.
#pragma once

#include <arrow/type_fwd.h>

#include <string>
#include <string_view>

namespace smalti::dataset {

void append_json(std::string_view text, std::string& out);
/// NaN and infinities become null, bytes become base64, and dates and decimals become strings.
void append_json(const arrow::Array& array, int64_t row, std::string& out);

/// Quotes the text, and puts an apostrophe first if a spreadsheet would take it for a formula.
void append_csv(std::string_view text, std::string& out);
/// A null is an empty cell, and lists and structs are JSON.
void append_csv(const arrow::Array& array, int64_t row, std::string& out);

}  // namespace smalti::dataset
