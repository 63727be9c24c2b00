// MosaicMagnifique's libraries of photos.
#pragma once

#include <arrow/type_fwd.h>

#include <memory>
#include <string_view>

namespace smalti::dataset {

constexpr std::string_view kMilMagic = "\xAD\xBE\x24\x80";

/// A name and a PNG for each photo.
std::shared_ptr<arrow::RecordBatch> read_mil(std::string_view file);

}  // namespace smalti::dataset
