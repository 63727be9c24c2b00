// JPEG through libjpeg-turbo, set up as Pillow sets it up: what the library can recover from is
// decoded, and a file that ends before its last row is refused. Anything may follow that row.
#include <cstdio>
// jpeglib.h needs FILE declared first.
#include <jpeglib.h>
// And jerror.h needs jpeglib.h.
#include <jerror.h>

#include <algorithm>
#include <csetjmp>

#include "base/fail.h"
#include "base/function_ref.h"
#include "base/limits.h"
#include "image/bytes.h"
#include "image/codecs/decoder.h"
#include "image/conversion.h"

namespace smalti::image {
namespace {

/// Encoders write about ten. Each costs a sweep over the image, however few bytes it has.
constexpr int kMostScans = 500;
/// The library makes up the rest of a scan that stops early, so a few bytes could declare any size
/// and cost seconds. Huffman coding spends at least a bit on each block of 64 pixels, and twice
/// that many allows for any subsampling.
constexpr int64_t kMostPixelsInAByte = 2 * 64 * 8;
/// Up to this size that costs little, and damage shows only in the pixels.
constexpr int64_t kCheapPixels = 1 << 24;
/// Chroma is interpolated from its neighbours, so the columns at the edge of a crop come out wrong.
constexpr int64_t kCropMargin = 8;

/// Whether a scan runs to the end-of-image marker, with no marker but restarts on the way.
/// No row of such a scan can fail to decode.
bool ends_cleanly(std::string_view scan) {
  for (size_t at = scan.find('\xFF'); at < scan.size() - 1; at = scan.find('\xFF', at + 1)) {
    const uint8_t code = data_of(scan)[at + 1];
    const bool is_restart = code >= JPEG_RST0 && code < JPEG_RST0 + 8;
    if (code != 0 && code != 0xFF && !is_restart) return code == JPEG_EOI;
  }
  return false;
}

/// Owns libjpeg's state, and turns its errors into exceptions.
class Libjpeg : public jpeg_decompress_struct {
 public:
  explicit Libjpeg(std::string_view file) : jpeg_decompress_struct{}, file_bytes_(file.size()) {
    err = jpeg_std_error(&errors_);
    errors_.error_exit = [](j_common_ptr common) { std::longjmp(self(common).escape_, 1); };
    errors_.emit_message = [](j_common_ptr common, int /*level*/) { self(common).note_warning(); };
    client_data = this;
    call([&] {
      jpeg_create_decompress(this);
      jpeg_mem_src(this, data_of(file), file.size());
    });
  }
  Libjpeg(const Libjpeg&) = delete;
  Libjpeg& operator=(const Libjpeg&) = delete;
  ~Libjpeg() { jpeg_destroy_decompress(this); }

  /// The library leaves by longjmp, so `calls` must hold nothing that has a destructor.
  void call(FunctionRef<void()> calls) {
    if (!attempt(calls)) fail_with_last_error();
  }

  bool has_run_out() const { return ran_out_; }

  /// Reads scans until they have given every bit of every coefficient, or the image ends.
  void read_scans() {
    unsigned seen = 0;
    for (int state = 0; state != JPEG_REACHED_EOI && (is_patched_ || !is_complete(seen));) {
      require(input_scan_number <= kMostScans, "damaged JPEG: it has more than {} scans",
              kMostScans);
      call([&] {
        state = jpeg_consume_input(this);
        while (state == JPEG_ROW_COMPLETED || state == JPEG_REACHED_SOS)
          state = jpeg_consume_input(this);
      });
      for (int c = 0; c < comps_in_scan; ++c) seen |= 1U << cur_comp_info[c]->component_index;
    }
    if (ran_out_ && !is_complete(seen)) fail_with_last_error();
  }

  /// If the library has made up pixels, it may have met nonsense, which only reading on tells.
  void finish() {
    if (is_patched_) call([&] { jpeg_finish_decompress(this); });
  }

 private:
  static Libjpeg& self(j_common_ptr common) { return *static_cast<Libjpeg*>(common->client_data); }

  bool attempt(FunctionRef<void()> calls) {
    if (setjmp(escape_) != 0) return false;
    calls();
    return true;
  }

  void note_warning() {
    const int code = errors_.msg_code;
    ran_out_ |= code == JWRN_JPEG_EOF;
    const bool makes_up = code == JWRN_HIT_MARKER || code == JWRN_MUST_RESYNC;
    // The library reads a little ahead, so the file's end is no fault until it lacks bits. With
    // arithmetic coding, it does not say when that is.
    if (ran_out_ && (makes_up || arith_code != 0)) std::longjmp(escape_, 1);
    is_patched_ |= makes_up || code == JWRN_HUFF_BAD_CODE;
  }

  bool is_complete(unsigned components_seen) const {
    for (int c = 0; progressive_mode != 0 && c < num_components; ++c) {
      if (std::ranges::count(coef_bits[c], 0) < DCTSIZE2) return false;
    }
    return components_seen == (1U << num_components) - 1;
  }

  [[noreturn]] void fail_with_last_error() {
    require(!ran_out_, "truncated JPEG: it ends after {} bytes, before its last row", file_bytes_);
    char message[JMSG_LENGTH_MAX];
    errors_.format_message(reinterpret_cast<j_common_ptr>(this), message);
    if (errors_.msg_code == JERR_OUT_OF_MEMORY) fail<OutOfMemoryError>("out of memory for a JPEG");
    if (errors_.msg_code == JERR_BAD_PRECISION || errors_.msg_code == JERR_SOF_UNSUPPORTED) {
      fail<UnsupportedError>("cannot decode this kind of JPEG: {}", message);
    }
    fail("damaged JPEG: {}", message);
  }

