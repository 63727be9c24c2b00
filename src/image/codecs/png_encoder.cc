// Most images get the Paeth filter, which suits photos and costs little beside compressing. A whole
// image goes through libdeflate. That can only write a complete stream, so strips go through zlib.
#define ZLIB_CONST
#include <hwy/highway.h>
#include <libdeflate.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/fail.h"
#include "image/bytes.h"
#include "image/codecs/encoder.h"
#include "image/codecs/png_chunks.h"
#include "image/codecs/png_filters.h"

namespace smalti::image {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::FixedTag<int16_t, 8> kWide;
constexpr hn::Rebind<uint8_t, decltype(kWide)> kNarrow;
constexpr int64_t kLanes = 8;
/// Before a row lies a pixel of zeros, and after it a vector may be read or written.
constexpr int64_t kMargin = 8;
constexpr size_t kLongestChunk = size_t{1} << 30;

/// Filters the rows of an image, or of a strip as if nothing lay above it.
class RowFilter {
 public:
  explicit RowFilter(const Pixels& pixels, int sample_bytes = 1, bool is_flat = false)
      : pixels_(pixels),
        sample_bytes_(sample_bytes),
        is_flat_(is_flat),
        bytes_(pixels.size.width * pixels.x_step),
        row_(bytes_ + 2 * kMargin),
        above_(row_) {}

  int64_t filtered_bytes() const { return bytes_ + 1; }

  /// Rows must come in order. It may write kMargin bytes too many.
  HWY_ATTR void filter(int64_t y, uint8_t* out) {
    std::swap(row_, above_);
    uint8_t* row = row_.data() + kMargin;
    const uint8_t* above = above_.data() + kMargin;
    std::copy_n(pixels_.at(0, y), bytes_, row);
    for (int64_t x = 0; sample_bytes_ == 2 && x < bytes_; x += 2) std::swap(row[x], row[x + 1]);

    if (is_flat_) {
      *out++ = kPngUp;
      for (int64_t x = 0, end = bytes_; x < end; x += kLanes)
        hn::StoreU(hn::LoadU(kNarrow, row + x) - hn::LoadU(kNarrow, above + x), kNarrow, out + x);
      return;
    }
    // Below zeros the two filters agree, and Sub does not look at the strip above.
    *out++ = y == 0 ? kPngSub : kPngPaeth;
    const auto load = [](const uint8_t* at)
                          HWY_ATTR { return hn::PromoteTo(kWide, hn::LoadU(kNarrow, at)); };
    const int64_t back = pixels_.x_step;
    for (int64_t x = 0, end = bytes_; x < end; x += kLanes) {
      const auto left = load(row + x - back);
      const auto up = load(above + x);
      const auto corner = load(above + x - back);
      const auto from_left = hn::Abs(up - corner);
      const auto from_up = hn::Abs(left - corner);
      const auto from_corner = hn::Abs(left + up - corner - corner);
      const auto guess = hn::IfThenElse(from_left > hn::Min(from_up, from_corner),
                                        hn::IfThenElse(from_up > from_corner, corner, up), left);
      hn::StoreU(hn::LoadU(kNarrow, row + x) - hn::DemoteTo(kNarrow, guess), kNarrow, out + x);
    }
  }

 private:
  Pixels pixels_;
  int sample_bytes_;
  bool is_flat_;
  int64_t bytes_;
  std::vector<uint8_t> row_;
  std::vector<uint8_t> above_;
};

std::string big_endian(uint64_t value) {
  return {static_cast<char>(value >> 24), static_cast<char>(value >> 16),
          static_cast<char>(value >> 8), static_cast<char>(value)};
}

/// Completes the chunk from `start` to the end of `out`, which has four bytes free for its length.
void seal_chunk(std::string& out, size_t start) {
  out.replace(start, 4, big_endian(out.size() - start - 8));
  out += big_endian(libdeflate_crc32(0, &out[start + 4], out.size() - start - 4));
}

void add_chunk(std::string& out, std::string_view type, std::string_view data) {
  const size_t start = out.size();
  out.append(4, '\0').append(type).append(data);
  seal_chunk(out, start);
}

std::string header(Size size, int channels, int sample_bytes) {
  constexpr std::array kColours = {PngChunks::kGrey, PngChunks::kGreyAlpha, PngChunks::kRgb,
                                   PngChunks::kRgba};
  const std::string format = {static_cast<char>(8 * sample_bytes),
                              static_cast<char>(kColours.at(channels - 1)), 0, 0, 0};
  std::string out = "\x89PNG\r\n\x1A\n";
  add_chunk(out, "IHDR", big_endian(size.width) + big_endian(size.height) + format);
  return out;
}

class PngStrips final : public StripEncoder {
 public:
  PngStrips(Size size, int dpi, int channels)
      : size_(size), dpi_(dpi), channels_(channels), sums_(ceil_div(size.height, kRows)) {}

