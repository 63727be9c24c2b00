// Baseline JPEG through libjpeg-turbo, with Pillow's settings. A strip is encoded as an image by
// itself, and its scan becomes one restart interval of the whole.
#include <cstdio>
// jpeglib.h needs FILE declared first.
#include <jpeglib.h>

#include <array>
#include <csetjmp>

#include "base/fail.h"
#include "image/bytes.h"
#include "image/codecs/encoder.h"

namespace smalti::image {
namespace {

constexpr char kStartOfFrame = '\xC0';
constexpr char kStartOfScan = '\xDA';
/// With chroma at half size, pixels are coded in squares of this side.
constexpr int64_t kUnit = 16;

/// Appends one file to a string.
class Compressor : jpeg_compress_struct {
 public:
  explicit Compressor(std::string& out) : jpeg_compress_struct{}, out_(out) {
    err = jpeg_std_error(&errors_);
    errors_.error_exit = [](j_common_ptr common) { std::longjmp(self(common).escape_, 1); };
    client_data = this;
    sink_.init_destination = [](j_compress_ptr jpeg) { self(jpeg).drain(0); };
    sink_.empty_output_buffer = [](j_compress_ptr jpeg) -> boolean {
      self(jpeg).drain(self(jpeg).piece_.size());
      return TRUE;
    };
    sink_.term_destination = [](j_compress_ptr jpeg) {
      self(jpeg).drain(self(jpeg).piece_.size() - jpeg->dest->free_in_buffer);
    };
  }
  Compressor(const Compressor&) = delete;
  Compressor& operator=(const Compressor&) = delete;
  ~Compressor() { jpeg_destroy_compress(this); }

  void write(const Pixels& pixels, int quality, int64_t restart_units = 0, int dpi = 0) {
    if (setjmp(escape_) != 0) {
      char message[JMSG_LENGTH_MAX];
      errors_.format_message(reinterpret_cast<j_common_ptr>(this), message);
      fail<Error>("cannot encode the JPEG: {}", message);
    }
    jpeg_create_compress(this);
    dest = &sink_;
    image_width = pixels.size.width;
    image_height = pixels.size.height;
    input_components = pixels.channels;
    in_color_space = pixels.has_colour() ? JCS_RGB : JCS_GRAYSCALE;
    jpeg_set_defaults(this);
    jpeg_set_quality(this, quality, /*force_baseline=*/TRUE);
    restart_interval = restart_units;
    if (dpi > 0) density_unit = 1, X_density = Y_density = dpi;
    jpeg_start_compress(this, /*write_all_tables=*/TRUE);
    while (next_scanline < image_height) {
      auto* row = const_cast<JSAMPROW>(pixels.at(0, next_scanline));
      jpeg_write_scanlines(this, &row, 1);
    }
    jpeg_finish_compress(this);
  }

 private:
  template <class Common>
  static Compressor& self(Common* common) {
    return *static_cast<Compressor*>(common->client_data);
  }

  void drain(size_t bytes) {
    out_ += as_chars(piece_.data(), bytes);
    sink_.next_output_byte = piece_.data();
    sink_.free_in_buffer = piece_.size();
  }

  std::string& out_;
  std::array<uint8_t, 32 << 10> piece_;
  jpeg_destination_mgr sink_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf escape_{};
};

/// Where a segment lies in the header of a file that the library wrote.
Range find_segment(std::string_view file, char marker) {
  for (int64_t at = 2;;) {
    const int64_t end = at + 2 + read_unsigned(file.substr(at + 2, 2));
    if (file[at + 1] == marker) return {at, end};
    at = end;
  }
}

class JpegStrips final : public StripEncoder {
 public:
  JpegStrips(Size size, int dpi, int quality) : size_(size), dpi_(dpi), quality_(quality) {}

  std::string head() const override { return {}; }

  void encode(int64_t strip, const Pixels& rgb, std::string& out) override {
    out.clear();
    Compressor(out).write(rgb, quality_, ceil_div(size_.width, kUnit) * (kRows / kUnit), dpi_);
    out.resize(out.size() - tail().size());
    if (strip == 0) {
      const int64_t height_at = find_segment(out, kStartOfFrame).begin + 5;
      out[height_at] = static_cast<char>(size_.height >> 8);
      out[height_at + 1] = static_cast<char>(size_.height);
    } else {
      const std::string restart = {'\xFF', static_cast<char>(JPEG_RST0 + (strip - 1) % 8)};
      out.replace(0, find_segment(out, kStartOfScan).end, restart);
    }
  }

  std::string tail() const override { return "\xFF\xD9"; }

 private:
  Size size_;
  int dpi_;
  int quality_;
};

}  // namespace

std::unique_ptr<StripEncoder> jpeg_strips(Size size, int dpi, int quality) {
  return std::make_unique<JpegStrips>(size, dpi, quality);
}

std::string encode_jpeg(const Pixels& pixels, int quality) {
  std::string out;
  Compressor(out).write(pixels, quality);
  return out;
}

}  // namespace smalti::image