  size_t file_bytes_;
  jpeg_error_mgr errors_{};
  bool ran_out_ = false;
  bool is_patched_ = false;
  std::jmp_buf escape_{};
};

class JpegDecoder final : public Decoder {
 public:
  explicit JpegDecoder(std::string_view file) : jpeg_(file) {
    jpeg_.call([&] {
      jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xFFFF);
      jpeg_read_header(&jpeg_, TRUE);
      jpeg_calc_output_dimensions(&jpeg_);
      has_one_scan_ = !jpeg_has_multiple_scans(&jpeg_);
    });
    require(!jpeg_.has_run_out(), "truncated JPEG: it ends after {} bytes, in its header",
            file.size());
    require(jpeg_.out_color_space != JCS_UNKNOWN,
            "damaged JPEG: expected 1, 3 or 4 channels, but got {}", jpeg_.num_components);
    const int64_t pixels = int64_t{jpeg_.image_width} * jpeg_.image_height;
    require(pixels <= std::max(kCheapPixels, std::ssize(file) * kMostPixelsInAByte) ||
                pixels > limit_of(Limit::kPixels),  // which has a message of its own
            "truncated JPEG: {} bytes cannot hold {}x{} pixels", file.size(), jpeg_.image_width,
            jpeg_.image_height);
  }

  Size size() const override { return {jpeg_.output_width, jpeg_.output_height}; }

  Orientation orientation() const override {
    std::string exif;
    std::string_view xmp;
    for (const auto* marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data = as_chars(marker->data, marker->data_length);
      // A large block goes on in further segments.
      if (data.starts_with(kExifPrefix)) exif += data.substr(kExifPrefix.size());
      if (data.starts_with("http://ns.adobe.com/xap/1.0/")) xmp = data;
    }
    return orientation_in(exif, xmp);
  }

  void reduce_towards(Size least) override {
    const int64_t room =
        std::min(jpeg_.image_width / least.width, jpeg_.image_height / least.height);
    jpeg_.scale_num = 1;
    jpeg_.scale_denom = room >= 8 ? 8 : room >= 4 ? 4 : room >= 2 ? 2 : 1;
    jpeg_.call([&] { jpeg_calc_output_dimensions(&jpeg_); });
  }

  int64_t working_bytes() const override {
    int64_t bytes = size().width * size().height * jpeg_.output_components;
    // With several scans, the library holds every coefficient of the full-sized image.
    for (int c = 0; c < jpeg_.num_components && !has_one_scan_; ++c) {
      const jpeg_component_info& component = jpeg_.comp_info[c];
      bytes += int64_t{sizeof(JBLOCK)} * component.width_in_blocks * component.height_in_blocks;
    }
    return bytes;
  }

  Samples samples() const override { return {jpeg_.output_components == 1 ? 1 : 3}; }

  Pixels decode_samples(Workspace& workspace) override {
    Pixels pixels = Decoder::decode_samples(workspace);
    pixels.channels = samples().channels;  // without the spare one that inks leave
    return pixels;
  }

  Pixels decode(const Region& region, Workspace& workspace) override {
    // Only in a sound file may rows go unread. With rarer sampling factors, the library's crop of a
    // reduced image leaves some pixels unwritten.
    const bool can_crop = jpeg_.max_h_samp_factor <= 2 && jpeg_.max_v_samp_factor <= 2;
    const bool is_partial =
        has_one_scan_ && can_crop && region.size() != size() && ends_cleanly(unread());
    jpeg_.buffered_image = has_one_scan_ ? FALSE : TRUE;
    jpeg_.call([&] { jpeg_start_decompress(&jpeg_); });
    if (!has_one_scan_) {
      jpeg_.read_scans();
      jpeg_.call([&] { jpeg_start_output(&jpeg_, jpeg_.input_scan_number); });
    }
    const Region decoded = is_partial ? narrow_to(region) : Region::all_of(size());

    const int channels = jpeg_.output_components;
    const int64_t step = round_up(decoded.x.size() * channels, kCacheLine);
    uint8_t* rows = workspace.buffer(Workspace::kDecoded, step * decoded.y.size());
    jpeg_.call([&] {
      while (jpeg_.output_scanline < decoded.y.end) {
        JSAMPROW row = rows + (jpeg_.output_scanline - decoded.y.begin) * step;
        jpeg_read_scanlines(&jpeg_, &row, 1);
        if (jpeg_.out_color_space == JCS_CMYK) inks_to_rgb(row, decoded.x.size());
      }
    });
    if (has_one_scan_ && !is_partial) jpeg_.finish();

    const int64_t left = region.x.begin - decoded.x.begin;
    const int64_t top = region.y.begin - decoded.y.begin;
    return {rows + top * step + left * channels, region.size(), channels, step};
  }

 private:
  std::string_view unread() const {
    return as_chars(jpeg_.src->next_input_byte, jpeg_.src->bytes_in_buffer);
  }

  /// Has the library skip most of what lies outside the region. Returns what it will decode.
  Region narrow_to(const Region& region) {
    auto left = static_cast<JDIMENSION>(std::max<int64_t>(region.x.begin - kCropMargin, 0));
    auto width = static_cast<JDIMENSION>(std::min(region.x.end + kCropMargin, size().width) - left);
    jpeg_.call([&] {
      jpeg_crop_scanline(&jpeg_, &left, &width);
      jpeg_skip_scanlines(&jpeg_, region.y.begin);
    });
    return {{left, left + width}, region.y};
  }

  Libjpeg jpeg_;
  bool has_one_scan_ = false;
};

}  // namespace

std::unique_ptr<Decoder> open_jpeg(std::string_view file) {
  return std::make_unique<JpegDecoder>(file);
}

}  // namespace smalti::image