  std::string head() const override {
    std::string out = header(size_, channels_, 1);
    const std::string in_a_metre = big_endian((dpi_ * 10'000 + 127) / 254);
    add_chunk(out, "pHYs", in_a_metre + in_a_metre + '\1');
    add_chunk(out, "IDAT", "\x78\x01");  // the start of a zlib stream
    return out;
  }

  void encode(int64_t strip, const Pixels& rgb, std::string& out) override {
    z_stream stream{};
    // A filtered photo has few repeats but runs, so a search for others is not worth its time.
    if (deflateInit2(&stream, 1, Z_DEFLATED, -MAX_WBITS, 8, Z_RLE) != Z_OK) throw std::bad_alloc();
    const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, deflateEnd);
    RowFilter rows(rgb);
    std::vector<uint8_t> row(rows.filtered_bytes() + kMargin);
    Checksum& sum = sums_[strip] = {1, rows.filtered_bytes() * rgb.size.height};

    out.assign(4, '\0').append("IDAT");
    for (int64_t y = 0; y < rgb.size.height; ++y) {
      rows.filter(y, row.data());
      sum.adler = libdeflate_adler32(sum.adler, row.data(), rows.filtered_bytes());
      stream.next_in = row.data();
      stream.avail_in = rows.filtered_bytes();
      do {
        std::array<uint8_t, 32 << 10> piece;
        stream.next_out = piece.data();
        stream.avail_out = piece.size();
        // The flush ends the strip on a whole byte, where the next can begin.
        deflate(&stream, y + 1 == rgb.size.height ? Z_SYNC_FLUSH : Z_NO_FLUSH);
        out += as_chars(piece.data(), piece.size() - stream.avail_out);
      } while (stream.avail_out == 0);
    }
    seal_chunk(out, 0);
  }

  std::string tail() const override {
    uLong adler = 1;
    for (const Checksum& sum : sums_) adler = adler32_combine(adler, sum.adler, sum.bytes);
    const std::string empty_last_block = {3, 0};
    std::string out;
    add_chunk(out, "IDAT", empty_last_block + big_endian(adler));
    add_chunk(out, "IEND", "");
    return out;
  }

 private:
  struct Checksum {
    uint32_t adler;
    int64_t bytes;
  };

  Size size_;
  int dpi_;
  int channels_;
  std::vector<Checksum> sums_;
};

}  // namespace

std::unique_ptr<StripEncoder> png_strips(Size size, int dpi, int channels) {
  return std::make_unique<PngStrips>(size, dpi, channels);
}

std::string encode_png(const Pixels& pixels, int sample_bytes, bool is_flat) {
  thread_local const std::unique_ptr<libdeflate_compressor, void (*)(libdeflate_compressor*)>
      compressor(libdeflate_alloc_compressor(/*compression_level=*/1), libdeflate_free_compressor);
  if (!compressor) throw std::bad_alloc();

  RowFilter rows(pixels, sample_bytes, is_flat);
  const size_t bytes = rows.filtered_bytes() * pixels.size.height;
  const size_t room = libdeflate_zlib_compress_bound(compressor.get(), bytes);
  const auto buffer = std::make_unique_for_overwrite<uint8_t[]>(bytes + kMargin + room);
  for (int64_t y = 0; y < pixels.size.height; ++y) {
    rows.filter(y, &buffer[y * rows.filtered_bytes()]);
  }
  uint8_t* packed = &buffer[bytes + kMargin];
  const std::string_view stream = as_chars(
      packed, libdeflate_zlib_compress(compressor.get(), buffer.get(), bytes, packed, room));

  std::string out = header(pixels.size, pixels.channels, sample_bytes);
  out.reserve(stream.size() + 128);
  for (size_t at = 0; at < stream.size(); at += kLongestChunk) {
    add_chunk(out, "IDAT", stream.substr(at, kLongestChunk));
  }
  add_chunk(out, "IEND", "");
  return out;
}

}  // namespace smalti::image
