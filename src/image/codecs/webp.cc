// WebP through libwebp. An animation gives its first frame, on a black canvas.
#include <webp/decode.h>
#include <webp/demux.h>

#include <cstring>

#include "base/fail.h"
#include "image/bytes.h"
#include "image/codecs/decoder.h"

namespace smalti::image {
namespace {

class WebpDecoder final : public Decoder {
 public:
  explicit WebpDecoder(std::string_view file) {
    const size_t declared = size_t{8} + read_unsigned(file.substr(4, 4), /*big_endian=*/false);
    require(declared <= file.size(), "truncated WebP: expected {} bytes, but got {}", declared,
            file.size());
    const WebPData data = {data_of(file), file.size()};
    container_.reset(WebPDemux(&data));
    require(container_ && WebPDemuxGetFrame(container_.get(), 1, &frame_),
            "damaged WebP: its chunks do not form an image");
  }
  ~WebpDecoder() override { WebPDemuxReleaseIterator(&frame_); }

  Size size() const override {
    return {WebPDemuxGetI(container_.get(), WEBP_FF_CANVAS_WIDTH),
            WebPDemuxGetI(container_.get(), WEBP_FF_CANVAS_HEIGHT)};
  }

  Orientation orientation() const override { return orientation_in(chunk("EXIF"), chunk("XMP ")); }

  /// For a lossless file, the library holds four bytes a pixel beside our three.
  int64_t working_bytes() const override { return size().width * size().height * 7; }

  Pixels decode(const Region& region, Workspace& workspace) override {
    return decode_canvas(3, workspace).crop(region);
  }

  Samples samples() const override {
    const bool has_alpha =
        (WebPDemuxGetI(container_.get(), WEBP_FF_FORMAT_FLAGS) & ALPHA_FLAG) != 0;
    return {.channels = has_alpha ? 4 : 3, .may_be_transparent = has_alpha};
  }

  Pixels decode_samples(Workspace& workspace) override {
    return decode_canvas(samples().channels, workspace);
  }

 private:
  Pixels decode_canvas(int channels, Workspace& workspace) const {
    const int64_t step = size().width * channels;
    const int64_t bytes = step * size().height;
    uint8_t* canvas = workspace.buffer(Workspace::kDecoded, bytes);
    if (Size{frame_.width, frame_.height} != size()) std::memset(canvas, 0, bytes);
    const int64_t offset = frame_.y_offset * step + frame_.x_offset * channels;
    WebPDecoderConfig config;
    WebPInitDecoderConfig(&config);
    config.output.colorspace = channels == 4 ? MODE_RGBA : MODE_RGB;
    config.output.is_external_memory = 1;
    config.output.u.RGBA = {canvas + offset, static_cast<int>(step),
                            static_cast<size_t>(bytes - offset)};
    const VP8StatusCode status = WebPDecode(frame_.fragment.bytes, frame_.fragment.size, &config);
    if (status == VP8_STATUS_OUT_OF_MEMORY) fail<OutOfMemoryError>("out of memory for a WebP");
    require(status == VP8_STATUS_OK, "damaged WebP: its pixel data cannot be decoded");
    return {canvas, size(), channels};
  }
  std::string_view chunk(const char* name) const {
    WebPChunkIterator found;
    if (!WebPDemuxGetChunk(container_.get(), name, 1, &found)) return {};
    const std::string_view data = as_chars(found.chunk.bytes, found.chunk.size);
    WebPDemuxReleaseChunkIterator(&found);
    return data;
  }

  std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> container_{nullptr, WebPDemuxDelete};
  WebPIterator frame_{};
};

}  // namespace

std::unique_ptr<Decoder> open_webp(std::string_view file) {
  return std::make_unique<WebpDecoder>(file);
}

}  // namespace smalti::image
