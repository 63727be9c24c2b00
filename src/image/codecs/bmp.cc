// Windows and OS/2 bitmaps: palettes, masks and run lengths.
#include <algorithm>
#include <array>
#include <bit>

#include "base/fail.h"
#include "image/bytes.h"
#include "image/codecs/raster.h"

namespace smalti::image {
namespace {

class BmpDecoder final : public RasterDecoder {
 public:
  explicit BmpDecoder(std::string_view file) : file_(file) {
    constexpr size_t kFileHeader = 14;
    const uint32_t header = field(14, 4);
    const bool is_os2 = header == 12;
    require(is_os2 || (header >= 40 && header <= 124), "damaged BMP: its header claims {} bytes",
            header);
    const int64_t height = is_os2 ? int64_t{field(20, 2)} : static_cast<int32_t>(field(22, 4));
    size_ = {static_cast<int32_t>(field(18, is_os2 ? 2 : 4)), std::abs(height)};
    is_top_down_ = height < 0;
    bits_ = static_cast<int>(field(is_os2 ? 24 : 28, 2));
    compression_ = is_os2 ? kPlain : field(30, 4);
    const bool is_known =
        compression_ == kPlain   ? std::has_single_bit<unsigned>(bits_) || bits_ == 24
        : compression_ == kMasks ? bits_ == 16 || bits_ == 24 || bits_ == 32
                                 : compression_ < kMasks && bits_ * compression_ == 8;
    if (!is_known || bits_ > 32) {
      fail<UnsupportedError>("cannot decode a BMP with {} bits a pixel and the compression {}",
                             bits_, compression_);
    }
    size_t end = kFileHeader + header;
    if (bits_ <= 8) {
      const uint32_t stated = is_os2 ? 0 : field(46, 4);
      end = read_palette(end, stated > 0 ? stated : 1U << bits_, is_os2 ? 3 : 4);
    } else {
      end = std::max(end, read_masks(header));
    }
    // Some writers leave the offset out, or the palette out of it.
    const size_t start = field(10, 4) > kFileHeader + header ? field(10, 4) : end;
    data_ = file.substr(std::min(start, file.size()));
  }

  Pixels decode_samples(Workspace& workspace) override {
    if (compression_ == kRuns8 || compression_ == kRuns4) return decode_runs(workspace);
    const auto [width, height] = size_;
    const int64_t step = round_up(width * bits_, 32) / 8;
    require(std::ssize(data_) >= step * (height - 1) + ceil_div(width * bits_, 8),
            "truncated BMP: it ends after {} bytes, before its last row", file_.size());
    uint8_t* raster = new_raster(workspace);
    for (int64_t y = 0; y < height; ++y) {
      const uint8_t* in = data_of(data_) + y * step;
      uint8_t* out = row_of(raster, y);
      if (bits_ <= 8) {
        unpack_bits(in, bits_, width, out);
      } else if (bits_ == 24 && masks_[0] == kBgr[0] && masks_[2] == kBgr[2]) {
        for (int64_t x = 0; x < width; ++x)
          std::reverse_copy(in + 3 * x, in + 3 * x + 3, out + 3 * x);
      } else {
        unmask(in, out);
      }
    }
    return view_of(raster);
  }

 private:
  enum Compression : uint32_t { kPlain, kRuns8, kRuns4, kMasks };
  using Masks = std::array<uint32_t, 4>;
  static constexpr Masks kBgr = {0xFF0000, 0xFF00, 0xFF};

  uint32_t field(size_t at, size_t bytes) const {
    require(at + bytes <= file_.size(), "truncated BMP: it ends within its header");
    return read_unsigned(file_.substr(at, bytes), /*big_endian=*/false);
  }

  /// These return where what they read ends.
  size_t read_palette(size_t at, size_t colours, size_t step) {
    samples_ = {.channels = 1, .is_indexed = true};
    for (size_t index = 0; index < std::min(colours, palette_.size()); ++index) {
      if (at + index * step + 3 > file_.size()) break;
      std::reverse_copy(&file_[at + index * step], &file_[at + index * step] + 3,
                        palette_[index].begin());
    }
    return at + colours * step;
  }

  size_t read_masks(uint32_t header) {
    constexpr size_t kAt = 54;
    masks_ = bits_ == 16 ? Masks{0x7C00, 0x3E0, 0x1F} : kBgr;
    if (compression_ != kMasks || field(kAt, 4) == 0) return 0;
    for (size_t index = 0; index < (header >= 56 && bits_ == 32 ? 4U : 3U); ++index)
      masks_[index] = field(kAt + 4 * index, 4);
    require(masks_[1] != 0 && masks_[2] != 0, "damaged BMP: a colour has no bits");
    if (masks_[3] != 0) samples_ = {.channels = 4, .may_be_transparent = true};
    return kAt + 12;
  }

  uint8_t* row_of(uint8_t* raster, int64_t stored) const {
    return raster +
           (is_top_down_ ? stored : size_.height - 1 - stored) * size_.width * pixel_bytes();
  }

  void unmask(const uint8_t* in, uint8_t* out) const {
    for (int64_t x = 0; x < size_.width; ++x, in += bits_ / 8) {
      const uint32_t pixel = read_unsigned(as_chars(in, bits_ / 8), /*big_endian=*/false);
      for (int channel = 0; channel < samples_.channels; ++channel)
        *out++ = uint64_t{pixel & masks_[channel]} * 255 / masks_[channel];
    }
  }

  /// Pairs of a count and a value. A count of 0 escapes: to the next row, to the end, to a move, or
  /// to so many values as they are.
  Pixels decode_runs(Workspace& workspace) const {
    // A pair gives at most 255 pixels, unless it skips them.
    constexpr int64_t kCheapPixels = 1 << 24;
    const auto [width, height] = size_;
    require(width * height <= std::max(kCheapPixels, 128 * std::ssize(data_)),
            "truncated BMP: {} bytes cannot hold {}x{} pixels", file_.size(), width, height);
    uint8_t* raster = new_raster(workspace);
    std::fill_n(raster, width * height, 0);
    std::string_view left = data_;
    const auto take = [&](size_t bytes) {
      require(bytes <= left.size(), "truncated BMP: it ends after {} bytes, before its last row",
              file_.size());
      return data_of(std::exchange(left, left.substr(bytes)));
    };
    for (int64_t x = 0, y = 0; y < height && (y < height - 1 || x < width);) {
      const uint8_t* pair = take(2);
      const int count = pair[0] > 0 ? pair[0] : pair[1];
      if (pair[0] == 0 && count < 3) {
        if (count == 1) break;
        const uint8_t* move = count == 2 ? take(2) : nullptr;
        x = move != nullptr ? x + move[0] : 0;
        y += move != nullptr ? move[1] : 1;
        continue;
      }
      const uint8_t* values = pair[0] > 0 ? nullptr : take(round_up(count * bits_, 16) / 8);
      for (int index = 0; index < count && x < width; ++index) {
        const uint8_t byte = values != nullptr ? values[index * bits_ / 8] : pair[1];
        row_of(raster, y)[x++] = bits_ == 8 ? byte : index % 2 == 0 ? byte >> 4 : byte & 15;
      }
    }
    return view_of(raster);
  }

  std::string_view file_;
  std::string_view data_;
  bool is_top_down_;
  int bits_;
  uint32_t compression_;
  Masks masks_{};
};

}  // namespace

std::unique_ptr<Decoder> open_bmp(std::string_view file) {
  return std::make_unique<BmpDecoder>(file);
}

}  // namespace smalti::image
