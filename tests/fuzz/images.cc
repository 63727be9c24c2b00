#include <libdeflate.h>

#include <cstring>
#include <string>

#include "fuzz/targets.h"
#include "image/bytes.h"
#include "image/codecs/decoder.h"
#include "mosaic/grid/lay_grid.h"
#include "mosaic/grid/shape.h"
#include "smalti/preprocess.h"

namespace smalti::fuzz {
namespace {

void append_big_endian(std::string& text, uint32_t number) {
  for (const int shift : {24, 16, 8, 0}) text += static_cast<char>(number >> shift);
}

std::string deflated(std::string_view raw) {
  static libdeflate_compressor* const compressor = libdeflate_alloc_compressor(0);
  std::string packed(libdeflate_zlib_compress_bound(compressor, raw.size()), '\0');
  packed.resize(
      libdeflate_zlib_compress(compressor, raw.data(), raw.size(), packed.data(), packed.size()));
  return packed;
}

/// Makes the checksums right, which no mutation would. A chunk "RDAT" becomes a compressed "IDAT".
std::string mended_png(std::string_view file) {
  constexpr size_t kSignature = 8, kFraming = 12;
  std::string mended(file.substr(0, kSignature));
  for (file.remove_prefix(mended.size()); file.size() >= kFraming;) {
    const size_t length = image::read_unsigned(file.substr(0, 4));
    if (length > file.size() - kFraming) break;
    std::string chunk(file.substr(4, 4 + length));
    if (chunk.starts_with("RDAT")) chunk = "IDAT" + deflated(std::string_view(chunk).substr(4));
    append_big_endian(mended, chunk.size() - 4);
    mended += chunk;
    append_big_endian(mended, libdeflate_crc32(0, chunk.data(), chunk.size()));
    file.remove_prefix(kFraming + length);
  }
  return mended += file;
}

void decode(std::string_view file) {
  static const Preprocess kRecipes[] = {
      Preprocess::parse(R"({"size": 8, "resize": 11, "fast_decode": true})"),
      Preprocess::parse(R"({"size": 5, "fit": "letterbox", "channels": "gray"})")};
  // A copy of the exact size, so that reading past its end is seen.
  const std::vector<char> copy(file.begin(), file.end());
  kRecipes[file.size() % 2](std::as_bytes(std::span(copy)));
  image::Workspace workspace;
  image::open_image({copy.data(), copy.size()})->decode_samples(workspace);
}

}  // namespace

void png(std::string_view bytes) { decode(mended_png(bytes)); }

void image(std::string_view bytes) {
  if (!bytes.starts_with('{')) return decode(bytes);
  Tensor pixels(DType::kUint8, {7, 12, 3});
  std::memset(pixels.data(), 1, pixels.size_bytes());
  Preprocess::parse(bytes)(pixels);
}

void raster(std::string_view bytes) { decode(bytes); }

void exif(std::string_view bytes) {
  image::orientation_in(bytes, "");
  image::orientation_in("", bytes);
}

void mcs(std::string_view bytes) {
  const mosaic::Grid grid = mosaic::lay_grid(
      Tensor(DType::kUint8, {30, 40}), {.cell = 16, .shape = mosaic::read_mcs(bytes), .steps = 1});
  std::vector<mosaic::Site> sites;
  grid.add_first_sites(sites);
  if (!sites.empty()) grid.add_children(sites.back(), sites);
}

}  // namespace smalti::fuzz
