#pragma once

#include "smalti/mosaic.h"

namespace smalti::cli {

struct MosaicArguments {
  std::filesystem::path target;
  std::filesystem::path output;
  std::filesystem::path placement;
  std::filesystem::path saved_library;
  std::filesystem::path originals;
  std::filesystem::path omit;
  std::string image;
  /// The longer side, or else both.
  std::optional<image::Size> tile_size;
  bool has_both_sides = false;
  std::filesystem::path detector;
  mosaic::Crop crop = mosaic::Crop::kCenter;

  /// What `shape` gives, with what is set in `options.shape` on top.
  std::string shape = "square";
  std::optional<mosaic::CellShape::Shift> offset;
  std::optional<mosaic::CellShape::Flip> odd_columns;
  std::optional<mosaic::CellShape::Flip> odd_rows;

  mosaic::Options options;
  mosaic::RenderOptions picture;
  mosaic::SaveOptions file;
  int threads = 0;
  bool profile = false;
};

}  // namespace smalti::cli
