// Deciding which of the files at one location are its dataset.
#pragma once

#include "dataset/opening/formats.h"
#include "dataset/opening/listing.h"

namespace smalti::dataset {

/// Under this key, a packed dataset says how many folders above its own its source lay.
constexpr const char* kPackedFromKey = "smalti.packed_from_above";
/// Keys that mark the Parquet files of predictions, and those of tile libraries.
constexpr const char* kPredictionsKey = "smalti.format_version";
constexpr const char* kTilesKey = "smalti.tiles.version";

/// Whether Hugging Face's imagefolder would read it as the images' metadata.
bool is_metadata_name(std::string_view name);

struct Survey {
  Format format = Format::kImages;
  /// Of all splits, in name order.
  std::vector<DataFile> files;
  /// With images: the tables that name and describe them.
  std::vector<DataFile> metadata;
  /// With images: what else lies there. With tables of paths: the images. None is counted yet.
  std::vector<DataFile> others;
  /// The zip files that all of those lie in, if they do.
  std::vector<DataFile> zips;
};

/// Takes the listing's files. Throws if there is no dataset, or if there could be several and
/// `format` chooses none.
Survey survey(Listing& listing, std::optional<Format> format, Omissions& left_out);

/// Whether an image's name marks it as the decoration of a repository.
bool is_decoration(std::string_view name);

/// Why a file that Smalti does not read is left out: what its name shows, or else `otherwise`.
std::string_view why_unread(std::string_view name, std::string_view otherwise);

}  // namespace smalti::dataset
