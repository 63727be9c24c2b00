// PNG. The common kinds (8 bits a sample, not interlaced) are inflated in one call and unfiltered
// in place. libspng decodes the rest. Like Pillow, neither heeds gamma.
#include <libdeflate.h>
#include <spng.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>

#include "base/fail.h"
#include "image/bytes.h"
#include "image/codecs/decoder.h"
#include "image/codecs/png_chunks.h"
#include "image/codecs/png_filters.h"
#include "image/conversion.h"

namespace smalti::image {
namespace {

/// Deflate can do no better.
constexpr int64_t kMostInflation = 1032;

libdeflate_result inflate(std::string_view compressed, uint8_t* out, int64_t bytes) {
  const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!inflater) throw std::bad_alloc();
  return libdeflate_zlib_decompress(inflater.get(), compressed.data(), compressed.size(), out,
                                    bytes, nullptr);
}

/// An index past its end is black.
Palette palette_of(const PngChunks& png) {
  Palette colours = black_palette();
  for (size_t i = 0; i < std::min(png.palette.size() / 3, colours.size()); ++i)
    std::memcpy(colours[i].data(), &png.palette[3 * i], 3);
  return colours;
}

/// From several samples in a byte to one. Greys are scaled to reach 255, and indices are not.
Pixels spread_bits(const Pixels& packed, const PngChunks& png, Workspace& workspace) {
  const auto [width, height] = packed.size;
  const int mask = (1 << png.bit_depth) - 1;
  const int scale = png.colour == PngChunks::kIndexed ? 1 : 255 / mask;
  uint8_t* out = workspace.buffer(Workspace::kConverted, width * height);
  for (int64_t y = 0; y < height; ++y)
    unpack_bits(packed.at(0, y), png.bit_depth, width, out + y * width);
  for (uint8_t& sample : std::span(out, width * height)) sample *= scale;
  return {out, packed.size, 1};
}

class PngDecoder final : public Decoder {
 public:
  explicit PngDecoder(std::string_view file) : file_(file), png_(file) {}

  Size size() const override { return png_.size; }
  Orientation orientation() const override { return png_.orientation(); }

  int64_t working_bytes() const override {
    const int per_pixel = !is_common() ? 3 : png_.colour == png_.kIndexed ? 5 : png_.channels();
    return pixel_count() * per_pixel + static_cast<int64_t>(png_.compressed_bytes);
  }

  Pixels decode(const Region& region, Workspace& workspace) override {
    if (const auto pixels = decode_common(region, workspace)) {
      return png_.colour == png_.kIndexed ? looked_up(*pixels, palette_of(png_), workspace)
                                          : *pixels;
    }
    return Pixels{decode_any(SPNG_FMT_RGB8, pixel_count() * 3, workspace), size(), 3}.crop(region);
  }

  Samples samples() const override {
    return {png_.channels(), png_.bit_depth == 16 ? DType::kUint16 : DType::kUint8,
            png_.colour == png_.kIndexed, png_.channels() % 2 == 0 || png_.has_transparency_chunk};
  }

  Pixels decode_with_alpha(Workspace& workspace) override {
    if (is_common() && png_.channels() == 4) return decode_samples(workspace);
    check_length();
    return {decode_any(SPNG_FMT_RGBA8, pixel_count() * 4, workspace), size(), 4};
  }

  Pixels decode_samples(Workspace& workspace) override {
    if (const auto pixels = decode_common(Region::all_of(size()), workspace)) return *pixels;
    const int64_t step = ceil_div(size().width * png_.channels() * png_.bit_depth, 8);
    const uint8_t* rows = decode_any(SPNG_FMT_PNG, step * size().height, workspace);
    const Pixels pixels{rows, size(), samples().channels * samples().bytes(), step};
    return png_.bit_depth >= 8 ? pixels : spread_bits(pixels, png_, workspace);
  }

 private:
  int64_t pixel_count() const { return size().width * size().height; }
  bool is_common() const { return png_.bit_depth == 8 && !png_.interlaced; }

  std::string_view join_pieces(Workspace& workspace) const {
    std::string_view joined;
    uint8_t* copy = nullptr;
    png_.for_each_piece([&](std::string_view piece) {
      if (piece.empty()) return;
      if (piece.size() == png_.compressed_bytes) {
        joined = piece;
        return;
      }
      if (copy == nullptr) copy = workspace.buffer(Workspace::kCompressed, png_.compressed_bytes);
      std::memcpy(copy + joined.size(), piece.data(), piece.size());
      joined = as_chars(copy, joined.size() + piece.size());
    });
    return joined;
  }

  void check_length() const {
    const auto compressed = static_cast<int64_t>(png_.compressed_bytes);
    require(compressed > 0 &&
                pixel_count() * png_.channels() * png_.bit_depth / 8 <= compressed * kMostInflation,
            "damaged PNG: {} bytes cannot hold {}x{} pixels", compressed, size().width,
            size().height);
  }

  /// Declines the rare kinds, and a file with data to spare after its last row, which libdeflate
  /// cannot stop short of.
  std::optional<Pixels> decode_common(const Region& region, Workspace& workspace) const {
    check_length();
    if (!is_common()) return std::nullopt;

    const int channels = png_.channels();
    const int64_t step = 1 + size().width * channels;
    const int64_t height = size().height;
    // One row of zeros goes above the first, for its filter to refer to.
    uint8_t* rows = workspace.buffer(Workspace::kDecoded, step * (height + 1)) + step;
    std::memset(rows - step, 0, step);

    const libdeflate_result result = inflate(join_pieces(workspace), rows, step * height);
    if (result == LIBDEFLATE_INSUFFICIENT_SPACE) return std::nullopt;
    require(result != LIBDEFLATE_SHORT_OUTPUT, "damaged PNG: its data ends before its last row");
    require(result == LIBDEFLATE_SUCCESS, "damaged PNG: its pixel data cannot be inflated");
    for (int64_t y = 0; y < height; ++y) {
      require(rows[y * step] < kPngFilters, "damaged PNG: row {} has the unknown filter {}", y,
              rows[y * step]);
    }

    // A pixel depends only on those above it and to its left.
    const int64_t needed_rows = std::min(region.y.end + kPngBandRows - 1, height);
    unfilter_png(rows, step, {region.x.end, needed_rows}, channels);
    return Pixels{rows + 1, size(), channels, step}.crop(region);
  }

  uint8_t* decode_any(spng_format format, int64_t bytes, Workspace& workspace) const {
    // libspng stops at the last row, perhaps before the last checksum.
    png_.for_each_piece([](std::string_view) {});

    const std::unique_ptr<spng_ctx, void (*)(spng_ctx*)> spng(spng_ctx_new(0), spng_ctx_free);
    if (!spng) throw std::bad_alloc();
    uint8_t* out = workspace.buffer(Workspace::kDecoded, bytes);
    spng_set_png_buffer(spng.get(), file_.data(), file_.size());
    const int flags = format == SPNG_FMT_RGBA8 ? SPNG_DECODE_TRNS : 0;
    const int error = spng_decode_image(spng.get(), out, bytes, format, flags);
    if (error == SPNG_EMEM) fail<OutOfMemoryError>("out of memory for a PNG");
    require(error == 0, "damaged PNG: {}", spng_strerror(error));
    return out;
  }

  std::string_view file_;
  PngChunks png_;
};

}  // namespace

std::unique_ptr<Decoder> open_png(std::string_view file) {
  return std::make_unique<PngDecoder>(file);
}

}  // namespace smalti::image
