// TIFF through libtiff. A file of several pages gives its first.
#include <fmt/format.h>
#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>

#include "base/fail.h"
#include "base/limits.h"
#include "base/text.h"
#include "image/codecs/raster.h"

namespace smalti::image {
namespace {

/// libtiff's view of a file in memory, which turns its errors into exceptions.
class Libtiff {
 public:
  explicit Libtiff(std::string_view file) : file_(file) {
    TIFFOpenOptions* options = TIFFOpenOptionsAlloc();
    TIFFOpenOptionsSetErrorHandlerExtR(options, keep_error, this);
    TIFFOpenOptionsSetWarningHandlerExtR(
        options, [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options, limit_of(Limit::kTensorBytes));
    tiff_.reset(TIFFClientOpenExt(
        "", "rm", this, read, [](thandle_t, void*, tmsize_t) -> tmsize_t { return 0; }, seek,
        [](thandle_t) { return 0; }, [](thandle_t own) -> toff_t { return self(own).file_.size(); },
        nullptr, nullptr, options));
    TIFFOpenOptionsFree(options);
    check(tiff_ != nullptr);
  }

  TIFF* get() const { return tiff_.get(); }

  template <class T = uint16_t>
  T tag(uint32_t name, T otherwise = {}) const {
    TIFFGetField(get(), name, &otherwise);
    return otherwise;
  }

  void check(bool worked) const { require(worked, "damaged TIFF: {}", error_.data()); }

 private:
  static Libtiff& self(void* own) { return *static_cast<Libtiff*>(own); }

  [[gnu::format(printf, 4, 0)]] static int keep_error(TIFF* /*tiff*/, void* own,
                                                      const char* /*function*/, const char* format,
                                                      va_list values) {
    std::vsnprintf(self(own).error_.data(), self(own).error_.size(), format, values);
    return 1;
  }

  static tmsize_t read(thandle_t own, void* out, tmsize_t wanted) {
    Libtiff& it = self(own);
    if (it.position_ >= it.file_.size()) return 0;
    const size_t count = it.file_.copy(static_cast<char*>(out), wanted, it.position_);
    it.position_ += count;
    return static_cast<tmsize_t>(count);
  }

  static toff_t seek(thandle_t own, toff_t offset, int from) {
    Libtiff& it = self(own);
    return it.position_ = offset + (from == SEEK_CUR   ? it.position_
                                    : from == SEEK_END ? it.file_.size()
                                                       : 0);
  }

  std::string_view file_;
  toff_t position_ = 0;
  std::array<char, 256> error_ = {"it cannot be read"};
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

class TiffDecoder final : public RasterDecoder {
 public:
  explicit TiffDecoder(std::string_view file) : tiff_(file) {
    size_ = {tiff_.tag<uint32_t>(TIFFTAG_IMAGEWIDTH), tiff_.tag<uint32_t>(TIFFTAG_IMAGELENGTH)};
    orientation_ = orientation_numbered(tiff_.tag(TIFFTAG_ORIENTATION));
    if (const uint16_t compression = tiff_.tag(TIFFTAG_COMPRESSION);
        TIFFIsCODECConfigured(compression) == 0) {
      fail<UnsupportedError>("libtiff cannot decode a TIFF with the compression {}", compression);
    } else if (compression == COMPRESSION_JPEG && colours_ == PHOTOMETRIC_YCBCR && !has_planes_) {
      TIFFSetField(tiff_.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
      colours_ = PHOTOMETRIC_RGB;
    } else if (compression == COMPRESSION_OJPEG && stored_channels_ == 3) {
      colours_ = PHOTOMETRIC_YCBCR;
    }
    choose_samples();
    if (samples_.is_indexed) read_palette();
    const bool is_tiled = TIFFIsTiled(tiff_.get()) != 0;
    const int64_t strip = tiff_.tag<uint32_t>(TIFFTAG_ROWSPERSTRIP, UINT32_MAX);
    piece_ = is_tiled ? Size{tiff_.tag<uint32_t>(TIFFTAG_TILEWIDTH),
                             tiff_.tag<uint32_t>(TIFFTAG_TILELENGTH)}
                      : Size{size_.width, std::min(strip, size_.height)};
    check_size(piece_, is_tiled ? "a tile of the image" : "the image");
    piece_bytes_ = is_tiled ? TIFFTileSize(tiff_.get()) : TIFFStripSize(tiff_.get());
    tiff_.check(piece_bytes_ > 0);
  }

  int64_t working_bytes() const override { return RasterDecoder::working_bytes() + piece_bytes_; }

  Pixels decode_samples(Workspace& workspace) override {
    const int64_t pixels = size_.width * size_.height;
    const bool is_rendered = colours_ == PHOTOMETRIC_YCBCR;
    const int kept = is_rendered || colours_ == PHOTOMETRIC_SEPARATED ? 4 : samples_.channels;
    uint8_t* raster = workspace.buffer(Workspace::kDecoded, pixels * kept * sample_bytes());
    if (is_rendered) {
      // Asking for the file's own orientation leaves the pixels as they are stored.
      tiff_.check(TIFFReadRGBAImageOriented(tiff_.get(), size_.width, size_.height,
                                            reinterpret_cast<uint32_t*>(raster),
                                            tiff_.tag(TIFFTAG_ORIENTATION, uint16_t{1}), 1) != 0);
    } else {
      read_pieces(raster, kept, workspace);
    }
    const int64_t bytes = pixels * kept * sample_bytes();
    const bool is_grey = colours_ <= PHOTOMETRIC_MINISBLACK;
    if (is_grey && bits_ < 8) {
      for (uint8_t& sample : std::span(raster, bytes)) sample *= 255 / ((1 << bits_) - 1);
    }
    if (colours_ == PHOTOMETRIC_SEPARATED || (colours_ == PHOTOMETRIC_MINISWHITE && bits_ < 32)) {
      for (uint8_t& byte : std::span(raster, bytes)) byte = ~byte;
    }
    if (colours_ == PHOTOMETRIC_SEPARATED) inks_to_rgb(raster, pixels);
    if (is_premultiplied_) divide_by_alpha(raster, pixels);
    for (int64_t at = 1; kept > samples_.channels && at < pixels; ++at)
      std::memmove(raster + 3 * at, raster + 4 * at, 3);
    return view_of(raster);
  }

 private:
  int sample_bytes() const { return samples_.bytes(); }

  void choose_samples() {
    uint16_t extras = 0;
    const uint16_t* meanings = nullptr;
    TIFFGetField(tiff_.get(), TIFFTAG_EXTRASAMPLES, &extras, &meanings);
    const bool has_colour = colours_ == PHOTOMETRIC_RGB || colours_ == PHOTOMETRIC_YCBCR;
    const bool has_inks = colours_ == PHOTOMETRIC_SEPARATED;
    const int channels = has_inks ? 4 : has_colour ? 3 : 1;
    const bool has_alpha = stored_channels_ > channels && extras > 0 &&
                           meanings[0] != EXTRASAMPLE_UNSPECIFIED &&
                           (colours_ == PHOTOMETRIC_RGB || colours_ == PHOTOMETRIC_MINISBLACK);
    is_premultiplied_ =
        has_alpha && meanings[0] == EXTRASAMPLE_ASSOCALPHA && has_colour && bits_ == 8;
    const uint16_t format = tiff_.tag(TIFFTAG_SAMPLEFORMAT, uint16_t{SAMPLEFORMAT_UINT});
    const bool is_plain = colours_ <= PHOTOMETRIC_RGB;
    const bool is_readable =
        bits_ == 32 ? is_plain && stored_channels_ == 1 && format <= SAMPLEFORMAT_IEEEFP
                    : format == SAMPLEFORMAT_UINT &&
                          (bits_ == 8 || (bits_ == 16 && is_plain) ||
                           (bits_ < 8 && 8 % bits_ == 0 && stored_channels_ == 1));
    // Nothing says which of a multispectral image's bands are colours.
    const bool has_bands = channels == 1 && stored_channels_ > 2;
    if (!is_readable || has_bands || stored_channels_ < channels || stored_channels_ > 6 ||
        (channels == 1 && colours_ > PHOTOMETRIC_PALETTE)) {
      fail<UnsupportedError>(
          "cannot decode a TIFF with {} of {} bits, the sample format {} and the photometric "
          "interpretation {}",
          counted(stored_channels_, "channel"), bits_, format, colours_);
    }
    samples_ = {.channels = std::min(channels, 3) + has_alpha,
                .dtype = format == SAMPLEFORMAT_IEEEFP ? DType::kFloat32
                         : bits_ == 32                 ? DType::kInt32
                         : bits_ == 16                 ? DType::kUint16
                                                       : DType::kUint8,
                .is_indexed = colours_ == PHOTOMETRIC_PALETTE,
                .may_be_transparent = has_alpha};
  }

  void read_palette() {
    std::array<const uint16_t*, 3> map{};
    tiff_.check(TIFFGetField(tiff_.get(), TIFFTAG_COLORMAP, map.data(), &map[1], &map[2]) != 0);
    for (int index = 0; index < 1 << bits_; ++index) {
      for (int channel = 0; channel < 3; ++channel)
        palette_[index][channel] = map[channel][index] >> 8;
    }
  }

  /// Strips or tiles, of all channels together or of each by itself.
  void read_pieces(uint8_t* raster, int kept, Workspace& workspace) const {
    TIFF* tiff = tiff_.get();
    uint8_t* piece = workspace.buffer(Workspace::kStrip, piece_bytes_);
    const int together = has_planes_ ? 1 : stored_channels_;
    const int64_t step = ceil_div(piece_.width * together * bits_, 8);
    const int64_t pixel = int64_t{kept} * sample_bytes();
    for (int plane = 0; plane < (has_planes_ ? kept : 1); ++plane) {
      for (int64_t top = 0; top < size_.height; top += piece_.height) {
        for (int64_t left = 0; left < size_.width; left += piece_.width) {
          const int64_t width = std::min(piece_.width, size_.width - left);
          const int64_t height = std::min(piece_.height, size_.height - top);
          const int64_t got = TIFFIsTiled(tiff) != 0
                                  ? TIFFReadTile(tiff, piece, left, top, 0, plane)
                                  : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane),
                                                         piece, piece_bytes_);
          tiff_.check(got >= step * height);
          for (int64_t y = 0; y < height; ++y) {
            uint8_t* out =
                raster + ((top + y) * size_.width + left) * pixel + plane * sample_bytes();
            copy_row(piece + y * step, together, width, out, kept);
          }
        }
      }
    }
  }

  void copy_row(const uint8_t* in, int in_channels, int64_t width, uint8_t* out,
                int channels) const {
    const int64_t bytes = sample_bytes();
    if (bits_ < 8) return unpack_bits(in, bits_, width, out);
    if (in_channels == channels) return void(std::memcpy(out, in, width * channels * bytes));
    for (int64_t x = 0; x < width; ++x) {
      std::memcpy(out + x * channels * bytes, in + x * in_channels * bytes,
                  std::min(in_channels, channels) * bytes);
    }
  }

  static void divide_by_alpha(uint8_t* pixel, int64_t count) {
    for (; count > 0; --count, pixel += 4) {
      for (int c = 0; c < 3; ++c)
        pixel[c] = pixel[3] == 0 ? 0 : std::min(pixel[c] * 255 / pixel[3], 255);
    }
  }

  Libtiff tiff_;
  uint16_t colours_ = tiff_.tag(TIFFTAG_PHOTOMETRIC);
  const int bits_ = std::max<int>(tiff_.tag(TIFFTAG_BITSPERSAMPLE), 1);
  const int stored_channels_ = tiff_.tag(TIFFTAG_SAMPLESPERPIXEL, uint16_t{1});
  const bool has_planes_ = tiff_.tag(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  bool is_premultiplied_ = false;
  Size piece_;
  int64_t piece_bytes_ = 0;
};

}  // namespace

extern "C" Decoder* smalti_open_image(std::string_view file) { return new TiffDecoder(file); }

}  // namespace smalti::image
